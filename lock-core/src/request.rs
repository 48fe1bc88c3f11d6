//! A description of a lock: its names and options, and the rules for combining them.

use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use smallvec::SmallVec;
use xxhash_rust::xxh64::xxh64;

use crate::client::LockClient;
use crate::error::{LockError, UNMANAGED};
use crate::info::Mode;
use crate::limits::{LEASES, MAX_NAMES, MAX_SPAN, check_name};
use crate::store::{Access, Name};
use crate::telemetry::{Origin, Site};

/// What happens to a running body when its lock is lost. Either way the call returns
/// [`LockError::Lost`], unless the body fails first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OnLost {
    /// Drop the body at its next `.await`.
    #[default]
    Cancel,
    /// Let the body run to its end.
    Finish,
}

pub(crate) type Names = SmallVec<[Name; 1]>;

/// A lock to be taken, made by [`LockClient::lock`] or [`LockClient::lock_all`].
///
/// A value out of range, or options that contradict each other, give
/// [`LockError::InvalidRequest`] when it is acquired.
#[derive(Clone, Debug)]
#[must_use = "nothing is locked until the request is acquired or run"]
pub struct LockRequest {
    pub(crate) client: Option<LockClient>,
    /// Sorted and distinct.
    pub(crate) names: Names,
    pub(crate) origin: Origin,
    pub(crate) wait: Option<Duration>,
    pub(crate) lease: Option<Duration>,
    pub(crate) hold_at_least: Duration,
    pub(crate) fair: bool,
    pub(crate) retries: Option<u32>,
    pub(crate) backoff: Option<Box<Range<Duration>>>,
    pub(crate) max_waiters: Option<usize>,
    pub(crate) on_lost: OnLost,
    /// The annotated function was handed a transaction that will outlive this lock.
    pub(crate) in_unmanaged_transaction: bool,
    /// The call runs in a savepoint, and takes the database guards of its names.
    pub(crate) joins_transaction: bool,
    mode: Option<Mode>,
    permits: Option<u32>,
    stripes: Option<u32>,
    stripe_hash: Option<u64>,
}

impl LockRequest {
    pub(crate) fn new(client: Option<LockClient>, names: impl IntoIterator<Item = String>) -> Self {
        Self {
            client,
            names: distinct(names),
            origin: Origin::default(),
            wait: None,
            lease: None,
            hold_at_least: Duration::ZERO,
            fair: false,
            retries: None,
            backoff: None,
            max_waiters: None,
            on_lost: OnLost::default(),
            in_unmanaged_transaction: false,
            joins_transaction: false,
            mode: None,
            permits: None,
            stripes: None,
            stripe_hash: None,
        }
    }

    pub(crate) fn site(mut self, site: &'static Site) -> Self {
        self.origin = Origin::Attribute(site);
        self
    }

    /// Stands for this lock in metrics and events, as an attribute's key template does. Use one
    /// label for all names of a kind, such as `"stock:<id>"`. The default is `unlabeled`.
    pub fn label(mut self, label: &'static str) -> Self {
        self.origin = Origin::Label(label);
        self
    }

    /// How long to wait for the lock; zero makes one attempt. The default is the client's.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// Waits without limit, through outages too.
    pub fn wait_forever(self) -> Self {
        self.wait(Duration::MAX)
    }

    /// Ends the hold this long after entry, from 100 ms to 30 days. By default the lease is
    /// automatic: renewed until the release.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Keeps the name taken this long from entry, even after a release or a crash.
    pub fn hold_at_least(mut self, span: Duration) -> Self {
        self.hold_at_least = span;
        self
    }

    /// Shares the lock with other readers, or takes it exclusively (the default).
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Enters in strict order of arrival across processes, at a round trip per hand-over.
    pub fn fair(mut self) -> Self {
        self.fair = true;
        self
    }

    /// Makes the lock a semaphore with at most this many holders.
    pub fn permits(mut self, permits: u32) -> Self {
        self.permits = Some(permits);
        self
    }

    /// Splits the name into `name#0` to `name#<stripes - 1>`, and locks the one that
    /// [`stripe_by`](Self::stripe_by) picks, or else all of them.
    pub fn stripes(mut self, stripes: u32) -> Self {
        self.stripes = Some(stripes);
        self
    }

    /// Picks the stripe: XXH64 of the value's text with seed 0, modulo the number of stripes.
    pub fn stripe_by(mut self, value: impl Display) -> Self {
        self.stripe_hash = Some(xxh64(value.to_string().as_bytes(), 0));
        self
    }

