//! A client's settings, as plain data.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::error::LockError;
use crate::limits::{LEASES, MAX_SPAN};
use crate::telemetry::EventListener;

/// Everything about a client that can come from a configuration file.
///
/// It deserializes from a table of these fields, all optional, or from a URL alone. Durations are
/// text, such as `"3s"`. An unknown field is an error.
#[derive(Clone, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Where the locks live. See [`ClientBuilder::url`](crate::ClientBuilder::url).
    #[serde(deserialize_with = "secret")]
    pub url: String,
    /// Independent servers for Redlock, in place of `url`. See
    /// [`ClientBuilder::quorum`](crate::ClientBuilder::quorum).
    #[serde(deserialize_with = "secret")]
    pub quorum: Vec<String>,
    /// Put before every name to make its key. If unset it is `lock:`, or with `redisson_interop`
    /// empty.
    pub prefix: Option<String>,
    /// Shares locks with Java. See
    /// [`ClientBuilder::redisson_interop`](crate::ClientBuilder::redisson_interop).
    pub redisson_interop: bool,
    /// How long a crashed holder keeps a lock whose lease is automatic. 30 s by default.
    #[serde(deserialize_with = "duration")]
    pub watchdog_timeout: Duration,
    /// How long a call waits for a lock if it does not say. 3 s by default.
    #[serde(deserialize_with = "duration")]
    pub default_wait: Duration,
    /// How many callers in this process may wait for one name. 100,000 by default.
    pub max_waiters: usize,
    /// How long connecting, or one request, may take. 1 s by default.
    #[serde(deserialize_with = "duration")]
    pub response_timeout: Duration,
    /// How long `shutdown` lets holders finish before it signals them. 5 s by default.
    #[serde(deserialize_with = "duration")]
    pub shutdown_grace: Duration,
    /// How long a hold may last before it is reported as too long. 30 s by default.
    #[serde(deserialize_with = "duration")]
    pub warn_after: Duration,
    #[serde(skip)]
    pub(crate) listeners: Vec<EventListener>,
    /// The fewest replicas that must acknowledge a grant or renewal. None by default, but every
    /// replica that is online must.
    pub min_replicas: u32,
    /// The user for the sentinels. The URL's is for the servers that hold data.
    pub sentinel_username: Option<String>,
    /// The password for the sentinels.
    #[serde(deserialize_with = "secret")]
    pub sentinel_password: Option<String>,
    /// For `rediss://` URLs.
    pub tls: TlsSettings,
}

/// Whom a TLS connection trusts, and how it proves who it is. Files are PEM, read at connect.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TlsSettings {
    /// The authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// This client's certificate chain.
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`.
    pub key_file: Option<PathBuf>,
    /// The name that every server's certificate must have, in place of the host that was dialled.
    pub server_name: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            quorum: Vec::new(),
            prefix: None,
            redisson_interop: false,
            watchdog_timeout: Duration::from_secs(30),
            default_wait: Duration::from_secs(3),
            max_waiters: 100_000,
            response_timeout: Duration::from_secs(1),
            shutdown_grace: Duration::from_secs(5),
            warn_after: Duration::from_secs(30),
            listeners: Vec::new(),
            min_replicas: 0,
            sentinel_username: None,
            sentinel_password: None,
            tls: TlsSettings::default(),
        }
    }
}

impl Settings {
    pub(crate) fn key_prefix(&self) -> &str {
        let default = if self.redisson_interop { "" } else { "lock:" };
        self.prefix.as_deref().unwrap_or(default)
    }

    /// A Java reader's renewal sets the expiry of every hold on its name to Java's own timeout, so
    /// a longer lease cannot be relied on. The floor leaves a holder the second it needs to enter.
    pub(crate) fn longest_proof(&self) -> Duration {
        match self.redisson_interop {
            true => self.watchdog_timeout.max(Duration::from_secs(2)),
            false => Duration::MAX,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), LockError> {
        let reason = if !LEASES.contains(&self.watchdog_timeout) {
            "watchdog_timeout must be between 100 ms and 30 days"
        } else if self.response_timeout.is_zero() || self.response_timeout > MAX_SPAN {
            "response_timeout must be above zero and at most 30 days"
        } else if self.redisson_interop && !self.quorum.is_empty() {
            "redisson_interop cannot be combined with a quorum"
        } else if self.max_waiters == 0 {
            "max_waiters must be at least 1"
        } else {
            return Ok(());
        };
        Err(LockError::config(reason))
    }
}

/// Leaves out the URLs and passwords.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("prefix", &self.key_prefix())
            .field("redisson_interop", &self.redisson_interop)
            .field("watchdog_timeout", &self.watchdog_timeout)
            .field("default_wait", &self.default_wait)
            .field("max_waiters", &self.max_waiters)
            .field("response_timeout", &self.response_timeout)
            .field("shutdown_grace", &self.shutdown_grace)
            .field("warn_after", &self.warn_after)
            .field("min_replicas", &self.min_replicas)
            .field("tls", &self.tls)
            .finish_non_exhaustive()
    }
}

/// Leaves out `key_file`, where someone may have put the key itself.
impl fmt::Debug for TlsSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsSettings")
            .field("ca_file", &self.ca_file)
            .field("cert_file", &self.cert_file)
            .field("server_name", &self.server_name)
            .finish_non_exhaustive()
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TableOrUrl)
    }
}

struct TableOrUrl;

impl<'de> Visitor<'de> for TableOrUrl {
    type Value = Settings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of lock settings, or a URL")
    }

    fn visit_str<E: Error>(self, url: &str) -> Result<Settings, E> {
        Ok(Settings {
            url: url.into(),
            ..Settings::default()
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Settings, A::Error> {
        // The derived function, which `remote = "Self"` makes an inherent one.
        Settings::deserialize(MapAccessDeserializer::new(table))
    }
}

/// Serde's own message would quote the value.
fn secret<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<T, D::Error> {
    T::deserialize(value).map_err(|_| {
        Error::custom("url and sentinel_password take a string, and quorum a list of strings")
    })
}

fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    value.deserialize_str(DurationText)
}

struct DurationText;

impl Visitor<'_> for DurationText {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a duration with its unit, such as "3s""#)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Duration, E> {
        lock_macros::__duration_parser!();
        parse(text).map_err(E::custom)
    }
}
