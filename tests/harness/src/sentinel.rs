//! A primary and two replicas, watched by three sentinels.

use std::collections::HashMap;

use crate::server::{credentials, quoted};
use crate::{RedisServer, ServerBuilder, eventually_blocking};

const REPLICAS: usize = 2;
const SENTINELS: usize = 3;
const DOWN_AFTER_MS: u32 = 2_000;
const FAILOVER_TIMEOUT_MS: u32 = 3_000;

/// Three data nodes, numbered 0 to 2, and three sentinels. Node 0 is the first primary.
#[derive(Debug)]
pub struct Sentinel {
    nodes: Vec<RedisServer>,
    sentinels: Vec<RedisServer>,
}

impl Sentinel {
    /// The name under which the sentinels know the primary.
    pub const SERVICE: &str = "locks";

    /// Starts the six processes and waits until they are ready for a failover.
    pub fn start() -> Self {
        Self::start_with(RedisServer::builder(), RedisServer::builder())
    }

    /// Starts with separate settings, such as passwords, for data nodes and sentinels.
    pub fn start_with(node: ServerBuilder, sentinel: ServerBuilder) -> Self {
        let mut nodes = vec![node.clone().start()];
        let (port, service) = (nodes[0].public_address().port(), Self::SERVICE);
        let replica = node.config(format!("replicaof 127.0.0.1 {port}"));
        nodes.extend((0..REPLICAS).map(|_| replica.clone().start()));
        // A sentinel asks for the list of replicas when it starts, and then only every ten seconds.
        eventually_blocking("the replicas are in step", || {
            nodes.iter().all(|node| node.replicates_with(REPLICAS))
        });

        let mut sentinel = sentinel
            .sentinel()
            .default_config(format!("sentinel monitor {service} 127.0.0.1 {port} 2"))
            .default_config(format!(
                "sentinel down-after-milliseconds {service} {DOWN_AFTER_MS}"
            ))
            .default_config(format!(
                "sentinel failover-timeout {service} {FAILOVER_TIMEOUT_MS}"
            ));
        if let Some(password) = nodes[0].password() {
            sentinel = sentinel
                .default_config(format!("sentinel auth-pass {service} {}", quoted(password)));
        }
        let sentinels = (0..SENTINELS).map(|_| sentinel.clone().start()).collect();
        let deployment = Self { nodes, sentinels };
        eventually_blocking("the sentinels know each other and the replicas", || {
            deployment.sentinels.iter().all(|sentinel| {
                healthy(sentinel, "SENTINELS") == SENTINELS - 1
                    && healthy(sentinel, "REPLICAS") == REPLICAS
            })
        });
        deployment
    }

    /// A `redis+sentinel://` URL, with the data nodes' password if they have one, but not the sentinels'.
    pub fn url(&self) -> String {
        let addresses: Vec<_> = self
            .sentinels
            .iter()
            .map(|sentinel| sentinel.public_address().to_string())
            .collect();
        format!(
            "{}+sentinel://{}{}/{}",
            self.nodes[0].scheme(),
            credentials(self.nodes[0].password()),
            addresses.join(","),
            Self::SERVICE
        )
    }

    /// The three data nodes.
    pub fn nodes(&self) -> &[RedisServer] {
        &self.nodes
    }

    /// One data node, to kill or restart.
    pub fn node_mut(&mut self, index: usize) -> &mut RedisServer {
        &mut self.nodes[index]
    }

    /// The three sentinels.
    pub fn sentinels(&self) -> &[RedisServer] {
        &self.sentinels
    }

    /// One sentinel, to kill or restart.
    pub fn sentinel_mut(&mut self, index: usize) -> &mut RedisServer {
        &mut self.sentinels[index]
    }

    /// The number of the primary, once all running sentinels agree on it. It may be killed or frozen itself.
    pub fn primary_index(&self) -> usize {
        let mut agreed = None;
        eventually_blocking("the sentinels agree on the primary", || {
            let mut ports = self.running_sentinels().map(named_port);
            agreed = ports.next();
            ports.all(|port| Some(port) == agreed)
        });
        self.nodes
            .iter()
            .position(|node| Some(node.public_address().port()) == agreed)
            .expect("no sentinel runs")
    }

    /// The primary.
    pub fn primary(&self) -> &RedisServer {
        &self.nodes[self.primary_index()]
    }

    /// Kills the primary, and returns its number.
    pub fn kill_primary(&mut self) -> usize {
        let index = self.primary_index();
        self.nodes[index].kill();
        index
    }

    /// Promotes a replica while the old primary keeps running, and returns the new primary's number.
    ///
    /// The old primary takes writes for several more seconds, until a sentinel makes it a replica.
    pub fn failover(&self) -> usize {
        let old = self.primary_index();
        let sentinel = self.running_sentinels().next().expect("no sentinel runs");
        let old_port = self.nodes[old].public_address().port();
        eventually_blocking("a sentinel promotes a replica", || {
            let state = Self::state_on(sentinel);
            // It refuses while it has no good replica, and gives up on a promotion that is slow.
            if state["port"] == old_port.to_string()
                && !state["flags"].contains("failover_in_progress")
            {
                let _ = sentinel.try_query::<()>(&["SENTINEL", "FAILOVER", Self::SERVICE]);
                return false;
            }
            named_port(sentinel) != old_port
        });
        self.wait_for_failover(old)
    }

    /// Waits until a node other than `old` is the primary, and returns its number.
    pub fn wait_for_failover(&self, old: usize) -> usize {
        eventually_blocking("a replica takes over", || self.primary_index() != old);
        self.primary_index()
    }

    /// What one sentinel knows of the primary. Until a failover has ended, that is the old one.
    pub fn state_on(sentinel: &RedisServer) -> HashMap<String, String> {
        sentinel.query(&["SENTINEL", "MASTER", Self::SERVICE])
    }

    fn running_sentinels(&self) -> impl Iterator<Item = &RedisServer> {
        self.sentinels
            .iter()
            .filter(|sentinel| sentinel.is_running())
    }
}

/// The port that a sentinel gives its clients, which changes as soon as a replica is promoted.
fn named_port(sentinel: &RedisServer) -> u16 {
    let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Sentinel::SERVICE];
    sentinel.query::<(String, u16)>(&question).1
}

/// How many of its peers (`SENTINELS`) or replicas (`REPLICAS`) a sentinel is in touch with.
fn healthy(sentinel: &RedisServer, kind: &str) -> usize {
    let instances: Vec<HashMap<String, String>> =
        sentinel.query(&["SENTINEL", kind, Sentinel::SERVICE]);
    // Any trouble is a further flag after the role.
    instances
        .iter()
        .filter(|instance| !instance["flags"].contains(',') && !instance["runid"].is_empty())
        .count()
}
