//! One server, and its lanes: one per runtime, so that a request reaches its socket with no
//! thread hop.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::AbortHandle;

use super::dial::Dialer;
use super::{Shared, lane};
use crate::store::{Request, Route};

pub(super) struct Node {
    pub(super) dialer: Dialer,
    shared: Arc<Shared>,
    /// `None` once closed.
    lanes: RwLock<Option<Vec<Lane>>>,
}

struct Lane {
    runtime: runtime::Id,
    inbox: UnboundedSender<Vec<Request>>,
    task: AbortHandle,
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Node {
    pub(super) fn new(dialer: Dialer, shared: Arc<Shared>) -> Self {
        Self {
            dialer,
            shared,
            lanes: RwLock::new(Some(Vec::new())),
        }
    }

    pub(super) fn submit(&self, requests: Vec<Request>, route: Route) {
        let unsent = match (route, Handle::try_current()) {
            (Route::Here, Ok(here)) => self.send_on(&here, requests),
            _ => Some(requests),
        };
        if let Some(requests) = unsent {
            self.send_on(&self.shared.keeper, requests);
        }
    }

    pub(super) fn close(&self) {
        self.lanes.write().take();
    }

    /// Returns the requests if that runtime can no longer carry them.
    fn send_on(&self, runtime: &Handle, requests: Vec<Request>) -> Option<Vec<Request>> {
        let id = runtime.id();
        let send = |lane: &Lane, requests| lane.inbox.send(requests).err().map(|unsent| unsent.0);
        if let Some(lane) = self
            .lanes
            .read()
            .as_ref()?
            .iter()
            .find(|lane| lane.runtime == id)
        {
            return send(lane, requests);
        }
        let mut lanes = self.lanes.write();
        let lanes = lanes.as_mut()?;
        if !lanes.iter().any(|lane| lane.runtime == id) {
            lanes.retain(|lane| !lane.inbox.is_closed());
            let (inbox, receiver) = unbounded_channel();
            let task = runtime.spawn(lane::run(
                self.dialer.clone(),
                self.shared.clone(),
                receiver,
            ));
            lanes.push(Lane {
                runtime: id,
                inbox,
                task: task.abort_handle(),
            });
        }
        send(lanes.iter().find(|lane| lane.runtime == id)?, requests)
    }
}
