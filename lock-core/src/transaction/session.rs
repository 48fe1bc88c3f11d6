//! One transaction's stay on a connection, and how long each step waits for the database.
//!
//! The lock is renewed for as long as a step lasts, and a driver can wait for ever on a database
//! that has gone silent. Giving up is safe: the guards keep the next transaction out.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::dialect::{self, Dialect};
use super::driver::{Database, DriverError, Transaction};
use super::finishing::Finishing;

/// For each step of a begin, the wait for the pool included, and for a commit.
pub(super) const WORK_TIMEOUT: Duration = Duration::from_secs(120);
/// For each step of a rollback or of tidying up, and for a check on which work depends.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// For the check before a rollback, where only the connection is at stake.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Session<D> {
    pub(super) db: D,
    /// Tells this transaction's connection from all others.
    pub(super) tag: i64,
    runtime: Handle,
}

impl<D: Database> Session<D> {
    pub(super) fn new(db: D, runtime: Handle) -> Self {
        // Not from `fastrand`, which an application may seed alike in every process.
        let tag = match db.dialect() {
            Dialect::MySql => (uuid::Uuid::new_v4().as_u64_pair().1 >> 2).cast_signed(),
            Dialect::Postgres | Dialect::Sqlite => 0,
        };
        Self { db, tag, runtime }
    }

    pub(super) async fn begin(&self, sql: String) -> Result<D::Transaction, DriverError> {
        // Dropped halfway, a begin that is answered late would stay open on a pooled connection.
        let db = self.db.clone();
        let begin = Finishing::new(self.runtime.clone(), async move { db.begin(sql).await });
        within(WORK_TIMEOUT, begin).await
    }

    /// Gives up the connection after a commit, which nothing here can undo.
    pub(super) async fn close(&self, mut tx: D::Transaction, lock: &str) {
        if within(STEP_TIMEOUT, self.unguard(&mut tx)).await.is_ok() {
            let _ = within(STEP_TIMEOUT, D::commit(tx)).await;
        } else {
            self.kill(tx, lock).await;
        }
    }

    pub(super) async fn roll_back(&self, mut tx: D::Transaction, lock: &str) {
        let unguard = async {
            check(self.db.dialect(), &mut tx).await?;
            self.unguard(&mut tx).await
        };
        if within(CHECK_TIMEOUT, unguard).await.is_err() {
            self.kill(tx, lock).await;
        } else if let Err(cause) = within(STEP_TIMEOUT, D::rollback(tx)).await {
            tracing::warn!(lock, %cause, "the transaction's rollback failed");
        }
    }

    /// MySQL's guards outlive their transaction.
    async fn unguard(&self, tx: &mut D::Transaction) -> Result<(), DriverError> {
        match self.db.dialect() {
            Dialect::MySql => tx.execute(dialect::MYSQL_UNGUARD.into()).await,
            Dialect::Postgres | Dialect::Sqlite => Ok(()),
        }
    }

    /// Frees the guards of a MySQL connection that did not give them up.
    async fn kill(&self, mut tx: D::Transaction, lock: &str) {
        let kill = self.db.execute_apart(dialect::mysql_kill(self.tag));
        if let Err(kill) = within(STEP_TIMEOUT, kill).await
            && let Err(cause) = within(STEP_TIMEOUT, self.unguard(&mut tx)).await
        {
            tracing::warn!(
                lock, %cause, %kill,
                "the transaction's connection could be neither killed nor rid of its guards; \
                 if it is still open, its names stay busy until it closes"
            );
        }
        // It fails on a dead connection, which tells the pool to close that.
        let _ = within(STEP_TIMEOUT, D::rollback(tx)).await;
    }
}

/// A statement that was dropped halfway can leave sqlx out of step with a MySQL server: it then
/// misreads replies, panics, or waits for ever. So this belongs [`within`] a limit.
async fn check(dialect: Dialect, tx: &mut impl Transaction) -> Result<(), DriverError> {
    if dialect != Dialect::MySql {
        return Ok(());
    }
    let number = fastrand::i64(1 << 32..);
    match tx.query(format!("SELECT {number}")).await? == number {
        true => Ok(()),
        false => Err(DriverError::new("it answered another statement", None)),
    }
}

/// Runs [`check`] before a step that would otherwise trust the connection.
pub(super) async fn ensure_in_step(
    dialect: Dialect,
    tx: &mut impl Transaction,
) -> Result<(), DriverError> {
    within(STEP_TIMEOUT, check(dialect, tx)).await.map_err(|error| {
        let cause = format!(
            "its connection no longer works; did the body drop a statement halfway, as a timeout \
             does? ({error})"
        );
        DriverError::new(cause, None)
    })
}

/// Turns a driver's silence or panic into an error with no code.
pub(super) async fn within<T>(
    limit: Duration,
    step: impl Future<Output = Result<T, DriverError>>,
) -> Result<T, DriverError> {
    let cause = match timeout(limit, AssertUnwindSafe(step).catch_unwind()).await {
        Ok(Ok(outcome)) => return outcome,
        Ok(Err(_)) => "the database driver panicked".into(),
        Err(_) => format!("the database did not answer within {limit:?}"),
    };
    Err(DriverError::new(cause, None))
}
