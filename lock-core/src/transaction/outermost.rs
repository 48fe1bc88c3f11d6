//! The call that begins a transaction and ends it. This file alone decides the order of the steps.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join, join_all};
use tokio::runtime::Handle;

use super::dialect::{Dialect, Isolation};
use super::driver::{Database, DriverError, Transaction};
use super::entry::{Enclosure, Entry};
use super::finishing::Finishing;
use super::guards::Patience;
use super::ledger::Ledger;
use super::opening;
use super::session::{self, Session, WORK_TIMEOUT, within};
use crate::engine::Tenure;
use crate::error::LockError;
use crate::guard::LockGuard;
use crate::hold::Hold;
use crate::request::LockRequest;
use crate::scope;
use crate::store::Route;

pub struct Beginning<D>(pub(crate) D);

impl<D: Database> Beginning<D> {
    pub fn enter(
        self,
        request: LockRequest,
        isolation: Option<Isolation>,
    ) -> BoxFuture<'static, Result<Outermost<D>, LockError>> {
        Box::pin(async move {
            let mut entry = Entry::new(request)?;
            if scope::transaction().is_some() {
                return Err(entry.misuse(
                    "a second transaction would commit on its own, and could wait for the one \
                     that encloses it; join that one with `db = tx` or `run_joined(tx, ..)`",
                ));
            }
            let runtime = Handle::try_current()
                .map_err(|_| entry.misuse("a transaction needs a Tokio runtime"))?;
            loop {
                let (guard, patience) = entry.lock().await?;
                let locks = Locks {
                    guard,
                    enclosing: scope::holds(),
                };
                let begin = begin(self.0.clone(), locks, isolation, patience, runtime.clone());
                match Finishing::new(runtime.clone(), begin).await {
                    Err(error) => entry.retry_after(error).await?,
                    begun => return begun,
                }
            }
        })
    }
}

async fn begin<D: Database>(
    db: D,
    locks: Locks,
    isolation: Option<Isolation>,
    patience: Patience,
    runtime: Handle,
) -> Result<Outermost<D>, LockError> {
    let (dialect, session) = (db.dialect(), Session::new(db, runtime.clone()));
    match opening::open(&session, &locks.guard, isolation, &patience).await {
        Ok((tx, level)) => {
            let tx = Box::new(tx);
            let ledger = Ledger::new(&locks.guard, Transaction::identity(&*tx), dialect, level);
            let ledger = Arc::new(ledger);
            let open = Some(Open {
                tx,
                session,
                ledger,
                locks,
            });
            Ok(Outermost { open, runtime })
        }
        Err(error) => {
            locks.release(None).await;
            Err(error)
        }
    }
}

/// An open transaction and its locks. Dropping it rolls back in the background, then releases.
pub struct Outermost<D: Database> {
    /// `None` only while this is being consumed.
    open: Option<Open<D>>,
    runtime: Handle,
}

struct Open<D: Database> {
    /// Boxed to fix its identity, and declared first to be dropped before the locks.
    tx: Box<D::Transaction>,
    session: Session<D>,
    ledger: Arc<Ledger>,
    locks: Locks,
}

struct Locks {
    guard: LockGuard,
    /// Kept so that a caller which is cancelled cannot release ahead of the commit.
    enclosing: Vec<Hold>,
}

impl<D: Database> Outermost<D> {
    pub fn parts(&mut self) -> (&mut D::Transaction, Enclosure) {
        let open = self.open.as_mut().expect("open until it is consumed");
        let enclosure = Enclosure {
            guard: open.locks.guard.duplicate(),
            ledger: Some(open.ledger.clone()),
        };
        (&mut open.tx, enclosure)
    }

    /// Commits if the body returned `Ok` with its locks held, or else rolls back.
    pub fn finish<T, E>(
        mut self,
        outcome: Result<Result<T, E>, LockError>,
    ) -> impl Future<Output = Result<Result<T, E>, LockError>> {
        let ending = self.end(matches!(outcome, Ok(Ok(_))));
        async move { ending.await.and(outcome) }
    }

    fn end(&mut self, commits: bool) -> Finishing<Result<(), LockError>> {
        let open = self.open.take();
        Finishing::new(self.runtime.clone(), async move {
            match open {
                Some(open) => open.end(commits).await,
                None => Ok(()),
            }
        })
    }
}

impl<D: Database> Drop for Outermost<D> {
    fn drop(&mut self) {
        if self.open.is_some() {
            drop(self.end(false));
        }
    }
}

impl<D: Database> Open<D> {
    async fn end(mut self, commits: bool) -> Result<(), LockError> {
        (self.locks.enclosing.iter()).for_each(Hold::note_transaction_ending);
        let outcome = if commits { self.commit().await } else { Ok(()) };
        let Self {
            tx,
            session,
            ledger,
            locks,
        } = self;
        if commits && outcome.is_ok() {
            // The work is stored, so neither waits for the other.
            let name = locks.guard.first_name().to_owned();
            join(session.close(*tx, &name), locks.release(Some(&ledger))).await;
        } else {
            session.roll_back(*tx, locks.guard.first_name()).await;
            locks.release(Some(&ledger)).await;
        }
        outcome
    }

    async fn commit(&mut self) -> Result<(), LockError> {
        let Locks { guard, enclosing } = &self.locks;
        let (name, dialect) = (guard.first_name(), self.ledger.dialect);
        let fitness = if self.ledger.is_doomed() {
            let cause = "a call that joined it was cancelled halfway, or could not be undone";
            Err(DriverError::new(cause, None))
        } else {
            session::ensure_in_step(dialect, &mut *self.tx).await
        };
        // Nothing is awaited between the check of the holds and the commit.
        self.ledger.check()?;
        if let Some(loss) = enclosing.iter().chain([&**guard]).find_map(Hold::loss) {
            return Err(loss.to_error(true));
        }
        fitness.map_err(|error| error.in_commit(name))?;
        let committed = within(WORK_TIMEOUT, self.tx.execute(dialect.commit())).await;
        committed.map_err(|error| commit_error(dialect, error, name))
    }
}

fn commit_error(dialect: Dialect, error: DriverError, name: &str) -> LockError {
    if dialect.had_ended(&error) {
        let cause = format!(
            "it had already been aborted or ended; did the body ignore an error? ({error})"
        );
        DriverError::new(cause, None).in_commit(name)
    } else if dialect.refuses_commit(&error) {
        error.in_commit(name)
    } else {
        LockError::CommitUnknown {
            name: name.into(),
            source: error.cause,
        }
    }
}

impl Locks {
    /// A loss that shows only now changes nothing: the transaction's outcome is the call's.
    async fn release(self, ledger: Option<&Ledger>) {
        let mut tenures = Vec::from_iter(ledger.into_iter().flat_map(Ledger::close));
        let own = Hold::share(&self.guard);
        drop(self.guard);
        tenures.push(own.into_tenures());
        tenures.extend(self.enclosing.into_iter().map(Hold::into_tenures));
        let release = |tenures| Tenure::release(tenures, Route::Here);
        join_all(tenures.into_iter().map(release)).await;
    }
}
