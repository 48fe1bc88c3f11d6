//! From a request to a guard: retries, re-entry, and taking several names without deadlock.

use std::convert::Infallible;
use std::time::Duration;

use tokio::task::coop::unconstrained;

use crate::client::{self, LockClient};
use crate::clock::Moment;
use crate::engine::{Change, Kind, Tenure, Tenures, Terms};
use crate::error::LockError;
use crate::guard::LockGuard;
use crate::hold::Hold;
use crate::link::{Link, Links};
use crate::probe::Probe;
use crate::request::{LockRequest, Names};
use crate::scope;
use crate::store::{Access, Name, Route};
use crate::telemetry::Origin;

const DEFAULT_BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(3));

/// How far one call has got through its `retries`.
#[derive(Default)]
pub(crate) struct Tries {
    retried: u32,
    /// When the latest attempt began.
    pub(crate) started: Moment,
}

impl LockRequest {
    /// Waits for the lock. Inside a call that holds it, re-enters with no round trip.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the queue, and passes on whatever was granted to it.
    pub async fn acquire(mut self) -> Result<LockGuard, LockError> {
        let (client, mut tries) = (self.vet()?, Tries::default());
        self.acquire_from(client, Route::Here, &mut tries).await
    }

    /// Makes one attempt; `None` means that someone else holds the lock.
    ///
    /// # Cancel safety
    ///
    /// As [`acquire`](Self::acquire).
    pub async fn try_acquire(self) -> Result<Option<LockGuard>, LockError> {
        match self.wait(Duration::ZERO).acquire().await {
            Err(error) if error.is_busy() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Blocks this thread until it has the lock. It needs no runtime.
    pub fn acquire_blocking(mut self) -> Result<LockGuard, LockError> {
        let (client, mut tries) = (self.vet()?, Tries::default());
        let acquisition = self.acquire_from(client, Route::Keeper, &mut tries);
        pollster::block_on(unconstrained(acquisition))
    }

    /// Takes the lock, runs `body` under it, and releases it. Calls in `body` re-enter.
    ///
    /// If the lock is lost the result is [`LockError::Lost`], whatever `body` returned. For a body
    /// that can fail, [`run_fallible`](Self::run_fallible) keeps its error.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops `body`, then releases in the background.
    pub async fn run<T>(self, body: impl AsyncFnOnce(&Hold) -> T) -> Result<T, LockError> {
        let guard = self.acquire().await?;
        let hold = guard.share();
        let Ok(value) = guard
            .enclose(async move { Ok::<T, Infallible>(body(&hold).await) })
            .await?;
        Ok(value)
    }

    /// As [`run`](Self::run), for a body that returns a `Result`. This is what the attribute does.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops `body`, then releases in the background.
    pub async fn run_fallible<T, E: From<LockError>>(
        self,
        body: impl AsyncFnOnce(&Hold) -> Result<T, E>,
    ) -> Result<T, E> {
        let guard = self.acquire().await?;
        let hold = guard.share();
        guard.enclose(async move { body(&hold).await }).await?
    }

    /// Refuses what cannot work, and finds the client. To be called once.
    pub(crate) fn vet(&mut self) -> Result<LockClient, LockError> {
        self.prepare().map_err(|error| self.report_invalid(error))?;
        let client =
            (self.client.clone()).map_or_else(|| client::current(self.first_name()), Ok)?;
        let needs_queue = self.fair || matches!(self.access(), Access::Permit(_));
        if needs_queue && !client.keeper.engine.store().has_queue() {
            let reason = "fair and permits need one queue, which a quorum of servers does not have";
            return Err(self.report_invalid(LockError::invalid(self.first_name(), reason)));
        }
        Ok(client)
    }

    /// Takes the lock of a request that has been vetted.
    pub(crate) async fn acquire_from(
        &self,
        client: LockClient,
        route: Route,
        tries: &mut Tries,
    ) -> Result<LockGuard, LockError> {
        let probe = Probe::begin(&client.keeper.engine.telemetry, self);
        let error = loop {
            tries.started = Moment::now();
            let error = match self.attempt(&client, route, tries.started).await {
                Ok(links) => {
                    let probe = probe.acquired(&links);
                    let hold = Hold::new(client, links, self.stripe(), probe);
                    return LockGuard::new(hold, self.on_lost);
                }
                Err(error) => error,
            };
            if let Err(error) = self.retry_after(&client, error, tries).await {
                break error;
            }
        };
        probe.refused(&client.keeper.engine.telemetry, self, &error);
        Err(error)
    }

    /// Counts a request that was refused before its wait as a failed call, and gives `error` back.
    pub(crate) fn report_invalid(&self, error: LockError) -> LockError {
        let client = self.client.clone().or_else(|| client::current("").ok());
        // The error's name, unlike the request's, is there and of a length fit for a log.
        if let (Some(client), LockError::InvalidRequest { name, .. }) = (client, &error) {
            let telemetry = &client.keeper.engine.telemetry;
            telemetry.invalid(&name.as_str().into(), self.origin, &error);
        }
        error
    }

    /// Pauses if another attempt is due after `error`, and otherwise gives it back.
    pub(crate) async fn retry_after(
        &self,
        client: &LockClient,
        error: LockError,
        tries: &mut Tries,
    ) -> Result<(), LockError> {
        let passes = matches!(
            error,
            LockError::Busy { .. } | LockError::Unavailable { .. }
        );
        if !passes || tries.retried >= self.retries.unwrap_or(0) {
            return Err(error);
        }
        let pause = self.pause_before_retry(tries.retried);
        tries.retried += 1;
        client.keeper.engine.sleep(self.first_name(), pause).await
    }

    fn pause_before_retry(&self, retried: u32) -> Duration {
        let (least, most) = self
            .backoff
            .as_ref()
            .map_or(DEFAULT_BACKOFF, |range| (range.start, range.end));
        let factor = 2_u32.saturating_pow(retried.saturating_add(1));
        let upper = least
            .max(Duration::from_millis(1))
            .saturating_mul(factor)
            .min(most);
        let lower = least.max(upper / 2);
        lower + (upper - lower) / 1000 * fastrand::u32(..=1000)
    }

    async fn attempt(
        &self,
        client: &LockClient,
        route: Route,
        started: Moment,
    ) -> Result<Links, LockError> {
        let settings = &client.keeper.settings;
        let terms = Terms {
            kind: Kind {
                access: self.access(),
                ttl: self.lease.unwrap_or(settings.watchdog_timeout),
            },
            fair: self.fair,
            deadline: started + self.wait.unwrap_or(settings.default_wait),
            max_waiters: self.max_waiters.unwrap_or(settings.max_waiters),
        };
        // A gate knows only of the wait for its own name.
        let with_whole_wait = |mut error| {
            if let LockError::Busy { waited, .. } = &mut error {
                *waited = Moment::now() - started;
            }
            error
        };
        if let Some(transaction) = scope::transaction() {
            let adoption = Box::pin(transaction.adopt(self, client, terms, route));
            adoption.await.map_err(with_whole_wait)?;
        }
        let links = self.take(client, &self.names, terms, route).await;
        links.map_err(with_whole_wait)
    }

    /// Re-enters those of the sorted `names` that enclosing calls hold, and takes the others.
    pub(crate) async fn take(
        &self,
        client: &LockClient,
        names: &[Name],
        terms: Terms,
        route: Route,
    ) -> Result<Links, LockError> {
        let mut links = Links::new();
        let mut new_names = Names::new();
        for name in names {
            match scope::find(client, name) {
                Some(outer) => links.push(outer.reenter(client, terms).await?),
                None => new_names.push(name.clone()),
            }
        }
        let mut tenures = Tenures::new();
        let mut outcome =
            take_all(client, &new_names, &self.origin, terms, route, &mut tenures).await;
        if outcome.is_ok() && !self.hold_at_least.is_zero() {
            let all = links.iter().map(|link| link.tenure()).chain(&tenures);
            let changes =
                Vec::from_iter(all.map(|held| held.change(Change::KeepFor(self.hold_at_least))));
            for change in changes {
                outcome = outcome.and(change.await);
            }
        }
        if let Err(error) = outcome {
            let _ = Tenure::release(tenures, route).await;
            return Err(error);
        }
        if self.lease.is_some() {
            tenures.iter().for_each(Tenure::start_lease);
        }
        links.extend(
            tenures
                .into_iter()
                .map(|tenure| Link::root(tenure, terms.kind.access)),
        );
        Ok(links)
    }
}

/// Takes sorted `names` into `held`, which on failure keeps what has yet to be released.
///
/// It tries many at once, but only ever *waits* for a name while it holds none that sort after it,
/// so no two callers deadlock. After a refusal the number tried at once restarts from one and
/// doubles, which keeps the work linear however many names are contended.
async fn take_all(
    client: &LockClient,
    names: &[Name],
    origin: &Origin,
    terms: Terms,
    route: Route,
    held: &mut Tenures,
) -> Result<(), LockError> {
    let mut width = names.len();
    while held.len() < names.len() {
        let start = held.len();
        let window = &names[start..names.len().min(start + width)];
        let waits = window.len() == 1;
        let deadline = if waits {
            terms.deadline
        } else {
            Moment::default()
        };
        held.extend(Tenure::ask(
            &client.keeper,
            window,
            *origin,
            Terms { deadline, ..terms },
            route,
        ));
        width *= 2;
        for index in start..held.len() {
            match held[index].entered().await {
                Ok(()) => {}
                Err(LockError::Busy { .. } | LockError::Unavailable { .. })
                    if !waits && Moment::now() < terms.deadline =>
                {
                    held.truncate(index);
                    width = 1;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}
