//! What the runner and the workers of every language exchange.
//!
//! The runner sends three lines, and the worker answers each with `ok`, or with `error` and a cause:
//!
//! 1. A [`Job`] as JSON. The worker connects.
//! 2. `start`. Each task begins to lock, work and unlock, over and over.
//! 3. `stop`. Each task finishes its operation. The `ok` may be followed by the number of locks lost.
//!
//! Tasks append a [`Sample`] for each operation to the job's file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::contender::Contender;

/// A contender's tunable settings, by name.
pub type Settings = BTreeMap<String, String>;

/// One process's part in one run.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub contender: Contender,
    pub settings: Settings,
    pub store: Store,
    pub load: Load,
    /// A lock's name is this and a number: 0 if the load is shared, else the task's number.
    pub stem: String,
    /// The number of this process's first task.
    pub first_task: u32,
    pub samples: PathBuf,
}

/// Where the locks are kept: as a URL, and in parts for clients that take no such URL.
#[derive(Clone, Serialize, Deserialize)]
pub struct Store {
    pub topology: Topology,
    pub url: String,
    pub addresses: Vec<String>,
    pub service: String,
    /// Under TLS, the directory of `ca.crt`, `client.crt` and `client.key`.
    pub certificates: PathBuf,
    /// The PostgreSQL URL, if the load has transactions.
    pub database: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topology {
    Loopback,
    /// One server behind the delay proxy.
    Network,
    Embedded,
    Sentinel,
    Cluster,
    /// Five independent servers.
    Redlock,
    Tls,
}

/// What the tasks of one process do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Load {
    pub kind: Kind,
    /// A count whose meaning each [`Kind`] gives.
    pub size: u32,
    pub tasks: u32,
    /// Whether all tasks want one name, or each its own.
    pub shared: bool,
    /// How long the holder spins.
    pub work_us: u32,
    /// Whether the holder also lets other tasks run, so that all of them queue. Rust only.
    pub yields: bool,
    pub read_percent: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Exclusive,
    Fair,
    ReadWrite,
    /// `size` names at once.
    Keys,
    /// A semaphore with `size` permits.
    Permits,
    /// One of `size` stripes.
    Stripe,
    /// All of `size` stripes.
    AllStripes,
    /// A limit of `size` calls in 100 ms.
    RateLimit,
    /// A lock around a transaction that reads a row and writes it.
    Transaction,
    /// Holds `size` locks, and lists them.
    List,
    /// One lock, entered again `size` times.
    Reentry,
    /// Takes `size` locks at `start` and keeps them until `stop`.
    Hold,
}

/// One operation. Times are nanoseconds of [`now`].
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub asked: u64,
    pub entered: u64,
    pub left: u64,
    pub key: u32,
    pub reading: bool,
}

impl Sample {
    /// Four little-endian words: the three times, then the key shifted left with `reading` as its lowest bit.
    pub fn encode(self, buffer: &mut Vec<u8>) {
        let tag = u64::from(self.key) << 1 | u64::from(self.reading);
        let words = [self.asked, self.entered, self.left, tag];
        buffer.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
    }

    pub fn decode_all(bytes: &[u8]) -> Vec<Self> {
        let (records, _) = bytes.as_chunks::<8>().0.as_chunks::<4>();
        let decode = |record: &[[u8; 8]; 4]| {
            let [asked, entered, left, tag] = record.map(u64::from_le_bytes);
            Self {
                asked,
                entered,
                left,
                key: (tag >> 1) as u32,
                reading: tag & 1 == 1,
            }
        };
        records.iter().map(decode).collect()
    }
}

/// `CLOCK_MONOTONIC`, which all processes of a machine share, in nanoseconds.
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
