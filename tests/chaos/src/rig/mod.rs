//! The servers of one topology, and the faults that can strike them.

mod cluster;
mod replicated;
mod sentinel;
mod standalone;

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use lock_harness::RedisServer;

use crate::time::{Patience, Time, millis};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Topology {
    Single,
    Sentinel,
    Cluster,
    Redlock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    KillClient,
    FreezeClient,
    CutDatabase,
    FlushScripts,
    CutConnections,
    /// One client's requests, replies or both arrive late.
    DelayConnections,
    /// Nothing passes for one client, and then everything does.
    SilenceConnections,
    /// One client's open connections go dead without closing.
    ForgetConnections,
    DelayNotices,
    FreezeServer,
    /// A primary leaves scripts unanswered for a while.
    StallPrimary,
    RestartWithData,
    /// On Redlock it can be a majority of the servers.
    RestartEmpty,
    /// A server of a quorum stays down for longer than a lease, as Redlock asks.
    RestartEmptyLater,
    RestartReplica,
    RestartSentinel,
    /// A primary is killed once its replicas have all its data.
    RetirePrimary,
    KillPrimary,
    FreezePrimary,
    /// `SENTINEL FAILOVER`, which leaves the old primary taking writes.
    ForceFailover,
    /// `CLUSTER FAILOVER`, which lets the replica catch up first.
    SwitchPrimary,
    MoveSlot,
}

/// What a fault has done to the data.
#[derive(Clone, Copy, Default)]
pub enum Damage {
    #[default]
    None,
    /// One replica has been promoted, and it had all the data.
    SafeFailover,
    /// One replica has been promoted, and it may have lacked some.
    Failover,
    /// Servers lost all their data, the last of them before this.
    Wiped(Time),
}

/// One fault, with the choices that the seed made for it.
#[derive(Clone, Copy)]
pub struct Blow {
    pub fault: Fault,
    pub worker: usize,
    /// From a moment to well over a lease.
    pub length: Duration,
    /// For any further choices.
    pub seed: u64,
}

pub trait Rig {
    /// The faults that [`strike`](Self::strike) knows.
    fn faults(&self) -> Vec<Fault>;

    fn urls(&self, worker: usize) -> Vec<String>;

    /// The servers that hold data.
    fn servers(&self) -> &[RedisServer];

    /// Returns once the store can serve again.
    fn strike(&mut self, blow: Blow) -> Damage;

    /// Brings back what the last fault left down, and waits until no stale primary is left.
    fn mend(&mut self) {}

    /// How many times a replica has become a primary. A slow machine causes some by itself.
    fn promotions(&self) -> usize {
        let signs = ["MODE enabled (user request", "Failover election won"];
        let count = |log: String| signs.map(|sign| log.matches(sign).count());
        (self.servers().iter().map(RedisServer::log).flat_map(count)).sum()
    }
}

impl Topology {
    pub fn start(self, workers: usize) -> Box<dyn Rig> {
        match self {
            Self::Single => Box::new(standalone::Standalone::start(1, workers)),
            Self::Redlock => Box::new(standalone::Standalone::start(3, workers)),
            Self::Sentinel => Box::new(sentinel::SentinelRig::start()),
            Self::Cluster => Box::new(cluster::ClusterRig::start()),
        }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Blow {
    fn rng(&self) -> Rng {
        Rng::with_seed(self.seed)
    }

    fn last(&self) {
        std::thread::sleep(self.length);
    }

    /// Does something a few times, since one try may well fall between two requests.
    pub fn repeat(&self, mut action: impl FnMut()) {
        let mut rng = self.rng();
        for _ in 0..10 {
            std::thread::sleep(millis(rng.u64(..60)));
            action();
        }
    }
}

#[track_caller]
fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    let mut patience = Patience::new();
    while !check() {
        assert!(patience.pause(), "timed out waiting until {what}");
    }
}
