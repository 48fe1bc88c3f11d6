//! What can be seen of a lock from outside.

use std::time::Duration;

/// How a lock is held. The two modes exclude each other on one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Shared with other readers.
    Read,
    /// Exclusive.
    Write,
}

/// A lock's state at one moment, from [`LockClient::inspect`](crate::LockClient::inspect).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockInfo {
    /// The lock's name, without the prefix.
    pub name: String,
    /// Who holds it. Readers of one process that entered together count as one holder.
    pub holders: Vec<Holder>,
    /// `None` for a free lock and for a semaphore.
    pub mode: Option<Mode>,
    /// The size of a semaphore that has holders.
    pub permits: Option<u32>,
    /// How many callers wait. The count from other processes can be a second old.
    pub waiters: u64,
}

impl LockInfo {
    /// Whether anyone holds the lock.
    pub fn is_locked(&self) -> bool {
        !self.holders.is_empty()
    }
}

/// One holder of a lock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The holder as the store knows it.
    pub owner: String,
    /// Its host name, if the owner shows one.
    pub host: Option<String>,
    /// Its process id, if the owner shows one.
    pub pid: Option<u32>,
    /// How long the hold lasts if it is never renewed.
    pub remaining: Duration,
}
