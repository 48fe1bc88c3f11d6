//! A held lock as a value.

use std::ops::Deref;
use std::sync::Arc;

use tokio::task::coop::unconstrained;

use crate::enclose::Enclosed;
use crate::engine::{Change, Tenure};
use crate::error::LockError;
use crate::hold::Hold;
use crate::request::OnLost;
use crate::scope::{self, Scoped};
use crate::store::{Access, Route};

/// Keeps a lock until it is released or dropped. Dropping it releases in the background.
///
/// A guard cannot stop your code when the lock is lost: ask [`Hold::is_held`], await
/// [`Hold::lost`], or use [`LockRequest::run`](crate::LockRequest::run), which does.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct LockGuard {
    hold: Hold,
    on_lost: OnLost,
}

impl LockGuard {
    /// Fails if a name was lost on the way here: while others were awaited, or by an outer call.
    pub(crate) fn new(hold: Hold, on_lost: OnLost) -> Result<Self, LockError> {
        match hold.loss() {
            Some(loss) => Err(loss.to_error(false)),
            None => Ok(Self { hold, on_lost }),
        }
    }

    pub(crate) fn retaining(hold: Hold) -> Self {
        Self {
            hold,
            on_lost: OnLost::default(),
        }
    }

    /// Another guard of the same hold. The lock goes with the last of them.
    pub(crate) fn duplicate(&self) -> Self {
        Self {
            hold: self.hold.share(),
            on_lost: self.on_lost,
        }
    }

    /// Runs `future` so that calls in it re-enter this lock instead of waiting for it.
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> {
        Scoped {
            hold: &self.hold,
            body: future,
        }
    }

    /// As [`scope`](Self::scope), for code that uses `acquire_blocking`.
    pub fn scope_blocking<T>(&self, body: impl FnOnce() -> T) -> T {
        scope::within(&self.hold, body)
    }

    /// Waits until the lock is free or handed on, unless another guard here still keeps it.
    ///
    /// The only error is [`LockError::Lost`]. If the store cannot be reached, the release is
    /// logged and retried in the background.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future releases in the background.
    pub async fn release(self) -> Result<(), LockError> {
        self.release_by(Route::Here).await
    }

    /// As [`release`](Self::release), blocking this thread. It needs no runtime.
    pub fn release_blocking(self) -> Result<(), LockError> {
        pollster::block_on(unconstrained(self.release_by(Route::Keeper)))
    }

    /// Turns a write hold into a read hold, with no gap in which a writer could enter.
    ///
    /// It is refused for a guard that re-entered, or that shares its lock with another guard or
    /// with a transaction.
    ///
    /// # Cancel safety
    ///
    /// Once polled the guard is a read guard, even if the future is dropped or the store is slow.
    pub async fn downgrade(&mut self) -> Result<(), LockError> {
        let name = self.first_name().to_owned();
        let shared = || {
            LockError::misuse(
                &name,
                "only the sole, outermost guard of a lock can be downgraded",
            )
        };
        let links = self.hold.links_mut().ok_or_else(shared)?.iter_mut();
        let links = links.map(|link| Arc::get_mut(link).filter(|link| link.is_root()));
        let links = links.collect::<Option<Vec<_>>>().ok_or_else(shared)?;
        if links.iter().any(|link| !link.access.is_exclusive()) {
            return Err(LockError::misuse(
                &name,
                "only a write hold can be downgraded",
            ));
        }
        let changes = Vec::from_iter(links.into_iter().map(|link| {
            link.access = Access::Read;
            link.tenure().change(Change::Downgrade)
        }));
        for change in changes {
            change.await?;
        }
        self.loss().map_or(Ok(()), |loss| Err(loss.to_error(false)))
    }

    /// Runs `body` in this lock's scope, watches for loss, drops `body`, and then releases.
    pub(crate) fn enclose<T, E, F: Future<Output = Result<T, E>>>(self, body: F) -> Enclosed<F> {
        Enclosed::new(self.hold, self.on_lost, body)
    }

    async fn release_by(self, route: Route) -> Result<(), LockError> {
        let known = self.loss().map_or(Ok(()), |loss| Err(loss.to_error(true)));
        known.and(Tenure::release(self.hold.into_tenures(), route).await)
    }
}

impl Deref for LockGuard {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.hold
    }
}
