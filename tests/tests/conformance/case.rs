//! One cell of the matrix: a kind of lock, and three clients that share a prefix on one store.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use lock_core::{ClientBuilder, LockClient, LockError, LockGuard, LockRequest};
use lock_harness::{eventually, slot_of};
use lock_tests::{BRIEF, assert_fails, patient_client, secs};
use redis::Commands;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use crate::kinds::{Kind, NAME};
use crate::stores::Store;

pub struct Case {
    pub a: LockClient,
    pub b: LockClient,
    pub c: LockClient,
    pub kind: Kind,
    /// How many names or callers a test of scale uses.
    pub crowd: usize,
    /// Never waits itself, so every waiter that it sees has reached the store.
    observer: OnceCell<LockClient>,
    store: Rc<Store>,
    prefix: String,
    turn: Turn,
}

/// How many tests work at once. A server is one thread, and with more clients at work it gets too small a share of a
/// loaded machine to answer them in time. Tests that only wait for the clock do not count.
const AT_WORK: u32 = 6;

static TURNS: Semaphore = Semaphore::const_new(AT_WORK as usize);

type Turn = Rc<Cell<Option<SemaphorePermit<'static>>>>;

const FULL_CROWD: usize = 10_000;

/// Small enough not to hold up the tests that share the servers.
const SAMPLE_CROWD: usize = 300;

type Test = fn(&Case) -> LocalBoxFuture<'_, ()>;

/// Runs `test` with one kind that the store offers. The `name` picks it, so that every run is the same.
pub fn run_sample(store: fn() -> Store, name: &str, kinds: &[Kind], test: Test) {
    let (mut kinds, mut crowd) = (kinds.to_vec(), FULL_CROWD);
    if std::env::var_os("FULL_CONFORMANCE").is_none() {
        crowd = SAMPLE_CROWD;
        let first = usize::from(slot_of(name)) % kinds.len();
        kinds.rotate_left(first);
        kinds.sort_by_key(|kind| store().refuses.contains(&kind.label));
        kinds.truncate(1);
    }
    for kind in &kinds {
        println!("kind: {}", kind.label);
        run_with(store(), kind, crowd, test);
    }
}

pub fn run(store: Store, kind: &Kind, test: Test) {
    run_with(store, kind, FULL_CROWD, test);
}

/// Runs `test`, and then checks that it left nothing behind.
fn run_with(store: Store, kind: &Kind, crowd: usize, test: Test) {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let prefix = format!("lock:{:016x}:", fastrand::u64(..));
        let turn = Rc::new(Cell::new(TURNS.acquire().await.ok()));
        let case = Case::connect(Rc::new(store), *kind, crowd, prefix, turn, |client| client).await;
        if case.offers(kind.label) {
            tokio::time::timeout(secs(300), test(&case))
                .await
                .expect("the test hangs");
        } else if kind.label == "rate_limit" {
            let limiter = case.a.rate_limiter(NAME, 1, secs(1));
            assert_fails!(limiter.acquire().await, LockError::Config { .. });
        } else {
            assert_fails!(
                case.lock(&case.a).acquire().await,
                LockError::InvalidRequest { .. }
            );
        }
        case.assert_nothing_is_left().await;
    });
}

impl Case {
    async fn connect(
        store: Rc<Store>,
        kind: Kind,
        crowd: usize,
        prefix: String,
        turn: Turn,
        set: impl Fn(ClientBuilder) -> ClientBuilder,
    ) -> Self {
        let connect = async || {
            set((store.locate)(patient_client()).prefix(&prefix))
                .connect()
                .await
                .unwrap()
        };
        let a = connect().await;
        let other = async || {
            if store.primaries.is_empty() {
                a.clone()
            } else {
                connect().await
            }
        };
        let (b, c) = tokio::join!(other(), other());
        Self {
            a,
            b,
            c,
            kind,
            crowd,
            observer: OnceCell::new(),
            store,
            prefix,
            turn,
        }
    }

