//! What outermost and joined calls share on the way in: limits, the lock, retries, and the scope.

use std::sync::Arc;

use super::guards::Patience;
use super::ledger::Ledger;
use crate::acquire::Tries;
use crate::client::LockClient;
use crate::error::LockError;
use crate::guard::LockGuard;
use crate::hold::Hold;
use crate::request::LockRequest;
use crate::scope;
use crate::store::{Access, Route};

/// PostgreSQL's table of locks, shared by all sessions, holds a few thousand by default.
const MAX_NAMES: usize = 1000;

/// Retries cover the guards as well as the lock, so their count outlives one acquisition.
pub(super) struct Entry {
    client: LockClient,
    request: LockRequest,
    tries: Tries,
    caller: Arc<()>,
}

impl Entry {
    pub(super) fn new(mut request: LockRequest) -> Result<Self, LockError> {
        let client = request.vet()?;
        let name = request.first_name();
        if request.names.len() > MAX_NAMES {
            let reason = "a transaction can lock at most 1,000 names in one call";
            return Err(request.report_invalid(LockError::invalid(name, reason)));
        }
        if matches!(request.access(), Access::Permit(_)) {
            let reason = "a transaction cannot have permits, since no database has such a lock; \
                 take the semaphore in an enclosing call";
            return Err(request.report_invalid(LockError::invalid(name, reason)));
        }
        Ok(Self {
            client,
            request,
            tries: Tries::default(),
            caller: Arc::default(),
        })
    }

    pub(super) fn misuse(&self, reason: &str) -> LockError {
        LockError::misuse(self.request.first_name(), reason)
    }

    /// Takes the lock, and says how long its guards may be awaited.
    pub(super) async fn lock(&mut self) -> Result<(LockGuard, Patience), LockError> {
        let acquisition =
            (self.request).acquire_from(self.client.clone(), Route::Here, &mut self.tries);
        let guard = acquisition.await?;
        let patience = Patience {
            since: self.tries.started,
            wait: (self.request.wait).unwrap_or(self.client.keeper.settings.default_wait),
            caller: Arc::downgrade(&self.caller),
        };
        Ok((guard, patience))
    }

    /// Pauses if the request allows another attempt, and otherwise gives the error back.
    pub(super) async fn retry_after(&mut self, error: LockError) -> Result<(), LockError> {
        let pause = self
            .request
            .retry_after(&self.client, error, &mut self.tries);
        pause.await
    }
}

/// What a body runs under: its call's locks, inside a transaction.
pub struct Enclosure {
    pub(super) guard: LockGuard,
    /// Set for the call that began the transaction. A joined call is in its scope already.
    pub(super) ledger: Option<Arc<Ledger>>,
}

impl Enclosure {
    pub fn share(&self) -> Hold {
        Hold::share(&self.guard)
    }

    pub(super) async fn run<X, T, E>(
        self,
        tx: &mut X,
        body: impl for<'a> SendBody<'a, X, Result<T, E>>,
    ) -> Result<Result<T, E>, LockError> {
        let hold = self.share();
        self.enclose(async move { body.start(tx, &hold).await })
            .await
    }

    /// As [`LockGuard::enclose`], but the locks stay until the transaction ends.
    pub(crate) fn enclose<T, E, F: Future<Output = Result<T, E>>>(
        self,
        body: F,
    ) -> impl Future<Output = Result<Result<T, E>, LockError>> {
        scope::Transacting {
            ledger: self.ledger,
            body: self.guard.enclose(body),
        }
    }
}

/// Any async closure of a transaction and a hold that is `Send`, as is its future.
///
/// Left to itself, the compiler cannot work that out for a transaction type with a lifetime, such
/// as sqlx's, and no task that ran one could be spawned.
pub trait SendBody<'a, X, R>: Send {
    /// What the closure returns.
    type Future: Future<Output = R> + Send;

    /// Calls the closure.
    fn start(self, tx: &'a mut X, hold: &'a Hold) -> Self::Future;
}

impl<'a, X: 'a, F, B> SendBody<'a, X, F::Output> for B
where
    B: FnOnce(&'a mut X, &'a Hold) -> F + Send,
    F: Future + Send,
{
    type Future = F;

    fn start(self, tx: &'a mut X, hold: &'a Hold) -> F {
        self(tx, hold)
    }
}
