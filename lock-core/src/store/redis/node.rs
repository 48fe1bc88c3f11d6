//! One server, and its lanes: one per runtime, so that a request reaches its socket with no
//! thread hop.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::Shared;
use super::dial::Dialer;
use super::lane::{self, Parcel};
use super::replicas::Replicas;
use crate::store::Route;

/// What a node's lanes and the monitor both know of it.
pub(super) struct Server {
    pub(super) dialer: Dialer,
    pub(super) replicas: Replicas,
    in_use: watch::Receiver<()>,
}

impl Server {
    /// Returns once no request is routed to this server any more.
    pub(super) async fn retired(&self) {
        let _ = self.in_use.clone().changed().await;
    }
}

/// Once it is dropped, its lanes answer what they have and end.
pub(super) struct Node {
    pub(super) server: Arc<Server>,
    /// `None` once closed.
    lanes: RwLock<Option<Vec<Lane>>>,
    _in_use: watch::Sender<()>,
}

struct Lane {
    runtime: runtime::Id,
    inbox: UnboundedSender<Parcel>,
    task: AbortHandle,
}

impl Node {
    pub(super) fn new(dialer: Dialer, replicas: Replicas) -> Arc<Self> {
        let (_in_use, in_use) = watch::channel(());
        Arc::new(Self {
            server: Arc::new(Server {
                dialer,
                replicas,
                in_use,
            }),
            lanes: RwLock::new(Some(Vec::new())),
            _in_use,
        })
    }

    pub(super) fn submit(&self, shared: &Arc<Shared>, parcel: Parcel, route: Route) {
        let unsent = match (route, Handle::try_current()) {
            (Route::Here, Ok(here)) => self.send_on(&here, shared, parcel),
            _ => Some(parcel),
        };
        if let Some(parcel) = unsent {
            self.send_on(&shared.keeper, shared, parcel);
        }
    }

    pub(super) fn close(&self) {
        let lanes = self.lanes.write().take();
        lanes.iter().flatten().for_each(|lane| lane.task.abort());
    }

    /// Returns the parcel if that runtime can no longer carry it.
    fn send_on(&self, runtime: &Handle, shared: &Arc<Shared>, parcel: Parcel) -> Option<Parcel> {
        let id = runtime.id();
        let send = |lane: &Lane, parcel| lane.inbox.send(parcel).err().map(|unsent| unsent.0);
        if let Some(lane) = self
            .lanes
            .read()
            .as_ref()?
            .iter()
            .find(|lane| lane.runtime == id)
        {
            return send(lane, parcel);
        }
        let mut lanes = self.lanes.write();
        let lanes = lanes.as_mut()?;
        if !lanes.iter().any(|lane| lane.runtime == id) {
            lanes.retain(|lane| !lane.inbox.is_closed());
            let (inbox, receiver) = unbounded_channel();
            let task = runtime.spawn(lane::run(self.server.clone(), shared.clone(), receiver));
            lanes.push(Lane {
                runtime: id,
                inbox,
                task: task.abort_handle(),
            });
        }
        send(lanes.iter().find(|lane| lane.runtime == id)?, parcel)
    }
}