    /// After `Busy` or `Unavailable`, tries this many more times, with the full `wait` each time.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = Some(retries);
        self
    }

    /// The pause before a retry doubles from the start of the range to its end, with jitter.
    /// 100 ms to 3 s by default.
    pub fn backoff(mut self, range: Range<Duration>) -> Self {
        self.backoff = Some(Box::new(range));
        self
    }

    /// Fails at once with [`LockError::Overloaded`] if this many callers in this process already
    /// wait for the name. The default is the client's.
    pub fn max_waiters(mut self, limit: usize) -> Self {
        self.max_waiters = Some(limit);
        self
    }

    /// What [`run`](Self::run) does with its body if the lock is lost.
    pub fn on_lost(mut self, on_lost: OnLost) -> Self {
        self.on_lost = on_lost;
        self
    }

    pub(crate) fn first_name(&self) -> &str {
        self.names.first().map_or("", |name| name)
    }

    pub(crate) fn access(&self) -> Access {
        match (self.permits, self.mode) {
            (Some(permits), _) => Access::Permit(permits),
            (None, Some(Mode::Read)) => Access::Read,
            (None, _) => Access::Exclusive,
        }
    }

    pub(crate) fn stripe(&self) -> Option<u32> {
        u32::try_from(self.stripe_hash?.checked_rem(self.stripes?.into())?).ok()
    }

    /// Checks the request, and replaces a striped name by its stripes.
    pub(crate) fn prepare(&mut self) -> Result<(), LockError> {
        if let Some(reason) = self.fault() {
            return Err(LockError::invalid(self.first_name(), reason));
        }
        self.names.iter().try_for_each(|name| check_name(name))?;
        if self.in_unmanaged_transaction {
            return Err(LockError::misuse(self.first_name(), UNMANAGED));
        }
        if let Some(stripes) = self.stripes {
            let chosen = self
                .stripe()
                .map_or(0..stripes, |stripe| stripe..stripe + 1);
            self.names = distinct(chosen.map(|stripe| format!("{}#{stripe}", self.first_name())));
            self.names.iter().try_for_each(|name| check_name(name))?;
        }
        Ok(())
    }

    fn fault(&self) -> Option<&'static str> {
        let (permits, stripes) = (self.permits.is_some(), self.stripes.is_some());
        let rules = [
            (self.names.is_empty(), "no names were given"),
            (
                self.names.len() > MAX_NAMES,
                "one call can lock at most 10,000 names",
            ),
            (
                self.lease.is_some_and(|lease| !LEASES.contains(&lease)),
                "a lease must be between 100 ms and 30 days",
            ),
            (
                self.hold_at_least > MAX_SPAN,
                "hold_at_least can be at most 30 days",
            ),
            (self.permits == Some(0), "permits must be at least 1"),
            (
                permits && self.mode.is_some(),
                "permits and mode cannot be combined",
            ),
            (permits && stripes, "permits and stripes cannot be combined"),
            (
                self.stripes
                    .is_some_and(|n| n == 0 || n as usize > MAX_NAMES),
                "stripes must be between 1 and 10,000",
            ),
            (
                stripes && self.names.len() > 1,
                "stripes cannot be combined with several names",
            ),
            (
                !stripes && self.stripe_hash.is_some(),
                "stripe_by needs stripes",
            ),
            (
                self.retries.is_none() && self.backoff.is_some(),
                "backoff needs retries",
            ),
            (
                self.retries.is_some() && self.wait == Some(Duration::MAX),
                "retries cannot be combined with waiting forever",
            ),
            (
                self.backoff
                    .as_ref()
                    .is_some_and(|range| range.start > range.end),
                "backoff must start no later than it ends",
            ),
            (
                self.max_waiters == Some(0),
                "max_waiters must be at least 1",
            ),
        ];
        rules
            .into_iter()
            .find_map(|(broken, reason)| broken.then_some(reason))
    }
}

/// Sorts out duplicates as it goes, and stops reading once the limit is surely passed.
fn distinct(names: impl IntoIterator<Item = String>) -> Names {
    let mut names = names.into_iter().fuse();
    let mut sorted = Names::new();
    loop {
        let before = sorted.len();
        for name in names.by_ref().take(MAX_NAMES + 1) {
            sorted.push(name.into());
        }
        let exhausted = sorted.len() - before <= MAX_NAMES;
        sorted.sort_unstable();
        sorted.dedup();
        if exhausted || sorted.len() > MAX_NAMES {
            return sorted;
        }
    }
}
