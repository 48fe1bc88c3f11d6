//! Database transactions that a lock encloses.
//!
//! The order is: lock, begin, the database's own lock on each name (its *guard*), the body, a check
//! of every hold, commit or rollback, release. The guard keeps two transactions apart even when
//! Redis has let both in.
//!
//! Start with [`LockRequest::transaction`]. The features `sqlx-postgres`, `sqlx-mysql`,
//! `sqlx-sqlite`, `sqlx-any` and `sea-orm` bring drivers; [`Database`] and [`Transaction`] add another.

mod dialect;
mod driver;
mod entry;
mod finishing;
mod guards;
pub(crate) mod handed;
mod joined;
mod ledger;
mod opening;
mod outermost;
#[cfg(feature = "sea-orm")]
mod sea_orm;
mod session;
#[cfg(any(
    feature = "sea-orm",
    feature = "sqlx-mysql",
    feature = "sqlx-postgres",
    feature = "sqlx-sqlite",
    feature = "sqlx-any"
))]
mod sqlx;

pub use self::dialect::{Dialect, Isolation};
pub use self::driver::{Database, DriverError, Transaction};
pub(crate) use self::entry::Enclosure;
pub use self::entry::SendBody;
use self::joined::Joining;
pub(crate) use self::ledger::Ledger;
use self::outermost::Beginning;
use crate::error::LockError;
use crate::hold::Hold;
use crate::request::LockRequest;

impl LockRequest {
    /// Describes a transaction on `db` under this lock. It can have at most 1,000 names, and no
    /// `permits`.
    pub fn transaction<D: Database>(self, db: &D) -> TransactionRequest<D> {
        TransactionRequest {
            lock: self,
            db: db.clone(),
            isolation: None,
        }
    }

    /// Takes the lock, and runs `body` in a savepoint of `tx`, the transaction of an enclosing
    /// call. An error undoes the work of `body` alone. The lock is kept until `tx` ends.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future once it has its lock dooms `tx`: it rolls back, and the call that began
    /// it returns [`LockError::CommitFailed`] in place of `Ok`.
    pub fn run_joined<X: Transaction, T: Send, E: From<LockError> + Send>(
        self,
        tx: &mut X,
        body: impl AsyncFnOnce(&mut X, &Hold) -> Result<T, E> + for<'a> SendBody<'a, X, Result<T, E>>,
    ) -> impl Future<Output = Result<T, E>> + Send {
        let entering = Joining(tx).enter(self, None);
        async move {
            let mut joined = entering.await?;
            let (tx, enclosure) = joined.parts();
            let outcome = enclosure.run(tx, body).await;
            joined.finish(outcome).await?
        }
    }
}

/// A transaction to be run under a lock, made by [`LockRequest::transaction`].
#[derive(Clone, Debug)]
#[must_use = "nothing is locked until the request is run"]
pub struct TransactionRequest<D> {
    lock: LockRequest,
    db: D,
    isolation: Option<Isolation>,
}

impl<D: Database> TransactionRequest<D> {
    /// The transaction's isolation level. The default is the database's own.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation = Some(isolation);
        self
    }

    /// Locks, begins, runs `body`, commits if it returned `Ok` or else rolls back, and releases.
    ///
    /// `Ok` means committed, and [`LockError::CommitUnknown`] that the database did not say. Every
    /// other error means that nothing was committed.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops `body` and rolls back in the background, unless `body` has
    /// already returned `Ok`: then the commit goes on. Either way the release comes last.
    pub fn run<T: Send, E: From<LockError> + Send>(
        self,
        body: impl AsyncFnOnce(&mut D::Transaction, &Hold) -> Result<T, E>
        + for<'a> SendBody<'a, D::Transaction, Result<T, E>>,
    ) -> impl Future<Output = Result<T, E>> + Send {
        let entering = Beginning(self.db).enter(self.lock, self.isolation);
        async move {
            let mut outermost = entering.await?;
            let (tx, enclosure) = outermost.parts();
            let outcome = enclosure.run(tx, body).await;
            outermost.finish(outcome).await?
        }
    }
}
