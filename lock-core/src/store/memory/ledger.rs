//! The rules of a store in plain Rust, with no clock of its own.
//!
//! It serves `memory://`, and is the model that the Lua scripts are tested against.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;

use crate::clock::Moment;
use crate::info::{Holder, LockInfo};
use crate::room;
use crate::store::{
    Access, Claim, ENTRY_LIFE, IfTaken, Name, Notice, Op, Owner, Reply, Request, SEAL_LIFE,
};

pub(crate) type ClientId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Party {
    client: ClientId,
    owner: Owner,
    /// What is left of a hold that was released with `keep`; no request reaches it.
    kept: bool,
}

#[derive(Default)]
pub(crate) struct Ledger {
    locks: HashMap<Name, Lock>,
    sealed: BTreeMap<Party, Moment>,
    /// Per rate limit, when each of its latest admissions stops counting.
    windows: HashMap<Name, VecDeque<Moment>>,
    token: u64,
    /// For the caller to deliver.
    pub(crate) notices: Vec<(ClientId, Name, Notice)>,
}

#[derive(Default)]
struct Lock {
    access: Option<Access>,
    holders: BTreeMap<Party, Moment>,
    expiries: BTreeSet<(Moment, Party)>,
    queue: BTreeMap<u64, Entry>,
    places: BTreeMap<Party, u64>,
    /// By then every entry is dead.
    queue_ends: Moment,
}

struct Entry {
    party: Party,
    claim: Claim,
    attempt: u32,
    refreshed: Moment,
}

impl Ledger {
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.locks.keys()
    }

    pub(crate) fn apply(&mut self, client: ClientId, request: &Request, now: Moment) -> Reply {
        let party = Party {
            client,
            owner: request.owner,
            kept: false,
        };
        let mut lock = self.locks.remove(&request.name).unwrap_or_default();
        lock.expire(now);
        self.token += 1;
        let reply = match request.op {
            Op::Claim(claim) => self.claim(&mut lock, party, request, claim, now),
            Op::Extend { ttl, downgrade, .. } if lock.holders.contains_key(&party) => {
                lock.hold(party, now + ttl);
                if downgrade {
                    lock.access = Some(Access::Read);
                    self.promote(&mut lock, &request.name, None, now);
                }
                Reply::Done
            }
            Op::Fence { token } if lock.holders.contains_key(&party) => {
                self.token = self.token.max(token);
                Reply::Done
            }
            Op::Extend { .. } | Op::Fence { .. } => Reply::Gone,
            Op::Release { keep, seal, .. } => {
                let held = lock.remove(party);
                if held && !keep.is_zero() {
                    lock.hold(
                        Party {
                            kept: true,
                            ..party
                        },
                        now + keep,
                    );
                }
                if seal {
                    self.sealed.insert(party, now + SEAL_LIFE);
                }
                lock.dequeue(party);
                let told = self.notices.len();
                self.promote(&mut lock, &request.name, None, now);
                let woke = self.notices[told..]
                    .iter()
                    .any(|(.., notice)| matches!(notice, Notice::Freed { .. }));
                match (held, woke) {
                    (false, _) => Reply::Gone,
                    (true, false) => Reply::Done,
                    (true, true) => Reply::Woke,
                }
            }
            Op::Inspect => Reply::Info(Box::new(lock.info(client, now))),
            Op::ForceUnlock => self.force(&mut lock, &request.name, now),
            Op::Throttle { count, per, wait } => {
                self.throttle(&request.name, count, per, wait, now)
            }
        };
        if !lock.holders.is_empty() || !lock.queue.is_empty() {
            self.locks.insert(request.name.clone(), lock);
        }
        reply
    }

    /// Forgets all that has expired.
    pub(crate) fn sweep(&mut self, now: Moment) {
        self.locks.retain(|_, lock| {
            lock.expire(now);
            !lock.holders.is_empty() || !lock.queue.is_empty()
        });
        self.sealed.retain(|_, until| *until > now);
        self.windows
            .retain(|_, window| window.back().is_some_and(|end| *end > now));
        room::trim(&mut self.locks);
        room::trim(&mut self.windows);
    }

    fn claim(
        &mut self,
        lock: &mut Lock,
        party: Party,
        request: &Request,
        claim: Claim,
        now: Moment,
    ) -> Reply {
        let granted = Reply::Granted { token: self.token };
        let may_create = claim.create && self.sealed.get(&party).is_none_or(|until| *until <= now);
        if claim.seal {
            self.sealed.insert(party, now + SEAL_LIFE);
        }
        if lock.holders.contains_key(&party) {
            lock.hold(party, now + claim.ttl);
            return granted;
        }
        let was_queued = lock.places.contains_key(&party);
        if !was_queued && !may_create {
            return Reply::Gone;
        }
        if let (Some(Access::Permit(in_use)), Access::Permit(wanted)) =
            (lock.held_as(), claim.access)
            && in_use != wanted
        {
            lock.dequeue(party);
            return Reply::OtherPermits {
                requested: wanted,
                in_use,
            };
        }
        lock.enqueue(Entry {
            party,
            claim,
            attempt: request.attempt,
            refreshed: now,
        });
        self.promote(lock, &request.name, Some(party), now);
        let is_granted = lock.holders.contains_key(&party);
        if was_queued || !(is_granted || claim.if_taken == IfTaken::Leave) {
            lock.queue_ends = now + ENTRY_LIFE;
        }
        if is_granted {
            return granted;
        }
        if !was_queued && claim.if_taken == IfTaken::Leave {
            lock.dequeue(party);
            return Reply::Busy;
        }
        let is_first = lock
            .queue
            .values()
            .next()
            .is_some_and(|head| head.party == party);
        let next_expiry = lock.expiries.first().filter(|_| is_first);
        Reply::Queued {
            retry_in: next_expiry.map(|(expiry, _)| *expiry - now),
        }
    }

    /// Grants the name down the queue while there is room. All but `asker` get a notice.
    fn promote(&mut self, lock: &mut Lock, name: &Name, asker: Option<Party>, now: Moment) {
        while let Some(head) = lock.queue.values().next() {
            let Entry {
                party,
                claim,
                attempt,
                refreshed,
            } = *head;
            if head.is_alive(now) {
                let holders = lock.holders.len();
                if lock
                    .held_as()
                    .is_some_and(|held| !held.admits(holders, claim.access))
                {
                    break;
                }
                if asker != Some(party) && claim.if_taken == IfTaken::Watch {
                    self.notices.push((
                        party.client,
                        name.clone(),
                        Notice::Freed {
                            owner: Some(party.owner),
                        },
                    ));
                    lock.dequeue(party);
                    continue;
                }
                let mut expiry = now + claim.ttl;
                if asker != Some(party) {
                    expiry = expiry.min(refreshed + ENTRY_LIFE);
                    let (owner, token, valid) = (party.owner, self.token, expiry - refreshed);
                    let notice = Notice::Granted {
                        owner,
                        attempt,
                        token,
                        valid,
                    };
                    self.notices.push((party.client, name.clone(), notice));
                }
                lock.access = Some(claim.access);
                lock.hold(party, expiry);
            }
            lock.dequeue(party);
        }
    }

    fn force(&mut self, lock: &mut Lock, name: &Name, now: Moment) -> Reply {
        let holders = std::mem::take(&mut lock.holders);
        lock.expiries.clear();
        for party in holders.keys().filter(|party| !party.kept) {
            self.notices.push((
                party.client,
                name.clone(),
                Notice::Forced { owner: party.owner },
            ));
        }
        self.promote(lock, name, None, now);
        if holders.is_empty() {
            Reply::Gone
        } else {
            Reply::Done
        }
    }

    fn throttle(
        &mut self,
        name: &Name,
        count: u32,
        per: Duration,
        wait: Duration,
        now: Moment,
    ) -> Reply {
        let window = self.windows.entry(name.clone()).or_default();
        let limiting = window.len().checked_sub(count as usize);
        let after = limiting.map_or(Duration::ZERO, |index| window[index] - now);
        if after > wait {
            return Reply::Limited { retry_after: after };
        }
        window.drain(..limiting.map_or(0, |index| index + 1));
        window.push_back(now + after + per);
        Reply::Admitted { after }
    }
}

