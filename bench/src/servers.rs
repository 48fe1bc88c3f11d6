//! The Redis deployment that a workload runs on, and what its counters say.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use lock_harness::{Cluster, RedisServer, Sentinel};

use crate::contender::Contender;
use crate::delay::{self, DelayProxy};
use crate::metric::number;
use crate::protocol::{Store, Topology};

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

/// One server throughout, and a Sentinel deployment or a cluster while a workload needs it.
pub struct Servers {
    single: RedisServer,
    proxy: DelayProxy,
    sentinel: Option<Sentinel>,
    cluster: Option<Cluster>,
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
            sentinel: None,
            cluster: None,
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

    /// Starts what `topology` needs, and stops the other deployments so that they take no CPU.
    pub fn switch_to(&mut self, topology: Topology) -> Store {
        self.sentinel = self
            .sentinel
            .take()
            .filter(|_| topology == Topology::Sentinel);
        self.cluster = self
            .cluster
            .take()
            .filter(|_| topology == Topology::Cluster);
        let direct =
            |address: SocketAddr| (format!("redis://{address}"), vec![address.to_string()], "");
        let (url, addresses, service) = match topology {
            Topology::Loopback => direct(self.single.address()),
            Topology::Network => direct(self.proxy.address),
            Topology::Embedded => ("memory://".to_owned(), Vec::new(), ""),
            Topology::Cluster => direct(
                self.cluster
                    .get_or_insert_with(Cluster::start)
                    .node(0)
                    .address(),
            ),
            Topology::Sentinel => {
                let sentinel = self.sentinel.get_or_insert_with(Sentinel::start);
                let addresses = sentinel
                    .sentinels()
                    .iter()
                    .map(|server| server.address().to_string());
                (sentinel.url(), addresses.collect(), Sentinel::SERVICE)
            }
        };
        Store {
            topology,
            url,
            addresses,
            service: service.to_owned(),
        }
    }

    /// Connects to the data nodes of the current deployment.
    pub fn meter(&self, contender: Contender) -> Result<RedisMeter> {
        let nodes = match (&self.sentinel, &self.cluster) {
            (Some(sentinel), _) => sentinel.nodes(),
            (_, Some(cluster)) => cluster.nodes(),
            _ => std::slice::from_ref(&self.single),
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
