//! What a database library has to provide. A driver only carries SQL; it decides nothing.

use std::fmt;
use std::sync::Arc;

use super::Dialect;
use crate::error::{Cause, LockError};
use crate::hold::Hold;

/// A pool, or anything else that is cheap to clone and begins transactions.
///
/// The futures of these methods are not dropped when the caller is cancelled. Except for that of
/// `begin`, they are if the database is silent for too long.
pub trait Database: Clone + Send + Sync + 'static {
    /// An open transaction, with a connection of its own. A body gets `&mut` to it.
    type Transaction: Transaction + 'static;

    /// Which database this is.
    fn dialect(&self) -> Dialect;

    /// Takes a connection and runs `sql` in place of `BEGIN`: statements that are separated by
    /// `;` and leave a transaction open. If one fails, it rolls back.
    ///
    /// With a library that can only send its own `BEGIN`, follow that with `ROLLBACK; {sql}`.
    fn begin(
        &self,
        sql: String,
    ) -> impl Future<Output = Result<Self::Transaction, DriverError>> + Send;

    /// Sends `COMMIT` and gives up the connection. The body's work has been committed by then,
    /// through [`Transaction::execute`].
    fn commit(tx: Self::Transaction) -> impl Future<Output = Result<(), DriverError>> + Send;

    /// Sends `ROLLBACK` and gives up the connection.
    fn rollback(tx: Self::Transaction) -> impl Future<Output = Result<(), DriverError>> + Send;

    /// Runs one statement on another connection, to kill a MySQL connection that is stuck. The
    /// default takes it from the pool; a new one is better, since the pool may have no other.
    fn execute_apart(&self, sql: String) -> impl Future<Output = Result<(), DriverError>> + Send {
        async move {
            let mut tx = self.begin("BEGIN".into()).await?;
            let outcome = tx.execute(sql).await;
            outcome.and(Self::rollback(tx).await)
        }
    }
}

/// Runs the library's own SQL in a transaction. That SQL has no parameters and no user's text.
pub trait Transaction: Send {
    /// Runs statements that are separated by `;`, up to the first that fails.
    fn execute(&mut self, sql: String) -> impl Future<Output = Result<(), DriverError>> + Send;

    /// Runs one statement whose result is one 64-bit integer.
    fn query(&mut self, sql: String) -> impl Future<Output = Result<i64, DriverError>> + Send;

    /// Tells this transaction from every other that is open. The default is its address, which
    /// does not change while the library manages it.
    fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// A driver's failure.
#[derive(Clone, Debug)]
pub struct DriverError {
    pub(super) cause: Cause,
    pub(super) code: Option<String>,
}

impl DriverError {
    /// `code` is what the database answered: the SQLSTATE, or SQLite's result code in decimal.
    /// It is `None` if there was no answer, which leaves the outcome of a commit unknown.
    pub fn new(
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
        code: Option<String>,
    ) -> Self {
        let cause = Arc::from(cause.into());
        Self { cause, code }
    }

    pub(super) fn in_begin(self, hold: &Hold) -> LockError {
        LockError::BeginFailed {
            name: hold.first_name().into(),
            source: self.cause,
        }
    }

    pub(super) fn in_commit(self, name: &str) -> LockError {
        LockError::CommitFailed {
            name: name.into(),
            source: self.cause,
        }
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for DriverError {}
