//! A call that runs in a savepoint of an enclosing call's transaction.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::dialect::{Dialect, Isolation};
use super::driver::Transaction;
use super::entry::{Enclosure, Entry};
use super::guards::Guards;
use super::ledger::Ledger;
use super::session;
use crate::error::{LockError, UNMANAGED};
use crate::guard::LockGuard;
use crate::request::LockRequest;
use crate::scope;

pub struct Joining<'a, X>(pub(crate) &'a mut X);

impl<'a, X: Transaction> Joining<'a, X> {
    pub fn enter(
        self,
        mut request: LockRequest,
        isolation: Option<Isolation>,
    ) -> BoxFuture<'a, Result<Joined<'a, X>, LockError>> {
        request.joins_transaction = true;
        Box::pin(async move {
            let (Self(tx), mut entry) = (self, Entry::new(request)?);
            let ledger = scope::transaction().filter(|ledger| ledger.identity == tx.identity());
            let ledger = ledger.ok_or_else(|| entry.misuse(UNMANAGED))?;
            if isolation > Some(ledger.isolation) {
                return Err(entry.misuse(
                    "a call that joins a transaction cannot raise its level; give the call that \
                     begins it this `isolation` or a stricter one",
                ));
            }
            loop {
                let (guard, patience) = entry.lock().await?;
                let savepoint = format!("SAVEPOINT lock_core_{}", ledger.open_join());
                // Before the savepoint, since PostgreSQL gives up the locks that it rolls back over.
                let mut opened = match ledger.dialect {
                    Dialect::Sqlite => Ok(()),
                    dialect => {
                        let guards = Guards::of(&guard);
                        guards.take(dialect, tx, &guard, &patience).await.map(drop)
                    }
                };
                if opened.is_ok() {
                    let saved = tx.execute(savepoint.clone()).await;
                    opened = saved.map_err(|error| error.in_begin(&guard));
                }
                let Err(error) = opened else {
                    return Ok(Joined {
                        tx,
                        guard,
                        ledger,
                        savepoint,
                    });
                };
                ledger.close_join();
                drop(guard);
                entry.retry_after(error).await?;
            }
        })
    }
}

/// An open savepoint. Dropping it leaves the join open, which dooms the transaction.
pub struct Joined<'a, X> {
    tx: &'a mut X,
    guard: LockGuard,
    ledger: Arc<Ledger>,
    savepoint: String,
}

impl<'a, X: Transaction> Joined<'a, X> {
    pub fn parts(&mut self) -> (&mut X, Enclosure) {
        let enclosure = Enclosure {
            guard: self.guard.duplicate(),
            ledger: None,
        };
        (self.tx, enclosure)
    }

    /// Keeps the body's work if it returned `Ok` with its locks held, or else undoes it.
    pub fn finish<T, E>(
        self,
        outcome: Result<Result<T, E>, LockError>,
    ) -> impl Future<Output = Result<Result<T, E>, LockError>> {
        let ending = self.end(matches!(outcome, Ok(Ok(_))));
        async move { ending.await.and(outcome) }
    }

    fn end(self, keeps: bool) -> BoxFuture<'a, Result<(), LockError>> {
        Box::pin(async move {
            let name = self.guard.first_name();
            if let Err(error) = session::ensure_in_step(self.ledger.dialect, self.tx).await {
                // The join stays open. A body's own error is kept.
                return if keeps {
                    Err(error.in_commit(name))
                } else {
                    Ok(())
                };
            }
            let release = format!("RELEASE {}", self.savepoint);
            let undo = format!("ROLLBACK TO {}; {release}", self.savepoint);
            let kept = match keeps {
                true => self.tx.execute(release).await,
                false => Ok(()),
            };
            if (keeps && kept.is_ok()) || self.tx.execute(undo).await.is_ok() {
                self.ledger.close_join();
            } else {
                // The enclosing body may go on, and must store nothing.
                let _ = self.tx.execute(self.ledger.dialect.reopen().into()).await;
            }
            kept.map_err(|error| error.in_commit(name))
        })
    }
}
