//! Every way in which a call can fail.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The underlying error of a [`LockError`].
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

pub(crate) const UNMANAGED: &str = "this call was handed a transaction that no enclosing locked \
    call began, so the lock would be released before the commit; begin the transaction with \
    `#[transactional_locked]` or `LockRequest::transaction`";

/// Why a lock was not taken, or not kept.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LockError {
    /// Someone else is known to hold the lock. An outage is never reported this way.
    #[error("lock {name:?} is busy (waited {waited:.0?})")]
    #[non_exhaustive]
    Busy {
        /// The lock's name.
        name: String,
        /// How long the last attempt waited.
        waited: Duration,
    },

    /// The store did not answer, so nothing is known about the lock.
    #[error("lock {name:?} is unavailable: {source}")]
    #[non_exhaustive]
    Unavailable {
        /// The lock's name; `*` when connecting.
        name: String,
        /// What went wrong.
        source: Cause,
    },

    /// The lock was held, and stopped being held before the work was done.
    #[error("lock {name:?} was lost: {reason}; the work {}", if *finished { "ran to its end" } else { "did not finish" })]
    #[non_exhaustive]
    Lost {
        /// The lock's name.
        name: String,
        /// How it was lost.
        reason: LossReason,
        /// Whether the body ran to its end, some of it without the lock.
        finished: bool,
    },

    /// Too many callers in this process already wait for the lock.
    #[error("lock {name:?} already has {limit} waiters in this process (max_waiters)")]
    #[non_exhaustive]
    Overloaded {
        /// The lock's name.
        name: String,
        /// The `max_waiters` that was reached.
        limit: usize,
    },

    /// A rate limit is used up for longer than the caller would wait.
    #[error("rate limit {name:?} is used up; retry in {retry_after:.0?}")]
    #[non_exhaustive]
    RateLimited {
        /// The limiter's name.
        name: String,
        /// When the next call can be admitted.
        retry_after: Duration,
    },

    /// The store refused the credentials, or the user lacks a right.
    #[error("lock {name:?}: access denied, check the credentials and ACL: {source}")]
    #[non_exhaustive]
    Denied {
        /// The lock's name; `*` when connecting.
        name: String,
        /// The store's refusal.
        source: Cause,
    },

    /// The URL leads to a read-only replica.
    #[error("lock {name:?}: the server is a read-only replica, connect to the primary: {source}")]
    #[non_exhaustive]
    ReadOnly {
        /// The lock's name; `*` when connecting.
        name: String,
        /// The store's refusal.
        source: Cause,
    },

    /// The lock's key holds other data, which was left untouched.
    #[error("the key of lock {name:?} holds {found}, not a lock; use another name or prefix")]
    #[non_exhaustive]
    NotALock {
        /// The lock's name.
        name: String,
        /// What is there.
        found: String,
    },

    /// The semaphore is in use with another number of permits.
    #[error("lock {name:?} is in use with {in_use} permits, but this call asks for {requested}")]
    #[non_exhaustive]
    PermitsMismatch {
        /// The lock's name.
        name: String,
        /// This call's `permits`.
        requested: u32,
        /// The `permits` of its present holders.
        in_use: u32,
    },

    /// A caller that shares the lock asked for more, which would wait for itself.
    #[error(
        "lock {name:?} is shared by an enclosing call and cannot be upgraded; \
         take it in write mode from the start"
    )]
    #[non_exhaustive]
    Upgrade {
        /// The lock's name.
        name: String,
    },

    /// The transaction could not be begun or joined. The body did not run.
    #[error("lock {name:?}: the transaction could not begin: {source}")]
    #[non_exhaustive]
    BeginFailed {
        /// The lock's name.
        name: String,
        /// The driver's error.
        source: Cause,
    },

    /// The body returned `Ok`, but its work was rolled back.
    #[error("lock {name:?}: the transaction was not committed: {source}")]
    #[non_exhaustive]
    CommitFailed {
        /// The lock's name.
        name: String,
        /// The database's refusal, or why `COMMIT` was not sent.
        source: Cause,
    },

    /// `COMMIT` was sent, and no answer says what became of it. Look before repeating the work.
    #[error("lock {name:?}: the transaction may or may not have been committed: {source}")]
    #[non_exhaustive]
    CommitUnknown {
        /// The lock's name.
        name: String,
        /// The driver's error.
        source: Cause,
    },

    /// A name or an option is out of range, or options contradict each other.
    #[error("invalid request for lock {name:?}: {reason}")]
    #[non_exhaustive]
    InvalidRequest {
        /// The lock's name, cut short if it is too long.
        name: String,
        /// What is wrong.
        reason: String,
    },

    /// The call is not allowed where it was made.
    #[error("misuse of lock {name:?}: {reason}")]
    #[non_exhaustive]
    Misuse {
        /// The lock's name.
        name: String,
        /// What is wrong, and the fix.
        reason: String,
    },

    /// The client's settings were refused.
    #[error("invalid lock client configuration: {reason}")]
    #[non_exhaustive]
    Config {
        /// What is wrong.
        reason: String,
    },

    /// No client was installed or given.
    #[error("no client for lock {name:?}: call lock_core::install(client) first")]
    #[non_exhaustive]
    NoClient {
        /// The lock's name.
        name: String,
    },

    /// The client is shut down.
    #[error("lock {name:?}: the client is shut down")]
    #[non_exhaustive]
    Shutdown {
        /// The lock's name.
        name: String,
    },
}

impl LockError {
    /// Whether someone else is known to hold the lock.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Busy { .. })
    }

    pub(crate) fn config(reason: impl fmt::Display) -> Self {
        Self::Config {
            reason: reason.to_string(),
        }
    }

    pub(crate) fn invalid(name: &str, reason: impl fmt::Display) -> Self {
        Self::InvalidRequest {
            name: name.chars().take(100).collect(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn misuse(name: &str, reason: impl fmt::Display) -> Self {
        Self::Misuse {
            name: name.into(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn shutdown(name: &str) -> Self {
        Self::Shutdown { name: name.into() }
    }
}

/// How a hold came to be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LossReason {
    /// Its fixed lease ran out.
    LeaseEnded,
    /// No renewal was confirmed in time: the store was out of reach, or this process was paused.
    NotRenewed,
    /// Someone called `force_unlock`.
    Forced,
    /// The store no longer has it: deleted, evicted, or dropped in a restart or failover.
    Vanished,
    /// The client was shut down.
    Shutdown,
}

impl fmt::Display for LossReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LeaseEnded => "its fixed lease ended",
            Self::NotRenewed => "it could not be renewed in time",
            Self::Forced => "it was unlocked by force",
            Self::Vanished => "its key was deleted, evicted or replaced",
            Self::Shutdown => "the client was shut down",
        })
    }
}
