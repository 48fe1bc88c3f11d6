//! What happens to locks, as a listener sees it.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Cause, LockError, LossReason};

/// Something that happened to a lock, given to [`on_event`](crate::ClientBuilder::on_event).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LockEvent {
    /// The lock's name. For a call with several, the first in sorted order; for an event of the
    /// whole client, `*`.
    pub name: Arc<str>,
    /// The attribute's key as it was written, or the request's
    /// [`label`](crate::LockRequest::label), or `unlabeled`.
    pub template: &'static str,
    /// The annotated function, if the lock was taken by an attribute.
    pub function: Option<&'static str>,
    /// What happened.
    pub kind: EventKind,
}

/// Every call for a lock ends its wait with one of `Acquired`, `Busy`, `Shed`, `Failed` and
/// `Cancelled`, however often it retried. Every `Acquired` is followed by one `Released`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// The call entered, or re-entered.
    #[non_exhaustive]
    Acquired {
        /// From the call to its entry.
        waited: Duration,
        /// The fencing token; 0 for a read or semaphore hold.
        token: u64,
        /// Whether it got the lock from another caller in this process, with no round trip.
        handed_over: bool,
    },
    /// The call let go of the lock, lost or not.
    #[non_exhaustive]
    Released {
        /// From entry.
        held: Duration,
    },
    /// The call gave up, because someone else holds the lock.
    #[non_exhaustive]
    Busy {
        /// From the call to its refusal.
        waited: Duration,
    },
    /// The call was refused at once, because `max_waiters` callers already wait.
    Shed,
    /// The call failed for another reason, such as an outage.
    #[non_exhaustive]
    Failed {
        /// What the caller got.
        error: LockError,
    },
    /// The call was dropped while it waited.
    #[non_exhaustive]
    Cancelled {
        /// From the call to its drop.
        waited: Duration,
    },
    /// A hold ended before its release. Reported once for each name.
    #[non_exhaustive]
    Lost {
        /// How it was lost.
        reason: LossReason,
        /// From entry until the loss was known.
        held: Duration,
    },
    /// A hold has reached the client's `warn_after`, and goes on. Reported once for each name.
    #[non_exhaustive]
    HeldTooLong {
        /// From entry.
        held: Duration,
    },
    /// A renewal failed and is being retried. Reported once for each run of failures.
    #[non_exhaustive]
    RenewalFailed {
        /// The first failure.
        cause: Cause,
    },
    /// A release failed and is being retried in the background.
    #[non_exhaustive]
    ReleaseFailed {
        /// The first failure.
        cause: Cause,
    },
    /// A rate limiter refused a call.
    #[non_exhaustive]
    RateLimited {
        /// When the next call can be admitted.
        retry_after: Duration,
    },
    /// The client is in touch with the store again, and checks all its holds.
    Reconnected,
    /// The listeners fell behind, and missed events.
    #[non_exhaustive]
    Dropped {
        /// How many, since the last such event.
        count: u64,
    },
}

/// Where an attribute stands in the source.
#[derive(Debug)]
pub struct Site {
    /// The key as it was written.
    pub template: &'static str,
    /// The annotated function.
    pub function: &'static str,
}

/// Where in the program a lock is asked for. It is fixed text, so it makes a bounded label.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Attribute(&'static Site),
    Label(&'static str),
}

impl Default for Origin {
    fn default() -> Self {
        Self::Label("unlabeled")
    }
}

impl Origin {
    pub(super) fn template(self) -> &'static str {
        match self {
            Self::Attribute(site) => site.template,
            Self::Label(label) => label,
        }
    }

    pub(super) fn function(self) -> Option<&'static str> {
        match self {
            Self::Attribute(site) => Some(site.function),
            Self::Label(_) => None,
        }
    }
}

impl LockEvent {
    pub(crate) fn new(name: &Arc<str>, origin: Origin, kind: EventKind) -> Self {
        Self {
            name: name.clone(),
            template: origin.template(),
            function: origin.function(),
            kind,
        }
    }

    pub(crate) fn of_client(kind: EventKind) -> Self {
        Self::new(&"*".into(), Origin::default(), kind)
    }
}
