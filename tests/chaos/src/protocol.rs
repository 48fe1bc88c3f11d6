//! What the conductor and a worker say to each other, as lines of JSON.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::history::Call;
use crate::time::Time;

/// The clients' `watchdog_timeout`. No workload has a longer lease while faults are struck.
pub const WATCHDOG: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    /// One URL, or those of a quorum.
    pub urls: Vec<String>,
    pub database: String,
    /// The number of the topology's branch of the bank.
    pub branch: i64,
    pub seed: u64,
    /// Whether the callers' runtime has several threads.
    pub threaded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Start the callers.
    Work,
    /// Add callers whose lease outlasts the run, so that only a release can remove their keys.
    Part,
    /// Let every caller finish.
    Rest,
    /// Shut the client down and close the pool.
    Close,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The calls that have ended since the last report.
    pub calls: Vec<Call>,
    /// Every call that began before this has been reported.
    pub horizon: Time,
    /// The last order that was carried out.
    pub done: Option<Order>,
    /// Only while there are no callers.
    pub usage: Option<Usage>,
    /// The latest reason for an `Unavailable` or a failure to connect.
    pub trouble: Option<String>,
}

/// What a worker has beyond what it had before it connected.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Bytes allocated and not yet freed.
    pub heap: usize,
    pub tasks: usize,
    pub threads: usize,
    pub sockets: usize,
}
