//! One transaction's stay on a connection, and how to end it without a commit.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::dialect::{self, Dialect};
use super::driver::{Database, DriverError, Transaction};

/// How long a MySQL connection has to show that it still works.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// How long each step of getting rid of one that does not may take.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Session<D> {
    pub(super) db: D,
    /// Tells this transaction's connection from all others.
    pub(super) tag: i64,
}

impl<D: Database> Session<D> {
    pub(super) fn new(db: D) -> Self {
        // Not from `fastrand`, which an application may seed alike in every process.
        let tag = match db.dialect() {
            Dialect::MySql => (uuid::Uuid::new_v4().as_u64_pair().1 >> 2).cast_signed(),
            Dialect::Postgres | Dialect::Sqlite => 0,
        };
        Self { db, tag }
    }

    pub(super) async fn roll_back(&self, mut tx: D::Transaction, lock: &str) {
        let is_sound = self.db.dialect() != Dialect::MySql || self.unguard(&mut tx).await;
        let outcome = match is_sound {
            true => D::rollback(tx).await,
            false => self.kill(tx).await,
        };
        if let Err(cause) = outcome {
            tracing::warn!(lock, %cause, "the transaction's rollback failed");
        }
    }

    /// MySQL's guards outlive a rollback. And a statement that was dropped halfway can leave sqlx
    /// out of step with the server: it then misreads replies, or waits for one for ever.
    async fn unguard(&self, tx: &mut D::Transaction) -> bool {
        let steps = async {
            let echo = tx.query(format!("SELECT {}", self.tag)).await;
            echo.is_ok_and(|echo| echo == self.tag)
                && tx.execute(dialect::mysql_unguard()).await.is_ok()
        };
        let steps = timeout(CHECK_TIMEOUT, AssertUnwindSafe(steps).catch_unwind());
        matches!(steps.await, Ok(Ok(true)))
    }

    async fn kill(&self, tx: D::Transaction) -> Result<(), DriverError> {
        let kill = self.db.execute_apart(dialect::mysql_kill(self.tag));
        let killed = timeout(KILL_TIMEOUT, kill).await;
        // It fails on the dead connection, which tells the pool to close that.
        let _ = timeout(
            KILL_TIMEOUT,
            AssertUnwindSafe(D::rollback(tx)).catch_unwind(),
        )
        .await;
        killed.map_err(|elapsed| DriverError::new(elapsed, None))?
    }
}
