//! A primary and two replicas under three sentinels.

use lock_harness::{RedisServer, Sentinel};

use super::{Blow, Damage, Fault, Rig, replicated, wait_until};

pub struct SentinelRig {
    deployment: Sentinel,
    /// The primary before the last failover, until it is a replica.
    deposed: Option<usize>,
}

impl SentinelRig {
    pub fn start() -> Self {
        Self {
            deployment: Sentinel::start(),
            deposed: None,
        }
    }

    fn await_successor(&mut self, old: usize) {
        wait_until("a replica takes over", || {
            self.deployment.primary_index() != old
        });
        self.deposed = Some(old);
    }

    fn is_healthy(&self) -> bool {
        let (nodes, primary) = (self.servers(), self.deployment.primary());
        let is_failing_over = |sentinel: &RedisServer| {
            Sentinel::state_on(sentinel)["flags"].contains("failover_in_progress")
        };
        primary.is_primary()
            && (nodes.iter()).all(|node| node.replicates_with(nodes.len() - 1))
            && !self.deployment.sentinels().iter().any(is_failing_over)
    }
}

impl Rig for SentinelRig {
    fn faults(&self) -> Vec<Fault> {
        let own = [Fault::ForceFailover, Fault::RestartSentinel];
        [&replicated::FAULTS[..], &own].concat()
    }

    fn urls(&self, _: usize) -> Vec<String> {
        vec![self.deployment.url()]
    }

    fn servers(&self) -> &[RedisServer] {
        self.deployment.nodes()
    }

    fn strike(&mut self, blow: Blow) -> Damage {
        let (mut rng, index) = (blow.rng(), self.deployment.primary_index());
        let (nodes, primary) = (self.servers(), &self.servers()[index]);
        match blow.fault {
            Fault::CutConnections => replicated::cut_connections(primary, blow),
            Fault::StallPrimary => replicated::stall(primary, blow),
            Fault::RestartReplica => {
                let replica = (index + rng.usize(1..nodes.len())) % nodes.len();
                replicated::restart(self.deployment.node_mut(replica), blow);
            }
            Fault::RestartSentinel => {
                let sentinel = rng.usize(..self.deployment.sentinels().len());
                replicated::restart(self.deployment.sentinel_mut(sentinel), blow);
            }
            Fault::RetirePrimary => {
                let promotions = self.promotions();
                replicated::drain(primary, nodes);
                let damage = replicated::after_drain(self.promotions() - promotions);
                self.deployment.node_mut(index).kill();
                self.await_successor(index);
                return damage;
            }
            Fault::KillPrimary => {
                self.deployment.node_mut(index).kill();
                self.await_successor(index);
                return Damage::Failover;
            }
            Fault::FreezePrimary => {
                primary.freeze();
                self.await_successor(index);
                self.servers()[index].thaw();
                return Damage::Failover;
            }
            Fault::ForceFailover => {
                self.deployment.failover();
                self.deposed = Some(index);
                return Damage::Failover;
            }
            other => unreachable!("{other:?} is not among this rig's faults"),
        }
        Damage::None
    }

    fn mend(&mut self) {
        if let Some(index) = self.deposed.take() {
            if !self.servers()[index].is_running() {
                self.deployment.node_mut(index).restart();
            }
            // The sentinels would do this too, but take some ten seconds.
            let (old, new) = (&self.servers()[index], self.deployment.primary());
            if old.port() != new.port() {
                old.run(&["REPLICAOF", "127.0.0.1", &new.port().to_string()]);
                old.run(&["CONFIG", "REWRITE"]);
            }
        }
        wait_until("the primary has both replicas", || self.is_healthy());
    }
}
