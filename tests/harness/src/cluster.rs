//! A Redis Cluster of three primaries, each with one replica.

use crate::slot::SLOTS;
use crate::{RedisServer, ServerBuilder, eventually_blocking, slot_of};

const PRIMARIES: usize = 3;
const NODE_TIMEOUT_MS: u32 = 2_000;

/// Six `redis-server` processes in a cluster. Nodes are numbered 0 to 5; at the start node `n + 3` replicates node `n`.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<RedisServer>,
    ids: Vec<String>,
}

impl Cluster {
    /// Starts a cluster and waits until every node serves and every replica is in step.
    pub fn start() -> Self {
        Self::start_with(RedisServer::builder())
    }

    /// Starts a cluster whose nodes have these settings, such as a password.
    pub fn start_with(settings: ServerBuilder) -> Self {
        let settings = settings
            .default_config("cluster-enabled yes")
            .default_config(format!("cluster-node-timeout {NODE_TIMEOUT_MS}"))
            .default_config("cluster-replica-validity-factor 0")
            .default_config("cluster-allow-replica-migration no")
            // A replica that has never been sent anything is not listed to clients.
            .default_config("repl-ping-replica-period 1");
        let nodes: Vec<_> = (0..2 * PRIMARIES)
            .map(|_| settings.clone().start())
            .collect();
        let ids = nodes
            .iter()
            .map(|node| node.query(&["CLUSTER", "MYID"]))
            .collect();
        let cluster = Self { nodes, ids };
        cluster.share_out_slots();
        cluster.introduce_nodes();
        for (replica, primary_id) in cluster.nodes[PRIMARIES..].iter().zip(&cluster.ids) {
            replica.run(&["CLUSTER", "REPLICATE", primary_id]);
        }
        cluster.wait_until_healthy();
        cluster
    }

    fn share_out_slots(&self) {
        let slots: Vec<String> = (0..SLOTS).map(|slot| slot.to_string()).collect();
        for (node, share) in self
            .nodes
            .iter()
            .zip(slots.chunks(slots.len().div_ceil(PRIMARIES)))
        {
            let command: Vec<&str> = ["CLUSTER", "ADDSLOTS"]
                .into_iter()
                .chain(share.iter().map(String::as_str))
                .collect();
            node.run(&command);
        }
    }

    fn introduce_nodes(&self) {
        for (index, node) in self.nodes.iter().enumerate() {
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
        }
        for (index, node) in self.nodes.iter().enumerate() {
            for other in &self.nodes[index + 1..] {
                let port = other.public_address().port().to_string();
                node.run(&["CLUSTER", "MEET", "127.0.0.1", &port]);
            }
        }
        eventually_blocking("the nodes know each other", || {
            self.nodes
                .iter()
                .map(view)
                .all(|view| self.ids.iter().all(|id| view.contains(id)))
        });
    }

    /// Waits until all six nodes run, agree on their roles and replicate.
    pub fn wait_until_healthy(&self) {
        eventually_blocking("the cluster is healthy", || {
            self.nodes.iter().all(|node| {
                let view = view(node);
                serves(node)
                    && view.matches("slave").count() == PRIMARIES
                    && !view.contains("fail")
                    && node.replicates_with(1)
            })
        });
    }

    /// The URL of node 0.
    pub fn url(&self) -> String {
        self.nodes[0].url()
    }

    /// All six nodes.
    pub fn nodes(&self) -> &[RedisServer] {
        &self.nodes
    }

    /// One node.
    pub fn node(&self, index: usize) -> &RedisServer {
        &self.nodes[index]
    }

    /// One node, to kill or restart.
    pub fn node_mut(&mut self, index: usize) -> &mut RedisServer {
        &mut self.nodes[index]
    }

    /// The number of the node that serves `key`, once all running nodes agree on it. It may be killed or frozen itself.
    pub fn primary_index(&self, key: &str) -> usize {
        let mut agreed = None;
        eventually_blocking("the nodes agree on a slot's primary", || {
            let mut opinions = self
                .running()
                .map(|node| self.owner_according_to(node, slot_of(key)));
            agreed = opinions.next().flatten();
            agreed.is_some() && opinions.all(|opinion| opinion == agreed)
        });
        agreed.expect("they agree")
    }

    /// The node that serves `key`.
    pub fn primary_of(&self, key: &str) -> &RedisServer {
        self.node(self.primary_index(key))
    }

