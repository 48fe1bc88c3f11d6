//! What one transaction knows of the calls nested in it, and the locks that it keeps for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Dialect, Isolation};
use crate::client::LockClient;
use crate::clock::Moment;
use crate::engine::{Alarm, Tenures, Terms};
use crate::error::LockError;
use crate::hold::Hold;
use crate::link::{self, Link, Links};
use crate::request::{LockRequest, Names};
use crate::scope;
use crate::store::{Name, Route};

pub(crate) struct Ledger {
    pub(super) identity: usize,
    pub(super) dialect: Dialect,
    pub(super) isolation: Isolation,
    /// Joined calls that have started and not ended. Any left at the commit were cancelled.
    open_joins: AtomicUsize,
    /// The outermost call's, so that its body hears of the loss of an adopted name too.
    alarm: Arc<Alarm>,
    /// By the client's address and the name.
    adopted: Mutex<HashMap<(usize, Name), Adopted>>,
}

struct Adopted {
    /// Lets one of several joined futures take the name. The others would wait for it in vain.
    door: Arc<Semaphore>,
    link: Option<Arc<Link>>,
}

fn key(client: &LockClient, name: &Name) -> (usize, Name) {
    (Arc::as_ptr(&client.keeper).addr(), name.clone())
}

impl Ledger {
    pub(super) fn new(
        hold: &Hold,
        identity: usize,
        dialect: Dialect,
        isolation: Isolation,
    ) -> Self {
        Self {
            identity,
            dialect,
            isolation,
            open_joins: AtomicUsize::new(0),
            alarm: hold.alarm().clone(),
            adopted: Mutex::default(),
        }
    }

    pub(crate) fn link(&self, client: &LockClient, name: &Name) -> Option<Arc<Link>> {
        self.adopted.lock().get(&key(client, name))?.link.clone()
    }

    /// Takes the request's names that the transaction lacks, so that the request re-enters them.
    pub(crate) async fn adopt(
        &self,
        request: &LockRequest,
        client: &LockClient,
        terms: Terms,
        route: Route,
    ) -> Result<(), LockError> {
        let is_new = |name: &Name| scope::find_in_transaction(client, name).is_none();
        // A lock held around the transaction is older than its snapshot, but has no guard yet.
        let comes_late = |name: &&Name| match request.joins_transaction {
            true => is_new(name) || self.link(client, name).is_some(),
            false => scope::find(client, name).is_none(),
        };
        if self.misses_commits()
            && let Some(name) = request.names.iter().find(comes_late)
        {
            return Err(LockError::misuse(
                name,
                "above READ COMMITTED the transaction's snapshot can be older than a lock taken \
                 inside it; add this name to the `keys` of the call that begins the transaction, \
                 or give that call `isolation = \"read committed\"`",
            ));
        }
        let names = Names::from_iter(request.names.iter().filter(|n| is_new(n)).cloned());
        let doors = Vec::from_iter(names.iter().map(|name| self.door(client, name)));
        let mut turns = Vec::new();
        for (door, name) in doors.iter().zip(&names) {
            turns.push(link::take_turns(door, 1, client, name, terms.deadline).await?);
        }
        let (mut links, mut unheld) = (Links::new(), Names::new());
        for name in names.into_iter().filter(is_new) {
            let Some(outer) = scope::find(client, &name) else {
                unheld.push(name);
                continue;
            };
            // With all the access that the enclosing call has, since a later call may need it.
            let mut terms = terms;
            terms.kind.access = outer.access;
            links.push(outer.reenter(client, terms).await?);
        }
        links.extend(request.take(client, &unheld, terms, route).await?);
        let mut adopted = self.adopted.lock();
        for mut link in links {
            // The transaction is not a call, so it does not count as a re-entry.
            if let Some(link) = Arc::get_mut(&mut link) {
                link.depth -= 1;
            }
            link.ticket().add_alarm(&self.alarm);
            if let Some(place) = adopted.get_mut(&key(client, &link.ticket().name)) {
                place.link = Some(link);
            }
        }
        Ok(())
    }

    /// Whether reads can miss what others commit from now on. On SQLite nobody else can commit.
    fn misses_commits(&self) -> bool {
        self.isolation > Isolation::ReadCommitted && self.dialect != Dialect::Sqlite
    }

    fn door(&self, client: &LockClient, name: &Name) -> Arc<Semaphore> {
        let mut adopted = self.adopted.lock();
        let place = adopted.entry(key(client, name)).or_insert_with(|| Adopted {
            door: Arc::new(Semaphore::new(1)),
            link: None,
        });
        place.door.clone()
    }

    /// Returns how many joined calls are now open.
    pub(super) fn open_join(&self) -> usize {
        self.open_joins.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn close_join(&self) {
        self.open_joins.fetch_sub(1, Ordering::Relaxed);
    }

    pub(super) fn is_doomed(&self) -> bool {
        self.open_joins.load(Ordering::Relaxed) > 0
    }

    /// Fails if an adopted name is no longer held.
    pub(super) fn check(&self) -> Result<(), LockError> {
        let (adopted, now) = (self.adopted.lock(), Moment::now());
        let tickets = adopted.values().flat_map(|place| &place.link);
        tickets.map(|link| link.ticket()).try_for_each(|ticket| {
            let lost = |reason| LockError::Lost {
                name: ticket.name.to_string(),
                reason,
                finished: true,
            };
            ticket.valid_until(now).map(drop).map_err(lost)
        })
    }

    /// Lets go of the adopted names, and returns for each client those that nothing else keeps.
    pub(super) fn close(&self) -> impl Iterator<Item = Tenures> + use<> {
        let mut tenures = HashMap::<usize, Tenures>::default();
        let adopted = std::mem::take(&mut *self.adopted.lock());
        for ((client, _), place) in adopted {
            let Some(link) = place.link else { continue };
            link.ticket().remove_alarm(&self.alarm);
            let of_client = tenures.entry(client).or_default();
            of_client.extend(link.into_tenure());
        }
        tenures.into_values()
    }
}
