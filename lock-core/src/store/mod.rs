//! Where locks live, behind one narrow trait.

pub(crate) mod memory;
mod protocol;
mod quorum;
pub(crate) mod redis;
pub(crate) mod report;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
pub(crate) use protocol::*;
use tokio::runtime::Handle;

use self::report::ServerReport;
use crate::error::LockError;
use crate::settings::Settings;

/// No lock name starts with this, so a store can keep its own keys under the same prefix.
pub(crate) const RESERVED: &str = "~~";

/// Takes a store's answers and notices, on any thread.
pub(crate) type Listener = Arc<dyn Fn(Vec<Event>) + Send + Sync>;

/// Which runtime should carry a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// The one that is running now, if any: someone there awaits the answer.
    Here,
    /// The keeper's, which no caller can block or shut down.
    Keeper,
}

/// A store may lose, delay or reorder any request, answer or notice; the engine resends.
pub(crate) trait Store: Send + Sync {
    /// Checks that the store works and starts its background tasks. Runs on the keeper.
    fn connect(&self) -> BoxFuture<'_, Result<(), Failure>>;

    /// Never blocks. Returns the events that are known at once; the listener gets the rest.
    fn submit(&self, requests: Requests, route: Route) -> Vec<Event>;

    /// Pages of the names that start with `prefix` and may be held, in no order. A name can come
    /// twice, and its key can be foreign. Poll it on a Tokio runtime, such as the keeper's.
    fn scan(&self, prefix: &str) -> BoxStream<'static, Result<Vec<Name>, Failure>>;

    /// Asks each server that holds locks about itself. Poll it on a Tokio runtime.
    fn report(&self) -> BoxFuture<'static, Vec<Result<ServerReport, Failure>>>;

    /// Whether all clients share one queue for a name, which `fair` and `permits` need.
    fn has_queue(&self) -> bool {
        true
    }

    /// False while the store has clean-up of its own under way, which a shutdown waits for.
    fn is_idle(&self) -> bool {
        true
    }

    /// Ends whatever runs outside the keeper's runtime.
    fn close(&self) {}
}

pub(crate) fn open(
    settings: &Settings,
    listener: Listener,
    keeper: &Handle,
) -> Result<Box<dyn Store>, LockError> {
    let url = settings.url.trim();
    if !settings.quorum.is_empty() {
        if !url.is_empty() {
            return Err(LockError::config("give either a url or a quorum, not both"));
        }
        return Ok(Box::new(quorum::QuorumStore::new(
            settings, listener, keeper,
        )?));
    }
    if url.eq_ignore_ascii_case("memory://") {
        return Ok(Box::<memory::MemoryStore>::default());
    }
    Ok(Box::new(redis::RedisStore::new(
        url, settings, listener, keeper,
    )?))
}