impl Entry {
    fn is_alive(&self, now: Moment) -> bool {
        now < self.refreshed + ENTRY_LIFE
    }
}

impl Lock {
    fn held_as(&self) -> Option<Access> {
        self.access.filter(|_| !self.holders.is_empty())
    }

    fn hold(&mut self, party: Party, at_least_until: Moment) {
        let expiry = self.holders.entry(party).or_default();
        self.expiries.remove(&(*expiry, party));
        *expiry = at_least_until.max(*expiry);
        self.expiries.insert((*expiry, party));
    }

    fn remove(&mut self, party: Party) -> bool {
        self.holders
            .remove(&party)
            .is_some_and(|expiry| self.expiries.remove(&(expiry, party)))
    }

    fn expire(&mut self, now: Moment) {
        while let Some(&(_, party)) = self.expiries.first().filter(|(expiry, _)| *expiry <= now) {
            self.remove(party);
        }
        if self.queue_ends <= now {
            self.queue.clear();
            self.places.clear();
        }
    }

    fn enqueue(&mut self, mut entry: Entry) {
        let last = self.queue.keys().next_back().copied().unwrap_or(0);
        let place = *self.places.entry(entry.party).or_insert(last + 1);
        if let Some(earlier) = self.queue.get(&place) {
            entry.attempt = entry.attempt.max(earlier.attempt);
        }
        self.queue.insert(place, entry);
    }

    fn dequeue(&mut self, party: Party) {
        if let Some(place) = self.places.remove(&party) {
            self.queue.remove(&place);
        }
    }

    fn info(&self, asker: ClientId, now: Moment) -> LockInfo {
        let holders = self.holders.iter().map(|(party, expiry)| Holder {
            owner: format!("memory:{}", party.owner),
            host: Some(gethostname::gethostname().to_string_lossy().into()),
            pid: Some(std::process::id()),
            remaining: *expiry - now,
        });
        let waiting = self
            .queue
            .values()
            .filter(|e| e.party.client != asker && e.is_alive(now));
        let waiters = waiting.map(|entry| u64::from(entry.claim.waiters)).sum();
        Access::describe(self.held_as(), holders.collect(), waiters)
    }
}

#[cfg(test)]
impl Ledger {
    pub(crate) fn holders(
        &self,
        name: &str,
        now: Moment,
    ) -> impl Iterator<Item = (ClientId, Owner)> {
        let holders = self
            .locks
            .get(name)
            .into_iter()
            .flat_map(|lock| &lock.holders);
        holders
            .filter(move |(_, expiry)| **expiry > now)
            .map(|(party, _)| (party.client, party.owner))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.locks.is_empty() && self.sealed.is_empty()
    }
}