    /// Kills the node that serves `key`, and returns its number.
    pub fn kill_primary_of(&mut self, key: &str) -> usize {
        let index = self.primary_index(key);
        self.nodes[index].kill();
        index
    }

    /// Freezes the node that serves `key`, and returns its number.
    pub fn freeze_primary_of(&self, key: &str) -> usize {
        let index = self.primary_index(key);
        self.nodes[index].freeze();
        index
    }

    /// Waits until a running node has taken over `key` and the cluster serves again, and returns that node's number.
    pub fn wait_for_failover(&self, key: &str) -> usize {
        eventually_blocking("a replica takes over", || {
            self.primary_of(key).is_running() && self.running().all(serves)
        });
        self.primary_index(key)
    }

    /// The keys that match a glob on the running nodes, sorted.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<_> = self
            .primaries()
            .flat_map(|index| self.nodes[index].keys(pattern))
            .collect();
        keys.sort();
        keys
    }

    /// Marks the slot of `key` as moving to another primary. No key has moved yet.
    pub fn begin_migration(&self, key: &str) -> Migration<'_> {
        let source = self.primary_index(key);
        let target = self
            .primaries()
            .find(|&index| index != source)
            .expect("no other primary runs");
        let migration = Migration {
            cluster: self,
            key: key.to_owned(),
            slot: slot_of(key).to_string(),
            source,
            target,
        };
        migration.set_slot(target, "IMPORTING", source);
        migration.set_slot(source, "MIGRATING", target);
        migration
    }

    /// Moves the slot of `key`, with all its keys, to another primary.
    pub fn migrate(&self, key: &str) {
        self.begin_migration(key).finish();
    }

    fn running(&self) -> impl Iterator<Item = &RedisServer> {
        self.nodes.iter().filter(|node| node.is_running())
    }

    fn primaries(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len())
            .filter(|&index| self.nodes[index].is_running() && self.nodes[index].is_primary())
    }

    fn owner_according_to(&self, node: &RedisServer, slot: u16) -> Option<usize> {
        let covers = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            matches!((first.parse::<u16>(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&slot))
        };
        let view = view(node);
        // Slot ranges follow the eight fixed columns.
        let owner = view
            .lines()
            .find(|line| line.split(' ').skip(8).any(covers))?;
        self.ids.iter().position(|id| owner.starts_with(id))
    }
}

fn view(node: &RedisServer) -> String {
    node.query(&["CLUSTER", "NODES"])
}

fn serves(node: &RedisServer) -> bool {
    node.query::<String>(&["CLUSTER", "INFO"])
        .contains("cluster_state:ok")
}

/// A slot on its way from one primary to another.
#[derive(Debug)]
#[must_use = "the slot stays half moved until `finish`"]
pub struct Migration<'a> {
    cluster: &'a Cluster,
    key: String,
    slot: String,
    source: usize,
    target: usize,
}

impl Migration<'_> {
    /// Moves up to `limit` of the slot's keys, and returns how many it found.
    pub fn move_keys(&self, limit: usize) -> usize {
        let source = self.cluster.node(self.source);
        let keys: Vec<String> =
            source.query(&["CLUSTER", "GETKEYSINSLOT", &self.slot, &limit.to_string()]);
        keys.iter().for_each(|key| self.move_key(key));
        keys.len()
    }

    /// Moves one key of the slot, if it exists.
    pub fn move_key(&self, key: &str) {
        let target = self.cluster.node(self.target);
        let port = target.public_address().port().to_string();
        let mut command = vec!["MIGRATE", "127.0.0.1", &port, key, "0", "10000"];
        command.extend(
            target
                .password()
                .into_iter()
                .flat_map(|password| ["AUTH", password]),
        );
        self.cluster.node(self.source).run(&command);
    }

    /// Moves the remaining keys, and waits until every node knows the slot's new primary.
    pub fn finish(self) {
        while self.move_keys(100) > 0 {}
        let others = self
            .cluster
            .primaries()
            .filter(|index| ![self.target, self.source].contains(index));
        for index in [self.target, self.source].into_iter().chain(others) {
            self.set_slot(index, "NODE", self.target);
        }
        assert_eq!(
            self.cluster.primary_index(&self.key),
            self.target,
            "the slot did not move"
        );
    }

    fn set_slot(&self, on: usize, state: &str, other: usize) {
        self.cluster.node(on).run(&[
            "CLUSTER",
            "SETSLOT",
            &self.slot,
            state,
            &self.cluster.ids[other],
        ]);
    }
}
