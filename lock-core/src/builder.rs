//! Configures and connects a client.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::client::LockClient;
use crate::error::LockError;
use crate::settings::Settings;
use crate::telemetry::LockEvent;

/// Made by [`LockClient::builder`], or from [`Settings`]. Values are checked by `connect`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClientBuilder {
    settings: Settings,
}

impl From<Settings> for ClientBuilder {
    fn from(settings: Settings) -> Self {
        Self { settings }
    }
}

impl ClientBuilder {
    /// Where the locks live:
    ///
    /// - `redis://[user:password@]host[:port][/db]`: one server, or any node of a cluster. Several
    ///   nodes of a cluster can be given, with commas between.
    /// - `redis+sentinel://[user:password@]host:port,host:port/service[/db]`: the primary that
    ///   these sentinels name.
    /// - `rediss://` and `rediss+sentinel://`: the same over TLS, with the feature `tls`.
    /// - `unix:///path[?db=0&user=name&pass=password]`.
    /// - `memory://`: an embedded store that is private to this client.
    ///
    /// `valkey` can stand for `redis` in each.
    pub fn url(mut self, url: impl AsRef<str>) -> Self {
        self.settings.url = url.as_ref().into();
        self
    }

    /// Uses Redlock, in place of [`url`](Self::url): a lock is held while a majority of these
    /// independent servers grant it.
    pub fn quorum(mut self, urls: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.settings.quorum = urls.into_iter().map(|url| url.as_ref().into()).collect();
        self
    }

    /// Put before every name to make its key. The default, `lock:`, keeps locks off the
    /// application's own keys.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.prefix = Some(prefix.into());
        self
    }

    /// Shares locks with Java services that use Redisson: calls in either language that use one
    /// name exclude each other and wake each other. The default prefix becomes empty, as Redisson
    /// has none. Every Rust process that uses those names needs this too.
    pub fn redisson_interop(mut self) -> Self {
        self.settings.redisson_interop = true;
        self
    }

    /// How long a crashed holder keeps a lock whose lease is automatic. 30 s by default.
    pub fn watchdog_timeout(mut self, timeout: Duration) -> Self {
        self.settings.watchdog_timeout = timeout;
        self
    }

    /// How long a call waits for a lock if it does not say. 3 s by default.
    pub fn default_wait(mut self, wait: Duration) -> Self {
        self.settings.default_wait = wait;
        self
    }

    /// How many callers in this process may wait for one name. 100,000 by default.
    pub fn max_waiters(mut self, limit: usize) -> Self {
        self.settings.max_waiters = limit;
        self
    }

    /// How long connecting, or one request, may take. A call's first attempt gets this long even
    /// if its `wait` is shorter. 1 s by default.
    pub fn response_timeout(mut self, timeout: Duration) -> Self {
        self.settings.response_timeout = timeout;
        self
    }

    /// How long [`LockClient::shutdown`] lets holders finish. 5 s by default.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.settings.shutdown_grace = grace;
        self
    }

    /// Reports a hold once when it has lasted this long, while it goes on. 30 s by default;
    /// `Duration::MAX` reports none.
    pub fn warn_after(mut self, span: Duration) -> Self {
        self.settings.warn_after = span;
        self
    }

    /// Adds a listener for every [`LockEvent`].
    ///
    /// Listeners run in turn on a thread of their own, so one that is slow or panics harms no
    /// lock. If they fall 8,192 events behind they miss some, and are told how many.
    pub fn on_event(mut self, listener: impl Fn(&LockEvent) + Send + Sync + 'static) -> Self {
        self.settings.listeners.push(Arc::new(listener));
        self
    }

    /// The fewest replicas that must acknowledge a grant or renewal before it counts. None by
    /// default, but every replica that is online must.
    pub fn min_replicas(mut self, count: u32) -> Self {
        self.settings.min_replicas = count;
        self
    }

    /// The user for the sentinels. The URL's is for the servers that hold data.
    pub fn sentinel_username(mut self, username: impl Into<String>) -> Self {
        self.settings.sentinel_username = Some(username.into());
        self
    }

    /// The password for the sentinels. The URL's is for the servers that hold data.
    pub fn sentinel_password(mut self, password: impl Into<String>) -> Self {
        self.settings.sentinel_password = Some(password.into());
        self
    }

    /// Trusts the authorities in this PEM file, in place of the system's.
    pub fn tls_ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.tls.ca_file = Some(path.into());
        self
    }

    /// Proves who this client is with a certificate chain and its private key, both PEM files.
    pub fn tls_client_cert(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.settings.tls.cert_file = Some(chain.into());
        self.settings.tls.key_file = Some(key.into());
        self
    }

    /// The name that every server's certificate must have, in place of the host that was dialled.
    /// For sentinels and clusters that announce IP addresses.
    pub fn tls_server_name(mut self, name: impl Into<String>) -> Self {
        self.settings.tls.server_name = Some(name.into());
        self
    }

    /// Checks the settings and the store, and starts the client's background thread.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future stops all that it started.
    pub async fn connect(self) -> Result<LockClient, LockError> {
        self.settings.validate()?;
        LockClient::start(self.settings).await
    }
}
