//! A cluster of three primaries, each with a replica. Faults aim at the slot of a busy name.

use lock_harness::{Cluster, RedisServer};

use super::{Blow, Damage, Fault, Rig, replicated, wait_until};
use crate::time::millis;
use crate::worker::busy_names;

pub struct ClusterRig(Cluster);

impl ClusterRig {
    pub fn start() -> Self {
        Self(Cluster::start())
    }

    /// The primary that serves `key`, and its replica.
    fn shard_of(&self, key: &str) -> (usize, usize) {
        let mut shard = None;
        wait_until("a slot has a primary and a replica", || {
            let primary = self.0.primary_index(key);
            let port = Some(self.0.node(primary).port().to_string());
            let follows = |node: &RedisServer| node.info("master_port") == port;
            shard = Some(primary).zip(self.servers().iter().position(follows));
            shard.is_some()
        });
        shard.expect("it was found")
    }

    fn await_successor(&self, key: &str, old: usize) {
        wait_until("a replica takes over", || self.0.primary_index(key) != old);
        self.0.wait_for_failover(key);
    }
}

impl Rig for ClusterRig {
    fn faults(&self) -> Vec<Fault> {
        let own = [Fault::SwitchPrimary, Fault::MoveSlot, Fault::MoveSlot];
        [&replicated::FAULTS[..], &own].concat()
    }

    fn urls(&self, _: usize) -> Vec<String> {
        let nodes = self.servers().iter().map(|node| node.address().to_string());
        vec![format!("redis://{}", Vec::from_iter(nodes).join(","))]
    }

    fn servers(&self) -> &[RedisServer] {
        self.0.nodes()
    }

    fn strike(&mut self, blow: Blow) -> Damage {
        let name = blow.rng().choice(Vec::from_iter(busy_names()));
        let key = &format!("lock:{}", name.expect("there are some"));
        let (index, replica) = self.shard_of(key);
        let primary = self.0.node(index);
        match blow.fault {
            Fault::CutConnections => replicated::cut_connections(primary, blow),
            Fault::StallPrimary => replicated::stall(primary, blow),
            Fault::RestartReplica => replicated::restart(self.0.node_mut(replica), blow),
            Fault::RetirePrimary => {
                let promotions = self.promotions();
                replicated::drain(primary, [self.0.node(replica)]);
                let damage = replicated::after_drain(self.promotions() - promotions);
                self.0.node_mut(index).kill();
                self.await_successor(key, index);
                return damage;
            }
            Fault::KillPrimary => {
                self.0.node_mut(index).kill();
                self.await_successor(key, index);
                return Damage::Failover;
            }
            Fault::FreezePrimary => {
                primary.freeze();
                self.await_successor(key, index);
                primary.thaw();
                return Damage::Failover;
            }
            Fault::SwitchPrimary => {
                // An attempt lapses by itself after five seconds.
                let replica = self.0.node(replica);
                wait_until("the replica takes over", || {
                    let _ = replica.try_query::<()>(&["CLUSTER", "FAILOVER"]);
                    (0..300).any(|_| {
                        std::thread::sleep(millis(20));
                        replica.is_primary()
                    })
                });
                self.await_successor(key, index);
                return Damage::SafeFailover;
            }
            Fault::MoveSlot => {
                let migration = self.0.begin_migration(key);
                for _ in 0..4 {
                    std::thread::sleep(blow.length / 8);
                    migration.move_keys(1);
                }
                migration.finish();
            }
            other => unreachable!("{other:?} is not among this rig's faults"),
        }
        Damage::None
    }

    fn mend(&mut self) {
        for index in 0..self.servers().len() {
            if !self.0.node(index).is_running() {
                self.0.node_mut(index).restart();
            }
        }
        self.0.wait_until_healthy();
    }
}
