//! A client's settings, as plain data.

use std::fmt;
use std::time::Duration;

use crate::error::LockError;
use crate::limits::{LEASES, MAX_SPAN};
use crate::telemetry::EventListener;

/// Everything about a client that can come from a configuration file.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Where the locks live. See [`ClientBuilder::url`](crate::ClientBuilder::url).
    pub url: String,
    /// Independent servers for Redlock, in place of `url`. See
    /// [`ClientBuilder::quorum`](crate::ClientBuilder::quorum).
    pub quorum: Vec<String>,
    /// Put before every name to make its key. `lock:` by default.
    pub prefix: String,
    /// How long a crashed holder keeps a lock whose lease is automatic. 30 s by default.
    pub watchdog_timeout: Duration,
    /// How long a call waits for a lock if it does not say. 3 s by default.
    pub default_wait: Duration,
    /// How many callers in this process may wait for one name. 100,000 by default.
    pub max_waiters: usize,
    /// How long connecting, or one request, may take. 1 s by default.
    pub response_timeout: Duration,
    /// How long `shutdown` lets holders finish before it signals them. 5 s by default.
    pub shutdown_grace: Duration,
    /// How long a hold may last before it is reported as too long. 30 s by default.
    pub warn_after: Duration,
    pub(crate) listeners: Vec<EventListener>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            quorum: Vec::new(),
            prefix: "lock:".into(),
            watchdog_timeout: Duration::from_secs(30),
            default_wait: Duration::from_secs(3),
            max_waiters: 100_000,
            response_timeout: Duration::from_secs(1),
            shutdown_grace: Duration::from_secs(5),
            warn_after: Duration::from_secs(30),
            listeners: Vec::new(),
        }
    }
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<(), LockError> {
        let reason = if !LEASES.contains(&self.watchdog_timeout) {
            "watchdog_timeout must be between 100 ms and 30 days"
        } else if self.response_timeout.is_zero() || self.response_timeout > MAX_SPAN {
            "response_timeout must be above zero and at most 30 days"
        } else if self.max_waiters == 0 {
            "max_waiters must be at least 1"
        } else {
            return Ok(());
        };
        Err(LockError::config(reason))
    }
}

/// Leaves out the URL, which can hold a password.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("prefix", &self.prefix)
            .field("watchdog_timeout", &self.watchdog_timeout)
            .field("default_wait", &self.default_wait)
            .field("max_waiters", &self.max_waiters)
            .field("response_timeout", &self.response_timeout)
            .field("shutdown_grace", &self.shutdown_grace)
            .field("warn_after", &self.warn_after)
            .finish_non_exhaustive()
    }
}
