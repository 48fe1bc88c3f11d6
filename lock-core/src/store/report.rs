//! What a server says about itself.

use std::time::Duration;

/// Facts about one server that holds locks. `None` means that the server would not say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerReport {
    /// Its host and port, or its socket's path.
    pub address: String,
    /// Such as `redis 7.0.15` or `valkey 9.1.0`.
    pub version: Option<String>,
    /// What it is part of.
    pub topology: Topology,
    /// The fastest of a few round trips.
    pub round_trip: Duration,
    /// Whether it is a replica, which cannot grant locks.
    pub is_replica: Option<bool>,
    /// Its `maxmemory-policy`.
    pub eviction_policy: Option<String>,
    /// Its `maxmemory` in bytes; 0 for no limit.
    pub max_memory: Option<u64>,
    /// Whether it logs every write to an append-only file.
    pub append_only: Option<bool>,
    /// Whether it saves snapshots by itself.
    pub snapshots: Option<bool>,
    /// How many of its replicas are online.
    pub replicas: Option<u32>,
    /// The commands that the library uses and this user may not run, on keys and channels under
    /// the prefix. Locks work without `SUBSCRIBE`, `PUBLISH`, `PING`, `INFO`, `WAIT` and `SCAN`.
    pub denied: Option<Vec<&'static str>>,
}

impl ServerReport {
    /// Whether the server drops locks when its memory is full.
    pub fn can_evict(&self) -> Option<bool> {
        Some(can_evict(self.eviction_policy.as_deref()?, self.max_memory))
    }
}

/// Every lock has an expiry, so the `volatile-*` policies take them too.
pub(crate) fn can_evict(policy: &str, max_memory: Option<u64>) -> bool {
    policy != "noeviction" && max_memory != Some(0)
}

/// The kind of deployment that a server is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Topology {
    /// One server, with or without replicas.
    Single,
    /// One endpoint that keeps each request to one cluster slot.
    SlottedEndpoint,
    /// A primary that sentinels watch.
    Sentinel,
    /// Redis Cluster.
    Cluster,
}
