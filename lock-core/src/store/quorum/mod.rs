//! Redlock: one store over several independent ones, which asks all at once and goes on at a
//! majority. The gate counts validity from when it sent the request, less drift, as ever.
//!
//! There is no shared queue. A waiter watches the servers that refused it and tries again, with
//! jitter, when any of them comes free. All of this runs on the keeper.

mod member;
mod round;
mod table;
#[cfg(test)]
mod tests;
mod vote;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::{BoxFuture, join_all, ready};
use futures_util::stream::{BoxStream, StreamExt, select_all};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::sleep;

use self::member::{Answer, Member};
use self::round::{Outcome, Round};
use self::table::Table;
use self::vote::Vote;
use super::redis::RedisStore;
use super::report::ServerReport;
use super::{
    Access, Claim, Effect, Event, Failure, Fault, IfTaken, Listener, Name, Notice, Op, Owner,
    Reply, Request, Requests, Route, Store,
};
use crate::error::LockError;
use crate::settings::Settings;

/// Two tries that split the servers between them must not both end as `Busy`.
const ROUNDS_PER_TRY: u32 = 5;
const MAX_JITTER: Duration = Duration::from_millis(3);

/// For how long after waking other processes' waiters this one lets them go first.
const COURTESY_LASTS: Duration = Duration::from_millis(100);

pub(super) struct QuorumStore(Arc<Quorum>);

struct Quorum {
    members: Arc<[Arc<Member>]>,
    table: Mutex<Table>,
    last_alias: AtomicU64,
    listener: Listener,
    keeper: Handle,
}

impl QuorumStore {
    pub(super) fn new(
        settings: &Settings,
        listener: Listener,
        keeper: &Handle,
    ) -> Result<Self, LockError> {
        if settings.quorum.len() < 3 {
            return Err(LockError::config("a quorum needs at least three servers"));
        }
        let this = Arc::new(OnceLock::<Weak<Quorum>>::new());
        let mut addresses = HashSet::default();
        let members = settings.quorum.iter().enumerate().map(|(index, url)| {
            let this = this.clone();
            let listener = Arc::new(move |events| {
                if let Some(quorum) = this.get().and_then(Weak::upgrade) {
                    quorum.hear(index, events);
                }
            });
            let store = RedisStore::new(url.trim(), settings, listener, keeper)?;
            if !addresses.insert(store.address().clone()) {
                return Err(LockError::config(listed_twice(index)));
            }
            Ok(Arc::new(Member::new(Box::new(store))))
        });
        let members = members.collect::<Result<_, LockError>>()?;
        let (table, last_alias) = (Mutex::default(), AtomicU64::new(0));
        let quorum = Arc::new(Quorum {
            members,
            table,
            last_alias,
            listener,
            keeper: keeper.clone(),
        });
        this.get_or_init(|| Arc::downgrade(&quorum));
        Ok(Self(quorum))
    }
}

impl Store for QuorumStore {
    fn connect(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(self.0.connect())
    }

    fn submit(&self, requests: Requests, _: Route) -> Vec<Event> {
        for request in requests {
            let quorum = self.0.clone();
            self.0.keeper.spawn(async move {
                let answer = quorum.serve(&request).await;
                (quorum.listener)(vec![Event::Answer(request, answer)]);
            });
        }
        Vec::new()
    }

    /// A held name is on a majority, so the scan fails only once a majority has.
    fn scan(&self, prefix: &str) -> BoxStream<'static, Result<Vec<Name>, Failure>> {
        let scans = self.0.members.iter().map(|member| {
            let mut has_failed = false;
            let pages = member.store.scan(prefix);
            pages.take_while(move |page| ready(!std::mem::replace(&mut has_failed, page.is_err())))
        });
        let mut may_fail = (self.0.members.len() - 1) / 2;
        let pages = select_all(scans).filter(move |page| {
            let is_excused = page.is_err() && may_fail > 0;
            may_fail -= usize::from(is_excused);
            ready(!is_excused)
        });
        pages.boxed()
    }

    fn report(&self) -> BoxFuture<'static, Vec<Result<ServerReport, Failure>>> {
        let reports = join_all(self.0.members.iter().map(|member| member.store.report()));
        Box::pin(async { reports.await.into_iter().flatten().collect() })
    }

    fn has_queue(&self) -> bool {
        false
    }

    /// A server that is down is worth waiting for only while a lock may be left on a majority.
    fn is_idle(&self) -> bool {
        let members = &self.0.members;
        let unreleased = members.iter().filter(|member| member.awaits_release());
        unreleased.count() <= members.len() / 2 && members.iter().all(|member| member.is_idle())
    }

    fn close(&self) {
        self.0
            .members
            .iter()
            .for_each(|member| member.store.close());
    }
}

