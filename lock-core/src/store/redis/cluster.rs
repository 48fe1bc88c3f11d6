//! Reads what a cluster node says about where slots are.

use redis::{FromRedisValue, RedisError, Value, cmd};

use super::dial::Address;
use super::probe::Probe;
use super::routes::Shard;
use crate::store::{Failure, Fault};

#[derive(Default)]
pub(super) struct Layout {
    pub(super) shards: Vec<Shard>,
    /// Primaries and replicas: whom to ask next time.
    pub(super) nodes: Vec<Address>,
    /// The primaries that this layout vouches for.
    pub(super) confirmed: Vec<Address>,
}

pub(super) async fn layout(probe: &mut Probe) -> Result<Layout, Failure> {
    let ranges: Vec<Vec<Value>> = probe.ask(cmd("CLUSTER").arg("SLOTS").take()).await?;
    read_layout(&ranges, &probe.dialer.address)
        .filter(|layout| !layout.shards.is_empty())
        .ok_or_else(|| probe.refuse(Fault::Transient, "the cluster serves no slots"))
}

/// Where a `MOVED` or `ASK` from the node at `asked` points.
pub(super) fn redirect(error: &RedisError, asked: &Address) -> Option<Address> {
    let (_slot, endpoint) = error.detail()?.split_once(' ')?;
    let (host, port) = endpoint.rsplit_once(':')?;
    address(host, port.parse().ok()?, asked)
}

fn read_layout(ranges: &[Vec<Value>], asked: &Address) -> Option<Layout> {
    let number = |value| u16::from_redis_value_ref(value).ok();
    let mut layout = Layout::default();
    for range in ranges {
        let [first, last, nodes @ ..] = &range[..] else {
            return None;
        };
        for (rank, node) in nodes.iter().enumerate() {
            let [host, port, ..] = node.as_sequence()? else {
                return None;
            };
            let host = String::from_redis_value_ref(host).unwrap_or_default();
            let Some(node) = address(&host, number(port)?, asked) else {
                continue;
            };
            if !layout.nodes.contains(&node) {
                layout.nodes.push(node.clone());
            }
            if rank == 0 {
                layout.shards.push(Shard {
                    first: number(first)?,
                    last: number(last)?,
                    primary: node,
                    presumed_replicas: u32::try_from(nodes.len() - 1).ok(),
                });
            }
        }
    }
    // A node is the last to hear that it has been replaced, and an unlisted address could be any
    // node's. The only primary has no other to ask, and no failover without an operator.
    if layout.nodes.contains(asked) {
        let primaries = || layout.shards.iter().map(|shard| shard.primary.clone());
        let is_alone = primaries().all(|primary| primary == *asked);
        layout.confirmed =
            Vec::from_iter(primaries().filter(|primary| is_alone || primary != asked));
    }
    Some(layout)
}

/// No host means the one that was asked, and "?" that the node does not know.
fn address(host: &str, port: u16, asked: &Address) -> Option<Address> {
    match (host.trim_matches(['[', ']']), asked) {
        ("", Address::Tcp(host, _)) => Some(Address::Tcp(host.clone(), port)),
        ("" | "?", _) => None,
        (host, _) => Some(Address::Tcp(host.into(), port)),
    }
}
