//! Which node serves which slots. A single server, or Sentinel's primary, serves them all.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::dial::{Address, Dialer};
use super::keys::{SLOTS, Slot};
use super::node::{Node, Server};
use super::replicas::Replicas;
use crate::clock::Moment;
use crate::store::{Effect, Failure, Fault};

/// How long a node with no slots stays connected after a redirect to it.
const GUEST_LIFE: Duration = Duration::from_secs(10);

/// The slots from `first` to `last`, and their primary.
#[derive(Clone, Debug)]
pub(super) struct Shard {
    pub(super) first: Slot,
    pub(super) last: Slot,
    pub(super) primary: Address,
    /// As many as the sentinels or the cluster could promote.
    pub(super) presumed_replicas: Option<u32>,
}

impl Shard {
    pub(super) fn whole(primary: Address) -> Self {
        Self {
            first: 0,
            last: (SLOTS - 1) as Slot,
            primary,
            presumed_replicas: None,
        }
    }

    fn route(&self) -> (Slot, Slot, &Address) {
        (self.first, self.last, &self.primary)
    }
}

pub(super) struct Routes {
    dialer: Dialer,
    min_replicas: u32,
    /// `None` once closed.
    table: RwLock<Option<Table>>,
}

#[derive(Default)]
struct Table {
    /// In the order of their slots.
    shards: Vec<(Shard, Arc<Node>)>,
    members: Vec<Member>,
}

struct Member {
    node: Arc<Node>,
    is_primary: bool,
    guest_until: Moment,
}

pub(super) fn no_primary() -> Failure {
    Failure::new(Fault::Transient, Effect::None, "no primary is known")
}

impl Routes {
    pub(super) fn new(dialer: Dialer, min_replicas: u32) -> Self {
        Self {
            dialer,
            min_replicas,
            table: RwLock::new(Some(Table::default())),
        }
    }

    /// For a slot that nobody is known to serve, some node that can say more.
    pub(super) fn node_for(&self, slot: Slot) -> Option<Arc<Node>> {
        let table = self.table.read();
        let shards = &table.as_ref()?.shards;
        let index = shards.partition_point(|(shard, _)| shard.last < slot);
        Some(shards.get(index).or(shards.last())?.1.clone())
    }

    /// The node that a redirect names.
    pub(super) fn node_at(&self, address: &Address) -> Option<Arc<Node>> {
        let mut table = self.table.write();
        let member = self.member(table.as_mut()?, address);
        member.guest_until = Moment::now() + GUEST_LIFE;
        Some(member.node.clone())
    }

    /// Returns whether any slot has changed hands.
    pub(super) fn install(&self, mut shards: Vec<Shard>) -> bool {
        let mut table = self.table.write();
        let Some(table) = table.as_mut() else {
            return false;
        };
        shards.sort_by_key(|shard| shard.first);
        let routes = table.shards.iter().map(|(shard, _)| shard.route());
        let changed = !routes.eq(shards.iter().map(Shard::route));
        for member in &mut table.members {
            member.is_primary = false;
        }
        table.shards.clear();
        for shard in shards {
            let member = self.member(table, &shard.primary);
            member.node.server.replicas.presume(shard.presumed_replicas);
            member.is_primary = true;
            let node = member.node.clone();
            table.shards.push((shard, node));
        }
        let now = Moment::now();
        table
            .members
            .retain(|member| member.is_primary || member.guest_until > now);
        changed
    }

    pub(super) fn primaries(&self) -> Vec<Arc<Server>> {
        self.servers_where(|member| member.is_primary)
    }

    /// The primaries, and those that redirects have lately led to.
    pub(super) fn servers(&self) -> Vec<Arc<Server>> {
        self.servers_where(|_| true)
    }

    pub(super) fn nodes(&self) -> Vec<Arc<Node>> {
        let table = self.table.read();
        let members = table.iter().flat_map(|table| &table.members);
        members.map(|member| member.node.clone()).collect()
    }

    /// Whether a grant on some node counts only once replicas have it.
    pub(super) fn needs_receipts(&self) -> bool {
        let table = self.table.read();
        let mut members = table.iter().flat_map(|table| &table.members);
        members.any(|member| member.node.server.replicas.required() > 0)
    }

    pub(super) fn close(&self) {
        let table = self.table.write().take();
        for member in table.iter().flat_map(|table| &table.members) {
            member.node.close();
        }
    }

    fn servers_where(&self, wanted: impl Fn(&&Member) -> bool) -> Vec<Arc<Server>> {
        let table = self.table.read();
        let members = table.iter().flat_map(|table| &table.members).filter(wanted);
        members.map(|member| member.node.server.clone()).collect()
    }

    fn member<'a>(&self, table: &'a mut Table, address: &Address) -> &'a mut Member {
        let members = &mut table.members;
        let known = members
            .iter()
            .position(|member| member.node.server.dialer.address == *address);
        let index = known.unwrap_or_else(|| {
            let replicas = Replicas::new(self.min_replicas);
            members.push(Member {
                node: Node::new(self.dialer.at(address), replicas),
                is_primary: false,
                guest_until: Moment::default(),
            });
            members.len() - 1
        });
        &mut members[index]
    }
}