impl Quorum {
    async fn connect(&self) -> Result<(), Failure> {
        let outcomes = join_all(self.members.iter().map(|member| member.connect())).await;
        let mut reached = self.members.len();
        for failure in outcomes.into_iter().filter_map(Result::err) {
            reached -= 1;
            if failure.fault != Fault::Transient || reached <= self.members.len() / 2 {
                return Err(failure);
            }
            tracing::warn!(cause = %failure.cause, "a server of the quorum is down; going on without it");
        }
        for member in self.members.iter() {
            tokio::spawn(member.clone().attend());
        }
        self.refuse_twins().await
    }

    /// Whatever names lead to it, a server that is listed twice refuses the second of two claims.
    async fn refuse_twins(&self) -> Result<(), Failure> {
        let name = Name::from(format!("{}probe:{}", super::RESERVED, uuid::Uuid::new_v4()));
        let (access, alias) = (Access::Exclusive, self.next_alias());
        let ttl = super::SEAL_LIFE;
        let claim = Claim {
            access,
            ttl,
            if_taken: IfTaken::Leave,
            create: true,
            seal: false,
            waiters: 1,
        };
        let ask_all = |op| {
            join_all(
                self.members
                    .iter()
                    .map(|member| member.ask(&name, alias, op)),
            )
        };
        let answers = ask_all(Op::Claim(claim)).await;
        ask_all(Op::Release {
            access,
            keep: Duration::ZERO,
            seal: false,
        })
        .await;
        match answers
            .iter()
            .position(|answer| matches!(answer, Ok(Reply::Busy)))
        {
            Some(index) => Err(Failure::new(
                Fault::Config,
                Effect::None,
                listed_twice(index),
            )),
            None => Ok(()),
        }
    }

    async fn serve(self: &Arc<Self>, request: &Request) -> Answer {
        match request.op {
            Op::Claim(claim) => self.claim(request, claim).await,
            Op::Extend {
                access,
                ttl,
                downgrade,
            } => {
                let round = self.table.lock().round(request.owner).cloned();
                match round {
                    Some(round) => round.extend(access, ttl, downgrade).await,
                    None => Ok(Reply::Gone),
                }
            }
            Op::Release { keep, .. } => self.release(request, keep).await,
            Op::Inspect => self.poll(request).await.map(|vote| majority_view(&vote)),
            Op::ForceUnlock => self.poll(request).await.map(|vote| {
                vote.replies()
                    .find(|reply| **reply != Reply::Gone)
                    .cloned()
                    .unwrap_or(Reply::Gone)
            }),
            Op::Fence { .. } | Op::Throttle { .. } => Err(Failure::new(
                Fault::Config,
                Effect::None,
                "a rate limit needs one store, not a quorum",
            )),
        }
    }

    async fn claim(&self, request: &Request, claim: Claim) -> Answer {
        let Request { name, owner, .. } = request;
        // A claim that was overtaken by its own resend must not undo what that has won.
        let is_later = |round: &Arc<Round>| round.attempt > request.attempt;
        if self.table.lock().round(*owner).is_some_and(is_later) {
            return Ok(Reply::Gone);
        }
        let mut pause =
            claim.if_taken != IfTaken::Leave && self.table.lock().wanted_elsewhere.remove(name);
        if !self.retire(*owner) && !claim.create {
            return Ok(Reply::Gone);
        }
        for _ in 0..ROUNDS_PER_TRY {
            let round = Round::new(self.members.clone(), request, self.next_alias(), claim);
            self.table.lock().insert(*owner, &round);
            if std::mem::replace(&mut pause, true) {
                sleep(MAX_JITTER + jitter()).await;
            }
            // The engine may release or ask again at any time, and that retires the round.
            let is_current = || self.table.lock().owner_of(round.alias).is_some();
            let outcome = if is_current() {
                Some(round.run().await)
            } else {
                None
            };
            let Some(outcome) = outcome.filter(|_| is_current()) else {
                return Ok(Reply::Gone);
            };
            let answer = match outcome {
                Outcome::Won { token } => return Ok(Reply::Granted { token }),
                Outcome::Lost(queued @ Ok(Reply::Queued { .. })) => return queued,
                Outcome::Lost(answer) => Some(answer),
                Outcome::Split => None,
            };
            self.retire(*owner);
            if let Some(answer) = answer {
                return answer;
            }
        }
        Ok(Reply::Busy)
    }

