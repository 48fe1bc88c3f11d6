//! The Redis deployment that a workload runs on, and what its counters say.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use lock_harness::{Authority, Cluster, DatabaseServer, RedisServer, Sentinel};

use crate::contender::Contender;
use crate::delay::{self, DelayProxy};
use crate::metric::number;
use crate::protocol::{Kind, Store, Topology};
use crate::workload::{Minority, Workload};

/// Commands that no contender's script runs, so each call is a request. `SET` depends on the contender.
const REQUESTS: &[&str] = &[
    "eval",
    "evalsha",
    "script",
    "wait",
    "ping",
    "info",
    "role",
    "hello",
    "client",
    "subscribe",
    "unsubscribe",
    "ssubscribe",
    "sunsubscribe",
];

/// Of Redlock's five servers.
const MAJORITY: usize = 3;

/// One server throughout, and any other deployment while a workload needs it.
pub struct Servers {
    single: RedisServer,
    proxy: DelayProxy,
    deployment: (Topology, Deployment),
    /// Whether servers of the deployment have been killed or frozen.
    struck: bool,
    database: Option<DatabaseServer>,
}

enum Deployment {
    Single,
    Sentinel(Sentinel),
    Cluster(Cluster),
    Redlock(Vec<RedisServer>),
    Tls(RedisServer, Authority),
}

impl Deployment {
    fn start(topology: Topology) -> Self {
        match topology {
            Topology::Loopback | Topology::Network | Topology::Embedded => Self::Single,
            Topology::Sentinel => Self::Sentinel(Sentinel::start()),
            Topology::Cluster => Self::Cluster(Cluster::start()),
            Topology::Redlock => Self::Redlock([(); 5].map(|()| RedisServer::start()).into()),
            Topology::Tls => {
                let authority = Authority::create();
                Self::Tls(RedisServer::builder().tls(&authority).start(), authority)
            }
        }
    }
}

/// Running totals over a deployment's data nodes.
#[derive(Default)]
pub struct RedisUsage {
    pub requests: f64,
    pub cpu_seconds: f64,
}

impl Servers {
    pub fn start(round_trip: Duration) -> Result<Self> {
        let single = RedisServer::start();
        let proxy = DelayProxy::start(single.address(), round_trip)?;
        Ok(Self {
            single,
            proxy,
            deployment: (Topology::Loopback, Deployment::Single),
            struck: false,
            database: None,
        })
    }

    pub fn description(&self) -> Result<String> {
        let version = |name: &str| {
            Some(format!(
                "{name} {}",
                self.single
                    .info(&format!("{}_version", name.to_lowercase()))?
            ))
        };
        let micros = |time: Duration| number(time.as_secs_f64() * 1e6);
        Ok(format!(
            "{}. Measured round trip: {} µs on loopback, {} µs on the network.",
            version("Valkey")
                .or_else(|| version("Redis"))
                .unwrap_or_default(),
            micros(delay::ping(self.single.address())?),
            micros(self.proxy.round_trip),
        ))
    }

    /// Starts what `workload` needs, and stops the other deployments so that they take no CPU.
    pub fn switch_to(&mut self, workload: &Workload) -> Store {
        let topology = workload.topology;
        if std::mem::take(&mut self.struck) || self.deployment.0 != topology {
            self.deployment = (topology, Deployment::start(topology));
        }
        let database = (workload.load.kind == Kind::Transaction).then(|| {
            self.database
                .get_or_insert_with(DatabaseServer::postgres)
                .url()
        });
        let mut store = Store {
            topology,
            url: String::new(),
            addresses: Vec::new(),
            service: Sentinel::SERVICE.to_owned(),
            certificates: Default::default(),
            database: database.unwrap_or_default(),
        };
        let direct =
            |address: SocketAddr| (format!("redis://{address}"), vec![address.to_string()]);
        let all = |servers: &[RedisServer]| {
            servers
                .iter()
                .map(|server| server.public_address().to_string())
                .collect()
        };
        (store.url, store.addresses) = match &self.deployment.1 {
            Deployment::Single if topology == Topology::Embedded => {
                ("memory://".to_owned(), Vec::new())
            }
            Deployment::Single if topology == Topology::Network => direct(self.proxy.address),
            Deployment::Single => direct(self.single.address()),
            Deployment::Cluster(cluster) => direct(cluster.node(0).address()),
            Deployment::Sentinel(sentinel) => (sentinel.url(), all(sentinel.sentinels())),
            Deployment::Redlock(servers) if workload.minority == Minority::Unlisted => {
                (String::new(), all(&servers[..MAJORITY]))
            }
            Deployment::Redlock(servers) => (String::new(), all(servers)),
            Deployment::Tls(server, authority) => {
                store.certificates = authority.file("");
                (server.url(), all(std::slice::from_ref(server)))
            }
        };
        if topology != Topology::Sentinel {
            store.service.clear();
        }
        store
    }

    /// Does to Redlock's last two servers what `minority` says.
    pub fn strike(&mut self, minority: Minority) {
        let Deployment::Redlock(servers) = &mut self.deployment.1 else {
            return;
        };
        for server in &mut servers[MAJORITY..] {
            match minority {
                Minority::Up | Minority::Unlisted => return,
                Minority::Down => server.kill(),
                Minority::Silent => server.freeze(),
            }
            self.struck = true;
        }
    }

    /// Connects to the data nodes of the current deployment that answer.
    pub fn meter(&self, contender: Contender) -> Result<RedisMeter> {
        let nodes = match &self.deployment.1 {
            Deployment::Single => std::slice::from_ref(&self.single),
            Deployment::Sentinel(sentinel) => sentinel.nodes(),
            Deployment::Cluster(cluster) => cluster.nodes(),
            Deployment::Redlock(servers) if self.struck => &servers[..MAJORITY],
            Deployment::Redlock(servers) => servers,
            Deployment::Tls(server, _) => std::slice::from_ref(server),
        };
        let connections = nodes
            .iter()
            .map(RedisServer::connect)
            .collect::<Result<_, _>>()?;
        Ok(RedisMeter {
            connections,
            counts_set: contender.sends_set(),
            readings: 0.0,
        })
    }
}

pub struct RedisMeter {
    connections: Vec<redis::Connection>,
    counts_set: bool,
    /// The meter's own requests so far.
    readings: f64,
}

impl RedisMeter {
    pub fn read(&mut self) -> Result<RedisUsage> {
        let mut usage = RedisUsage::default();
        for connection in &mut self.connections {
            let info: String = redis::cmd("INFO").arg("all").query(connection)?;
            // A replica counts what its primary sends it.
            let primary = info.contains("role:master");
            for (field, value) in info.lines().filter_map(|line| line.split_once(':')) {
                if matches!(field, "used_cpu_sys" | "used_cpu_user") {
                    usage.cpu_seconds += value.parse::<f64>()?;
                } else if let Some(command) = field
                    .strip_prefix("cmdstat_")
                    .and_then(|name| name.split('|').next())
                    && primary
                    && (REQUESTS.contains(&command) || (self.counts_set && command == "set"))
                    && let Some(calls) = value.split(['=', ',']).nth(1)
                {
                    usage.requests += calls.parse::<f64>()?;
                }
            }
            if primary {
                usage.requests -= self.readings;
            }
        }
        self.readings += 1.0;
        Ok(usage)
    }
}