    /// The same case with three new clients that have other settings. Do not mix the two sets of clients.
    pub async fn with(&self, set: impl Fn(ClientBuilder) -> ClientBuilder) -> Self {
        Self::connect(
            self.store.clone(),
            self.kind,
            self.crowd,
            self.prefix.clone(),
            self.turn.clone(),
            set,
        )
        .await
    }

    /// Lets another test work, since this one will do little but wait for the clock.
    pub fn step_aside(&self) {
        self.turn.take();
    }

    /// A lease for the test to wait out, for which it steps aside.
    pub fn brief(&self) -> Duration {
        self.step_aside();
        BRIEF
    }

    /// With a full crowd on a server, waits until no other test is at work, and keeps it so.
    pub async fn run_alone(&self) {
        if self.crowd == FULL_CROWD && !self.is_embedded() {
            self.step_aside();
            self.turn.set(TURNS.acquire_many(AT_WORK).await.ok());
        }
    }

    async fn observer(&self) -> &LockClient {
        if self.is_embedded() {
            return &self.a;
        }
        let connect = async || {
            let client = (self.store.locate)(patient_client()).prefix(&self.prefix);
            client.connect().await.unwrap()
        };
        self.observer.get_or_init(connect).await
    }

    /// Whether `a`, `b` and `c` are one client.
    pub fn is_embedded(&self) -> bool {
        self.store.primaries.is_empty()
    }

    /// Whether the store has this kind of lock, or this other feature.
    pub fn offers(&self, feature: &str) -> bool {
        !self.store.refuses.contains(&feature)
    }

    /// A request of the kind under test.
    pub fn lock(&self, client: &LockClient) -> LockRequest {
        (self.kind.lock)(client)
    }

    /// A request that conflicts with [`lock`](Self::lock), and with itself.
    pub fn rival(&self, client: &LockClient) -> LockRequest {
        (self.kind.rival)(client)
    }

    /// On a server, the reply to a renewal can overtake the notice that says why the key is gone.
    pub fn is_forced(&self, reason: lock_core::LossReason) -> bool {
        use lock_core::LossReason::{Forced, Vanished};
        reason == Forced || reason == Vanished && !self.is_embedded()
    }

    /// Forces every name that `lock` takes.
    pub async fn force(&self) {
        for name in self.kind.names {
            self.observer().await.force_unlock(name).await.unwrap();
        }
    }

    /// Starts to acquire in a task, and returns once the store has queued it.
    pub async fn queue(&self, request: LockRequest) -> JoinHandle<Result<LockGuard, LockError>> {
        let before = self.waiters().await;
        let waiter = lock_tests::spawn_waiter(request).await;
        eventually("the waiter is queued", async || {
            self.waiters().await > before
        })
        .await;
        waiter
    }

    /// How many wait for the names that `lock` takes.
    pub async fn waiters(&self) -> u64 {
        let mut waiters = 0;
        for name in self.kind.names {
            waiters += self.observer().await.inspect(name).await.unwrap().waiters;
        }
        waiters
    }

    /// This case's keys on the servers, less its prefix, each with its time to live in milliseconds.
    pub fn keys(&self) -> Vec<(String, i64)> {
        let mut found = Vec::new();
        for server in &self.store.primaries {
            let mut connection = server.connect().unwrap();
            let keys: Vec<String> = connection.keys(format!("{}*", self.prefix)).unwrap();
            for key in keys {
                let ttl = connection.pttl(&key).unwrap();
                found.push((key[self.prefix.len()..].to_owned(), ttl));
            }
        }
        found
    }

    async fn assert_nothing_is_left(&self) {
        for name in self.kind.names {
            eventually("nobody holds or awaits the lock", async || {
                let info = self.c.inspect(name).await.unwrap();
                !info.is_locked() && info.waiters == 0
            })
            .await;
        }
        let is_harmless = |(key, ttl): &(String, i64)| {
            key.starts_with("~~") && (key.contains("token") || (0..=10_000).contains(ttl))
        };
        eventually(
            "only token counters and keys about to expire are left",
            async || self.keys().iter().all(is_harmless),
        )
        .await;
    }
}
