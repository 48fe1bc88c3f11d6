//! The Redis store. The rules are in `lua/`; the rest gets batches there and answers back.
//!
//! ```text
//! request -> routes -> node (one per primary) -> lane (one per runtime) -> flight -> receipt
//!              ^-- monitor, which asks the sentinels or the cluster
//! ```
//!
//! The `redis` crate's cluster and sentinel clients are not used: the first resends scripts that
//! may have run, and the second does not follow a failover.

mod cluster;
mod dial;
mod failure;
mod flight;
mod keys;
mod lane;
#[cfg(test)]
mod model;
mod monitor;
mod node;
mod probe;
mod receipt;
mod redisson;
mod replicas;
mod routes;
mod script;
mod sentinel;
mod subscriber;
mod survey;
#[cfg(feature = "tls")]
mod tls;
mod url;
mod wire;

use std::sync::{Arc, OnceLock};

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::{self, BoxStream};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use self::dial::{Address, Dialer, Tls};
use self::keys::Keyspace;
use self::lane::Parcel;
use self::monitor::Monitor;
use self::node::Node;
use self::probe::Probe;
use self::routes::{Routes, Shard, no_primary};
use super::report::{ServerReport, Topology};
use super::{Event, Failure, Fault, Listener, Name, Requests, Route, Store};
use crate::error::LockError;
use crate::settings::{Settings, TlsSettings};

pub(super) struct RedisStore {
    entrance: Entrance,
    /// The node of a server that never fails over, which spares a look at the routes.
    only: OnceLock<Arc<Node>>,
    shared: Arc<Shared>,
}

/// The way in, from the URL and the settings.
struct Entrance {
    addresses: Vec<Address>,
    /// For the servers that hold data.
    dialer: Dialer,
    /// If the addresses are sentinels: the service, and how to dial them.
    sentinel: Option<(String, Dialer)>,
}

/// What every task of the store needs.
struct Shared {
    keys: Keyspace,
    redisson: redisson::Listeners,
    listener: Listener,
    keeper: Handle,
    routes: Routes,
    /// Unset for a single server.
    topology: OnceLock<Topology>,
    /// Makes the monitor look now.
    trouble: Notify,
}

impl Shared {
    fn topology(&self) -> Topology {
        self.topology.get().copied().unwrap_or(Topology::Single)
    }

    fn set_topology(&self, topology: Topology) {
        let _ = self.topology.set(topology);
    }

    fn enforces_slots(&self) -> bool {
        matches!(
            self.topology(),
            Topology::Cluster | Topology::SlottedEndpoint
        )
    }

    fn fails_over(&self) -> bool {
        matches!(self.topology(), Topology::Cluster | Topology::Sentinel)
    }

    /// Tells the monitor of a failure, and returns it as the engine should see it.
    fn failed(&self, mut failure: Failure) -> Failure {
        if failure.fault == Fault::ReadOnly && self.fails_over() {
            failure.fault = Fault::Transient;
        }
        if failure.fault == Fault::Transient {
            self.trouble.notify_one();
        }
        failure
    }
}

impl Entrance {
    fn new(url: &str, settings: &Settings) -> Result<Self, LockError> {
        let target = url::parse(url)?;
        let (user, password) = (&settings.sentinel_username, &settings.sentinel_password);
        let mismatch = if !target.tls && settings.tls != TlsSettings::default() {
            Some("there are TLS settings, but the URL is plain text; write rediss://")
        } else if user.is_some() && password.is_none() {
            Some("sentinel_username needs a sentinel_password")
        } else if password.is_some() && target.service.is_none() {
            Some("there is a sentinel_password, but the URL is not redis+sentinel://")
        } else {
            None
        };
        if let Some(reason) = mismatch {
            return Err(LockError::config(reason));
        }
        let dialer = Dialer {
            address: target.addresses[0].clone(),
            login: target.login,
            tls: target.tls.then(|| Tls::new(&settings.tls)).transpose()?,
            timeout: settings.response_timeout,
        };
        let mut login = url::anonymous();
        if let Some(user) = user {
            login = login.set_username(user);
        }
        if let Some(password) = password {
            login = login.set_password(password);
        }
        let for_sentinels = Dialer {
            login,
            ..dialer.clone()
        };
        Ok(Self {
            addresses: target.addresses,
            dialer,
            sentinel: target.service.map(|service| (service, for_sentinels)),
        })
    }
}

