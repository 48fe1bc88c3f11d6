//! What a worker records of each call.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub process: u32,
    pub workload: Workload,
    /// Read before the call.
    pub asked: Time,
    /// `None` if the body never found itself holding the lock.
    pub stay: Option<Stay>,
    /// The body saw `is_held()` return false.
    pub saw_loss: bool,
    pub outcome: Outcome,
    /// A broken promise that the caller could see by itself.
    pub complaint: Option<String>,
}

/// A span in which a hold was provably valid.
///
/// Each end was read inside the body, *before* an `is_held()` that returned true. Loss is
/// permanent, so the hold was valid in between, however long the process was paused and wherever.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stay {
    /// Each with its fencing token, or 0.
    pub names: Vec<(String, u64)>,
    pub terms: Terms,
    pub from: Time,
    pub until: Time,
}

/// What the attribute says.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub access: Access,
    pub lease: Option<Duration>,
    pub hold_at_least: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Access {
    #[default]
    Exclusive,
    Read,
    Permits(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Workload {
    Exclusive,
    /// Calls on one name in quick succession, most of which get it from a local holder.
    Crowd,
    /// Many callers on many names, whose requests go in batches.
    Spread,
    FixedLease,
    OverrunLease,
    Read,
    Write,
    Fair,
    Keys,
    Permits,
    Stripes,
    HoldAtLeast,
    Reentry,
    Retained,
    Long,
    LongPermits,
    NewNames,
    Transfer,
    Parting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcome {
    Ok,
    Busy,
    Unavailable,
    Lost,
    /// The body or the database failed.
    Failed,
    Panicked,
    Cancelled,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (process, workload, asked) = (self.process, self.workload, self.asked);
        write!(f, "process {process}, {workload:?}: asked {asked}")?;
        if let Some(stay) = &self.stay {
            let (access, names) = (stay.terms.access, &stay.names);
            write!(f, ", valid {} to {}", stay.from, stay.until)?;
            write!(f, ", {access:?} {names:?}")?;
        }
        let told = if self.saw_loss { ", saw its loss" } else { "" };
        write!(f, "{told}, ended {:?}", self.outcome)
    }
}
