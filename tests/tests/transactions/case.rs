//! What each test gets: a table, names of its own, and two clients that Redis does not keep apart.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use lock_core::transaction::Database;
use lock_core::{ClientBuilder, LockClient, LockError, LockRequest};
use lock_harness::{DatabaseServer, RedisServer, SqlProxy};
use lock_tests::database::{Counter, Driver};
use lock_tests::{assert_granted, patient_client};
use tempfile::TempDir;
use tokio::sync::oneshot;

pub const NAME: &str = "counter";

static REDIS: LazyLock<RedisServer> = LazyLock::new(RedisServer::start);
static EMPTY_REDIS: LazyLock<RedisServer> = LazyLock::new(RedisServer::start);
static POSTGRES: LazyLock<DatabaseServer> = LazyLock::new(DatabaseServer::postgres);
static MARIADB: LazyLock<DatabaseServer> = LazyLock::new(DatabaseServer::mariadb);
static PGBOUNCER: LazyLock<DatabaseServer> = LazyLock::new(|| DatabaseServer::pgbouncer(&POSTGRES));

#[derive(Clone, Copy)]
pub enum Server {
    Postgres,
    Pgbouncer,
    MariaDb,
    Sqlite,
}

pub struct Case<D> {
    pub db: D,
    pub counter: Counter,
    pub client: LockClient,
    /// On another Redis, as after a failover to a replica that lacks every lock.
    pub rival: LockClient,
    /// On the same Redis as `client`.
    pub observer: LockClient,
    pub url: String,
    server: Option<&'static DatabaseServer>,
    _directory: TempDir,
}

impl<D: Driver> Case<D> {
    pub async fn start(server: Server) -> Self {
        static CASES: AtomicU32 = AtomicU32::new(0);
        let table = format!("case_{}", CASES.fetch_add(1, Relaxed));
        let server = match server {
            Server::Postgres => Some(&*POSTGRES),
            Server::Pgbouncer => Some(&*PGBOUNCER),
            Server::MariaDb => Some(&*MARIADB),
            Server::Sqlite => None,
        };
        let directory = TempDir::with_prefix("lock-sqlite-").unwrap();
        let file = || format!("sqlite://{}/test.db?mode=rwc", directory.path().display());
        let url = server.map_or_else(file, DatabaseServer::url);
        let db = D::open(&url, 5).await;
        let connect = async |redis| client_of(redis, &table).connect().await.unwrap();
        Self {
            client: connect(&REDIS).await,
            rival: connect(&EMPTY_REDIS).await,
            observer: connect(&REDIS).await,
            counter: Counter::create(&db, table).await,
            db,
            url,
            server,
            _directory: directory,
        }
    }

    pub fn another_client(&self) -> ClientBuilder {
        client_of(&REDIS, &self.counter.0)
    }

    /// A pool of one connection, and the proxy through which it goes.
    pub async fn behind_a_proxy(&self) -> (D, SqlProxy) {
        let server = self.server.expect("SQLite has no connection to break");
        let proxy = SqlProxy::start(server.address()).await;
        (D::open(&server.url_at(proxy.address()), 1).await, proxy)
    }

    pub async fn stored(&self) -> i64 {
        self.counter.stored(&self.db).await
    }

    pub async fn is_locked(&self, name: &str) -> bool {
        self.observer.inspect(name).await.unwrap().is_locked()
    }

    /// Adds one to the counter, in a transaction on `db` under `request`.
    pub async fn add_one_on(
        &self,
        db: &impl Database,
        request: LockRequest,
    ) -> anyhow::Result<i64> {
        let transaction = request.transaction(db);
        (transaction.run(async |tx, _| self.counter.add_one(tx).await)).await
    }

    pub async fn add_one(&self, request: LockRequest) -> anyhow::Result<i64> {
        self.add_one_on(&self.db, request).await
    }

    /// Runs `meanwhile` while a transaction under `request` is open, and then commits that.
    pub async fn while_open<T>(
        &self,
        request: LockRequest,
        meanwhile: impl Future<Output = T>,
    ) -> T {
        let ((open, opened), (end, ended)) = (oneshot::channel(), oneshot::channel::<()>());
        let holder = request.transaction(&self.db).run(async |_, _| {
            open.send(()).unwrap();
            let _ = ended.await;
            anyhow::Ok(())
        });
        let other = async {
            opened.await.expect("the transaction should begin");
            let _end = end;
            meanwhile.await
        };
        let (committed, output) = tokio::join!(holder, other);
        committed.unwrap();
        output
    }

    /// Asserts that the lock comes free, and that no connection has kept its guard.
    pub async fn assert_released(&self) {
        assert_granted(self.observer.lock(NAME)).await;
        let elsewhere = D::open(&self.url, 1).await;
        let transaction = self.rival.lock(NAME).transaction(&elsewhere);
        transaction.run(async |_, _| anyhow::Ok(())).await.unwrap();
    }
}

fn client_of(redis: &RedisServer, table: &str) -> ClientBuilder {
    patient_client()
        .url(redis.url())
        .prefix(format!("{table}:"))
}

/// The call's result, for `assert_fails!`. Any error but a `LockError` fails the test.
#[track_caller]
pub fn verdict<T>(outcome: anyhow::Result<T>) -> Result<T, LockError> {
    outcome.map_err(|error| error.downcast().unwrap())
}