impl RedisStore {
    pub(super) fn new(
        url: &str,
        settings: &Settings,
        listener: Listener,
        keeper: &Handle,
    ) -> Result<Self, LockError> {
        let entrance = Entrance::new(url, settings)?;
        let shared = Arc::new(Shared {
            keys: Keyspace::new(settings)?,
            redisson: redisson::Listeners::default(),
            listener,
            keeper: keeper.clone(),
            routes: Routes::new(entrance.dialer.clone(), settings.min_replicas),
            topology: OnceLock::new(),
            trouble: Notify::new(),
        });
        if entrance.sentinel.is_some() {
            shared.set_topology(Topology::Sentinel);
        } else {
            let server = entrance.dialer.address.clone();
            shared.routes.install(vec![Shard::whole(server)]);
        }
        Ok(Self {
            entrance,
            only: OnceLock::new(),
            shared,
        })
    }

    /// The first in the URL.
    pub(super) fn address(&self) -> &Address {
        &self.entrance.dialer.address
    }

    /// Hands each request to its slot's node, and answers those that have none.
    fn route(&self, requests: Requests, route: Route) -> Vec<Event> {
        let shared = &self.shared;
        let (mut parcels, mut unrouted) = (Vec::<(Arc<Node>, Requests)>::new(), Vec::new());
        let mut scratch = String::new();
        for request in requests {
            let slot = shared.keys.slot(&request.name, &mut scratch);
            let Some(node) = shared.routes.node_for(slot) else {
                unrouted.push(Event::Answer(request, Err(no_primary())));
                continue;
            };
            match parcels.iter_mut().find(|(to, _)| Arc::ptr_eq(to, &node)) {
                Some((_, parcel)) => parcel.push(request),
                None => parcels.push((node, Requests::from_buf([request]))),
            }
        }
        for (node, requests) in parcels {
            node.submit(shared, Parcel::Requests(requests), route);
        }
        unrouted
    }

    fn probes(&self) -> impl Iterator<Item = Probe> + use<> {
        let primaries = self.shared.routes.primaries().into_iter();
        primaries.map(|server| Probe::new(server.dialer.clone()))
    }
}

impl Store for RedisStore {
    fn connect(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let monitor = Monitor::start(self.shared.clone(), &self.entrance).await?;
            if !self.shared.fails_over()
                && let Some(node) = self.shared.routes.node_for(0)
            {
                self.only.get_or_init(|| node);
            }
            // The first renewal of a short lease has no time for a handshake.
            for node in self.shared.routes.nodes() {
                node.submit(&self.shared, Parcel::Open, Route::Keeper);
            }
            subscriber::start(self.shared.clone()).await;
            tokio::spawn(monitor.run());
            Ok(())
        })
    }

    fn submit(&self, requests: Requests, route: Route) -> Vec<Event> {
        let Some(node) = self.only.get() else {
            return self.route(requests, route);
        };
        node.submit(&self.shared, Parcel::Requests(requests), route);
        Vec::new()
    }

    fn scan(&self, prefix: &str) -> BoxStream<'static, Result<Vec<Name>, Failure>> {
        let key_prefix = &self.shared.keys.prefix;
        let scans = (self.probes()).map(|probe| survey::scan(probe, key_prefix, prefix));
        stream::iter(Vec::from_iter(scans)).flatten().boxed()
    }

    fn report(&self) -> BoxFuture<'static, Vec<Result<ServerReport, Failure>>> {
        let reports = (self.probes()).map(|probe| survey::report(probe, self.shared.clone()));
        Box::pin(join_all(reports))
    }

    fn close(&self) {
        self.shared.routes.close();
    }
}

/// Lanes and routes keep each other alive.
impl Drop for RedisStore {
    fn drop(&mut self) {
        self.close();
    }
}
