//! The client, and how a call finds one.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;

use crate::builder::ClientBuilder;
use crate::engine::Keeper;
use crate::error::LockError;
use crate::info::LockInfo;
use crate::limits::check_name;
use crate::rate::RateLimiter;
use crate::request::LockRequest;
use crate::settings::Settings;
use crate::store::{Name, Op, Reply};

static INSTALLED: OnceCell<LockClient> = OnceCell::new();

thread_local! {
    static DEFAULTS: RefCell<Vec<LockClient>> = const { RefCell::new(Vec::new()) };
}

/// Makes `client` the one that the attributes use. Call it once, in `main`.
pub fn install(client: LockClient) -> Result<(), LockError> {
    INSTALLED.set(client).map_err(|_| {
        LockError::config("a client is already installed; in tests, use client.set_default()")
    })
}

/// This thread's default client, else the installed one.
pub(crate) fn current(name: &str) -> Result<LockClient, LockError> {
    let default = DEFAULTS
        .try_with(|defaults| defaults.borrow().last().cloned())
        .ok()
        .flatten();
    let client = default.or_else(|| INSTALLED.get().cloned());
    client.ok_or_else(|| LockError::NoClient { name: name.into() })
}

/// A connection to the store that holds the locks. Cheap to clone.
///
/// One client serves any number of threads and runtimes. A Tokio runtime that calls it needs its
/// I/O and time drivers, as `#[tokio::main]` has.
#[derive(Clone)]
pub struct LockClient {
    pub(crate) keeper: Arc<Keeper>,
}

impl LockClient {
    /// Connects with the default settings. See [`ClientBuilder::url`] for the forms of `url`.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, LockError> {
        Self::builder().url(url).connect().await
    }

    /// Starts from the default settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    pub(crate) async fn start(settings: Settings) -> Result<Self, LockError> {
        Ok(Self {
            keeper: Arc::new(Keeper::start(settings).await?),
        })
    }

    /// Describes a lock on one name.
    pub fn lock(&self, name: impl Display) -> LockRequest {
        self.lock_all([name])
    }

    /// Describes a lock on all of `names` or none. Their order and duplicates do not matter.
    pub fn lock_all(&self, names: impl IntoIterator<Item: Display>) -> LockRequest {
        LockRequest::new(
            Some(self.clone()),
            names.into_iter().map(|name| name.to_string()),
        )
    }

    /// Describes a limit of `count` calls in any window of `per`, across all processes.
    pub fn rate_limiter(&self, name: impl Display, count: u32, per: Duration) -> RateLimiter {
        RateLimiter::new(self.clone(), name.to_string().into(), count, per)
    }

    /// Who holds `name`, for how much longer, and how many wait.
    pub async fn inspect(&self, name: impl AsRef<str>) -> Result<LockInfo, LockError> {
        let name = Name::from(name.as_ref());
        self.read_info(&name, self.call(&name, Op::Inspect).await?)
    }

    pub(crate) fn read_info(&self, name: &Name, reply: Reply) -> Result<LockInfo, LockError> {
        let Reply::Info(mut info) = reply else {
            return Err(reply.into_error(name));
        };
        info.name = name.to_string();
        let local_waiters = self.keeper.engine.local_waiters(name);
        info.waiters = info.waiters.saturating_add(local_waiters as u64);
        Ok(*info)
    }

    /// Takes `name` from its holders, who get [`LockError::Lost`], and lets the next waiter in.
    /// Returns whether it was held. A key that is not a lock is left as it is.
    ///
    /// # Cancel safety
    ///
    /// Once polled, it may take effect even if it is dropped or fails.
    pub async fn force_unlock(&self, name: impl AsRef<str>) -> Result<bool, LockError> {
        let name = Name::from(name.as_ref());
        match self.call(&name, Op::ForceUnlock).await? {
            Reply::Done => {
                self.keeper.engine.recheck(&name);
                Ok(true)
            }
            Reply::Gone => Ok(false),
            other => Err(other.into_error(&name)),
        }
    }

    /// Stops this client and all its clones.
    ///
    /// Waiters and new calls get [`LockError::Shutdown`]. Holders have the `shutdown_grace` to
    /// finish; the rest are told that their locks are lost, and get one more second before those
    /// are released. It returns when the background thread has ended.
    ///
    /// # Cancel safety
    ///
    /// Once polled, the shutdown goes on even if the future is dropped.
    pub async fn shutdown(&self) {
        self.keeper.shutdown().await;
    }

    /// Makes this the client of the attributes on this thread, until the guard is dropped. This
    /// lets tests that run in parallel each have their own.
    pub fn set_default(&self) -> DefaultGuard {
        let _ = DEFAULTS.try_with(|defaults| defaults.borrow_mut().push(self.clone()));
        DefaultGuard {
            client: self.clone(),
            on_this_thread: PhantomData,
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keeper, &other.keeper)
    }

    pub(crate) async fn call(&self, name: &Name, op: Op) -> Result<Reply, LockError> {
        check_name(name)?;
        self.keeper.engine.call(name, op).await
    }
}

impl fmt::Debug for LockClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LockClient")
            .field(&self.keeper.settings)
            .finish()
    }
}

/// Undoes [`LockClient::set_default`] when dropped.
#[derive(Debug)]
#[must_use = "the client is this thread's default only until the guard is dropped"]
pub struct DefaultGuard {
    client: LockClient,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for DefaultGuard {
    fn drop(&mut self) {
        let _ = DEFAULTS.try_with(|defaults| {
            let mut defaults = defaults.borrow_mut();
            if let Some(index) = defaults.iter().rposition(|client| client.is(&self.client)) {
                defaults.remove(index);
            }
        });
    }
}
