//! What the engine and a store say to each other.
//!
//! An *owner* stands for one attempt to get one name, and for the grant that it leads to. It is
//! never used again, so no late request can touch a newer hold.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Moment;
use crate::error::{Cause, LockError};
use crate::info::{Holder, LockInfo, Mode};

pub(crate) type Name = Arc<str>;

/// Unique within one client.
pub(crate) type Owner = u64;

/// A queue entry that is not refreshed for this long is dead.
pub(crate) const ENTRY_LIFE: Duration = Duration::from_secs(3);

/// How long a sealed owner cannot be created by a late claim.
pub(crate) const SEAL_LIFE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Exclusive,
    Read,
    /// One of this many permits.
    Permit(u32),
}

impl Access {
    pub(crate) fn is_exclusive(self) -> bool {
        self == Self::Exclusive
    }

    /// Whether a name that has `holders` holders of this kind has room for `wanted`.
    pub(crate) fn admits(self, holders: usize, wanted: Self) -> bool {
        match self {
            Self::Exclusive => false,
            Self::Read => wanted == self,
            Self::Permit(permits) => wanted == self && holders < permits as usize,
        }
    }

    pub(crate) fn describe(held_as: Option<Self>, holders: Vec<Holder>, waiters: u64) -> LockInfo {
        let (mode, permits) = match held_as {
            None => (None, None),
            Some(Self::Exclusive) => (Some(Mode::Write), None),
            Some(Self::Read) => (Some(Mode::Read), None),
            Some(Self::Permit(permits)) => (None, Some(permits)),
        };
        LockInfo {
            name: String::new(),
            holders,
            mode,
            permits,
            waiters,
        }
    }
}

pub(crate) type Requests = smallvec::SmallVec<[Request; 1]>;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) name: Name,
    pub(crate) owner: Owner,
    /// Counts this owner's requests.
    pub(crate) attempt: u32,
    /// No later than the moment it leaves; whatever it proves counts from here.
    pub(crate) sent: Moment,
    pub(crate) op: Op,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    /// Takes the name, or joins its queue, or refreshes the owner's place or hold.
    Claim(Claim),
    /// Makes a hold last at least `ttl` from now. Never creates or shortens one.
    Extend {
        access: Access,
        ttl: Duration,
        downgrade: bool,
    },
    /// Ends a hold or a queue entry. With `keep`, the name stays taken for that long.
    Release {
        access: Access,
        keep: Duration,
        seal: bool,
    },
    /// Makes all later tokens larger than this one. `Done` only if the owner holds the name.
    Fence {
        token: u64,
    },
    Inspect,
    ForceUnlock,
    /// Books one of `count` calls in any window of `per`, if one comes up within `wait`.
    Throttle {
        count: u32,
        per: Duration,
        wait: Duration,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) access: Access,
    pub(crate) ttl: Duration,
    pub(crate) if_taken: IfTaken,
    /// Whether the owner may be new. Only until its first answer.
    pub(crate) create: bool,
    /// An earlier creating claim may still be on its way, and must find the owner sealed.
    pub(crate) seal: bool,
    /// How many callers this claim stands for.
    pub(crate) waiters: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfTaken {
    Leave,
    /// Join the queue, and be granted the name in turn.
    Queue,
    /// Join the queue, but in turn only leave it with a [`Notice::Freed`].
    Watch,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reply {
    /// The token is above that of every earlier exclusive hold.
    Granted {
        token: u64,
    },
    /// Worth asking again in `retry_in`, when the holder may have expired.
    Queued {
        retry_in: Option<Duration>,
    },
    Busy,
    /// Extended, released or forced.
    Done,
    /// Released, and a watcher was told.
    Woke,
    /// The store does not know this owner, or had nothing to force.
    Gone,
    Foreign(String),
    OtherPermits {
        requested: u32,
        in_use: u32,
    },
    /// Leaves out the asking client's own waiters.
    Info(Box<LockInfo>),
    Admitted {
        after: Duration,
    },
    Limited {
        retry_after: Duration,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Notice {
    /// The owner holds the name for `valid`, counted from when its claim `attempt` was sent.
    Granted {
        owner: Owner,
        attempt: u32,
        token: u64,
        valid: Duration,
    },
    Forced {
        owner: Owner,
    },
    /// The name may have come free, for this owner or for any.
    Freed {
        owner: Option<Owner>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Event {
    Answer(Request, Result<Reply, Failure>),
    Notice(Name, Notice),
    /// Notices may have been missed, or the data may have changed: check everything.
    Reconnected,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) fault: Fault,
    pub(crate) effect: Effect,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Worth another try.
    Transient,
    Denied,
    ReadOnly,
    /// The client's settings cannot work with this store.
    Config,
}

/// What a failed request may have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing, and it never will.
    None,
    /// It has run, in part or whole.
    Ran,
    /// It may have run, or may still.
    Unknown,
}

impl Failure {
    pub(crate) fn new(fault: Fault, effect: Effect, message: impl fmt::Display) -> Self {
        let cause = Box::<dyn std::error::Error + Send + Sync>::from(message.to_string());
        Self {
            fault,
            effect,
            cause: cause.into(),
        }
    }

    pub(crate) fn silence(waited: Duration) -> Self {
        let message = format_args!("the store did not answer within {waited:.0?}");
        Self::new(Fault::Transient, Effect::Unknown, message)
    }

    pub(crate) fn to_error(&self, name: &str) -> LockError {
        let (name, source) = (name.into(), self.cause.clone());
        match self.fault {
            Fault::Transient => LockError::Unavailable { name, source },
            Fault::Denied => LockError::Denied { name, source },
            Fault::Config => LockError::config(source),
            Fault::ReadOnly => LockError::ReadOnly { name, source },
        }
    }
}

impl Reply {
    /// The error for a reply other than those that the request hoped for.
    pub(crate) fn into_error(self, name: &str) -> LockError {
        match self {
            Self::Foreign(found) => LockError::NotALock {
                name: name.into(),
                found,
            },
            other => {
                let message = format_args!("unexpected reply from the store: {other:?}");
                Failure::new(Fault::Transient, Effect::Ran, message).to_error(name)
            }
        }
    }
}
