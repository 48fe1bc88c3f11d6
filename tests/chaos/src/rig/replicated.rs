//! What Sentinel and Cluster have in common. Their clients find the servers by themselves, so no
//! proxy fits in between, and the servers do the cutting and stalling.

use lock_harness::RedisServer;

use super::{Blow, Damage, Fault, wait_until};
use crate::time::millis;

pub const FAULTS: [Fault; 6] = [
    Fault::CutConnections,
    Fault::StallPrimary,
    Fault::RestartReplica,
    Fault::RetirePrimary,
    Fault::KillPrimary,
    Fault::FreezePrimary,
];

pub fn cut_connections(primary: &RedisServer, blow: Blow) {
    blow.repeat(|| {
        for kind in ["normal", "pubsub"] {
            primary.run(&["CLIENT", "KILL", "TYPE", kind]);
        }
    });
}

/// Up to a little longer than a client waits for a reply, and too short to cause a failover.
pub fn stall(primary: &RedisServer, blow: Blow) {
    let length = blow.length.min(millis(1200));
    primary.run(&["CLIENT", "PAUSE", &length.as_millis().to_string(), "WRITE"]);
    std::thread::sleep(length);
}

pub fn restart(server: &mut RedisServer, blow: Blow) {
    server.kill();
    blow.last();
    server.restart();
}

/// Stops the primary's writes for good, and waits until these replicas have all the earlier ones.
pub fn drain<'a>(primary: &RedisServer, replicas: impl IntoIterator<Item = &'a RedisServer>) {
    primary.run(&["CLIENT", "PAUSE", "86400000", "WRITE"]);
    let offset = |server: &RedisServer| server.info("master_repl_offset")?.parse::<u64>().ok();
    let written = offset(primary).expect("the primary did not answer");
    for replica in replicas {
        wait_until("a replica catches up", || offset(replica) >= Some(written));
    }
}

/// A replica that was promoted during the drain had not caught up.
pub fn after_drain(promotions_meanwhile: usize) -> Damage {
    match promotions_meanwhile {
        0 => Damage::SafeFailover,
        _ => Damage::Failover,
    }
}