    async fn release(self: &Arc<Self>, request: &Request, keep: Duration) -> Answer {
        let Some(round) = self.table.lock().remove(request.owner) else {
            return Ok(Reply::Gone);
        };
        let mut vote = round.release(keep, true);
        let freed = vote.carried(|reply| *reply != Reply::Gone).await;
        if vote.count(|reply| *reply == Reply::Woke) > 0
            && self
                .table
                .lock()
                .wanted_elsewhere
                .insert(request.name.clone())
        {
            let (quorum, name) = (self.clone(), request.name.clone());
            tokio::spawn(async move {
                sleep(COURTESY_LASTS).await;
                quorum.table.lock().wanted_elsewhere.remove(&name);
            });
        }
        if !freed && vote.blocks(vote.count(|reply| *reply == Reply::Gone)) {
            Ok(Reply::Gone)
        } else if vote.is_quorate() {
            Ok(Reply::Done)
        } else {
            Err(vote.failure(Effect::Unknown))
        }
    }

    /// Hears every healthy server.
    async fn poll(&self, request: &Request) -> Result<Vote, Failure> {
        let (alias, op) = (self.next_alias(), request.op);
        let mut vote = Vote::open(
            &self.members,
            |_| true,
            |index, ballot| {
                let (member, name) = (self.members[index].clone(), request.name.clone());
                async move { ballot.cast(member.ask(&name, alias, op).await) }
            },
        );
        vote.carried(|_| false).await;
        if vote.is_quorate() {
            Ok(vote)
        } else {
            Err(vote.failure(Effect::Unknown))
        }
    }

    /// Cleans up after the owner's round in the background. Returns whether it had one.
    fn retire(&self, owner: Owner) -> bool {
        let round = self.table.lock().remove(owner);
        round
            .map(|round| round.release(Duration::ZERO, true))
            .is_some()
    }

    fn hear(&self, index: usize, events: Vec<Event>) {
        for event in events
            .into_iter()
            .filter_map(|event| self.members[index].take_answer(event))
        {
            let Event::Notice(name, notice) = event else {
                (self.listener)(vec![event]);
                continue;
            };
            match notice {
                Notice::Forced { owner: alias } => {
                    let owner = self.table.lock().owner_of(alias);
                    (self.listener)(Vec::from_iter(
                        owner.map(|owner| Event::Notice(name, Notice::Forced { owner })),
                    ));
                }
                Notice::Freed { owner: Some(alias) } => {
                    let Some(owner) = self.table.lock().wake(alias) else {
                        continue;
                    };
                    let listener = self.listener.clone();
                    self.keeper.spawn(async move {
                        sleep(jitter()).await;
                        listener(vec![Event::Notice(
                            name,
                            Notice::Freed { owner: Some(owner) },
                        )]);
                    });
                }
                Notice::Freed { owner: None } | Notice::Granted { .. } => {}
            }
        }
    }

    fn next_alias(&self) -> Owner {
        self.last_alias.fetch_add(1, Relaxed) + 1
    }
}

fn listed_twice(index: usize) -> String {
    let number = index + 1;
    format!("the quorum lists the same server twice (see its URL number {number})")
}

fn jitter() -> Duration {
    MAX_JITTER / 1000 * fastrand::u32(..1000)
}

/// The lock lasts as long as a majority has it.
fn majority_view(vote: &Vote) -> Reply {
    let mut views = Vec::new();
    for reply in vote.replies() {
        match reply {
            Reply::Info(info) => views.push(info),
            other => return other.clone(),
        }
    }
    let waiters = views.iter().map(|info| info.waiters).max().unwrap_or(0);
    views.sort_by_key(|info| {
        std::cmp::Reverse(info.holders.iter().map(|holder| holder.remaining).max())
    });
    let mut info = views
        .get(vote.majority() - 1)
        .map(|info| (*info).clone())
        .unwrap_or_default();
    info.waiters = waiters;
    Reply::Info(info)
}
