//! One try at a majority for one name, and the hold that it becomes if it wins.
//!
//! A round has an owner of its own on the servers, so that the late rollback of one round cannot
//! undo the next. On each server its requests go one at a time, in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::member::{Answer, Member};
use super::vote::{Ballot, Vote};
use crate::clock::Moment;
use crate::store::{Access, Claim, ENTRY_LIFE, Effect, IfTaken, Name, Op, Owner, Reply, Request};

const RELEASE_RETRY: Duration = Duration::from_millis(250);

pub(super) struct Round {
    members: Arc<[Arc<Member>]>,
    name: Name,
    pub(super) alias: Owner,
    /// The engine's request that began it.
    pub(super) attempt: u32,
    claim: Claim,
    legs: Vec<Mutex<Leg>>,
    /// The servers that are sent claims. No other can have anything of this round.
    invited: Vec<AtomicBool>,
    /// Every server may say that the name came free; the first is enough.
    pub(super) woken: AtomicBool,
    downgraded: AtomicBool,
    released: AtomicBool,
}

/// What one server has of the round.
#[derive(Default)]
struct Leg {
    holds: bool,
    watches: bool,
    /// A claim failed, so there may be a hold, or yet come one.
    in_doubt: bool,
    /// By then the server has forgotten the round.
    expires: Moment,
}

pub(super) enum Outcome {
    Won {
        token: u64,
    },
    /// Some servers said yes, so perhaps nobody has won.
    Split,
    Lost(Answer),
}

impl Round {
    pub(super) fn new(
        members: Arc<[Arc<Member>]>,
        request: &Request,
        alias: Owner,
        claim: Claim,
    ) -> Arc<Self> {
        let if_taken = if claim.if_taken == IfTaken::Leave {
            IfTaken::Leave
        } else {
            IfTaken::Watch
        };
        let claim = Claim {
            if_taken,
            create: true,
            seal: false,
            ..claim
        };
        let legs = members.iter().map(|_| Mutex::default()).collect();
        let invited = members.iter().map(|_| false.into()).collect();
        Arc::new(Self {
            members,
            invited,
            name: request.name.clone(),
            alias,
            attempt: request.attempt,
            claim,
            legs,
            woken: false.into(),
            downgraded: false.into(),
            released: false.into(),
        })
    }

    /// Rolls back its grants unless it wins, and goes on watching where it was refused.
    pub(super) async fn run(self: &Arc<Self>) -> Outcome {
        // Claims would pile up behind a server that is down, and each would have to be undone.
        let healthy = self.members.iter().filter(|member| !member.is_suspect());
        let needs_all = healthy.count() <= self.members.len() / 2;
        for (member, invited) in self.members.iter().zip(&self.invited) {
            let is_worth_trying = || needs_all && member.outage().is_none();
            invited.store(!member.is_suspect() || is_worth_trying(), Relaxed);
        }
        let mut vote = self.ask_all(Op::Claim(self.claim));
        let outcome = if vote.carried(is_grant).await {
            self.fence(&vote).await
        } else if !vote.is_quorate() {
            Outcome::Lost(Err(vote.failure(Effect::None)))
        } else {
            refusal(&vote, self.claim.if_taken)
        };
        if !matches!(outcome, Outcome::Won { .. }) {
            self.release(Duration::ZERO, false);
        }
        outcome
    }

    /// Any later majority shares a server with this one, and so gets a larger token.
    async fn fence(self: &Arc<Self>, grants: &Vote) -> Outcome {
        let tokens = grants.replies().filter_map(|reply| match reply {
            Reply::Granted { token } => Some(*token),
            _ => None,
        });
        let token = tokens.max().unwrap_or_default();
        if self.claim.access.is_exclusive() {
            let mut vote = self.ask_all(Op::Fence { token });
            if !vote.carried(|reply| *reply == Reply::Done).await {
                return Outcome::Lost(Err(vote.failure(Effect::None)));
            }
        }
        Outcome::Won { token }
    }

    /// Only servers that have had the hold since the last renewal count. A fresh grant would hide
    /// that someone else has come and gone.
    pub(super) async fn extend(
        self: &Arc<Self>,
        access: Access,
        ttl: Duration,
        downgrade: bool,
    ) -> Answer {
        self.downgraded.fetch_or(downgrade, Relaxed);
        let extend = Op::Extend {
            access,
            ttl,
            downgrade,
        };
        let mut vote = self.ask_all(extend);
        if vote.carried(|reply| *reply == Reply::Done).await {
            self.spread(ttl);
            Ok(Reply::Done)
        } else if vote.blocks(vote.count(|reply| *reply != Reply::Done)) {
            Ok(Reply::Gone)
        } else {
            Err(vote.failure(Effect::Ran))
        }
    }

    /// Claims the healthy servers that lack the hold and have no request of this round out.
    fn spread(self: &Arc<Self>, ttl: Duration) {
        for (index, leg) in self.legs.iter().enumerate() {
            if self.members[index].is_suspect() || !leg.try_lock().is_ok_and(|leg| !leg.holds) {
                continue;
            }
            self.invited[index].store(true, Relaxed);
            let round = self.clone();
            tokio::spawn(async move {
                let mut leg = round.legs[index].lock().await;
                let claim = Claim {
                    access: round.access(),
                    ttl,
                    if_taken: IfTaken::Leave,
                    ..round.claim
                };
                if !round.released.load(Relaxed) {
                    let _ = round.ask(index, &mut leg, Op::Claim(claim)).await;
                }
            });
        }
    }

    fn access(&self) -> Access {
        match self.downgraded.load(Relaxed) {
            true => Access::Read,
            false => self.claim.access,
        }
    }

    /// Gives up every hold, and with `watches` every watch. Each server is asked until it has
    /// heard, whatever becomes of the vote.
    pub(super) fn release(self: &Arc<Self>, keep: Duration, watches: bool) -> Vote {
        self.released.store(true, Relaxed);
        let keep_until = Moment::now() + keep;
        self.open_vote(|index, ballot| {
            let (round, unfinished) = (self.clone(), self.members[index].begin_release());
            async move {
                let (member, _unfinished) = (&round.members[index], unfinished);
                let mut leg = round.legs[index].lock().await;
                if !(leg.holds || leg.in_doubt || (watches && leg.watches)) {
                    return ballot.abstain();
                }
                let access = round.access();
                let seal = leg.in_doubt;
                let release = || Op::Release {
                    access,
                    keep: keep_until - Moment::now(),
                    seal,
                };
                let answer = round.ask(index, &mut leg, release()).await;
                let failed = answer.is_err();
                ballot.cast(answer);
                while failed
                    && Moment::now() < leg.expires
                    && timeout(leg.expires - Moment::now(), member.recovered())
                        .await
                        .is_ok()
                    && round.ask(index, &mut leg, release()).await.is_err()
                {
                    sleep(RELEASE_RETRY).await;
                }
            }
        })
    }

    /// Only a claim goes to a server that lacks the hold.
    fn ask_all(self: &Arc<Self>, op: Op) -> Vote {
        self.open_vote(|index, ballot| {
            let round = self.clone();
            async move {
                let mut leg = round.legs[index].lock().await;
                // Questions must not pile up behind a silent server.
                if ballot.is_moot() && round.members[index].is_suspect() {
                    return;
                }
                match leg.holds || matches!(op, Op::Claim(_)) {
                    true => ballot.cast(round.ask(index, &mut leg, op).await),
                    false => ballot.abstain(),
                }
            }
        })
    }

    fn open_vote<F>(&self, ask: impl FnMut(usize, Ballot) -> F) -> Vote
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Vote::open(
            &self.members,
            |index| self.invited[index].load(Relaxed),
            ask,
        )
    }

    async fn ask(&self, index: usize, leg: &mut Leg, op: Op) -> Answer {
        let answer = self.members[index].ask(&self.name, self.alias, op).await;
        if let Op::Claim(Claim { ttl, .. }) | Op::Extend { ttl, .. } = op {
            leg.expires = leg.expires.max(Moment::now() + ttl + ENTRY_LIFE);
        }
        match (op, &answer) {
            (Op::Release { .. }, Ok(_)) => *leg = Leg::default(),
            (Op::Claim(_), Ok(reply)) => {
                (leg.holds, leg.watches) = (is_grant(reply), matches!(reply, Reply::Queued { .. }));
            }
            (Op::Claim(_), Err(failure)) => leg.in_doubt |= failure.effect != Effect::None,
            (_, Ok(Reply::Gone)) => leg.holds = false,
            _ => {}
        }
        answer
    }
}

fn is_grant(reply: &Reply) -> bool {
    matches!(reply, Reply::Granted { .. })
}

fn refusal(vote: &Vote, if_taken: IfTaken) -> Outcome {
    if let Some(foreign) = vote
        .replies()
        .find(|reply| matches!(reply, Reply::Foreign(_)))
    {
        return Outcome::Lost(Ok(foreign.clone()));
    }
    let expiries = vote.replies().filter_map(|reply| match reply {
        Reply::Queued { retry_in } => *retry_in,
        _ => None,
    });
    match if_taken {
        IfTaken::Leave if vote.count(is_grant) > 0 => Outcome::Split,
        IfTaken::Leave => Outcome::Lost(Ok(Reply::Busy)),
        // After a split, the others' rollbacks wake it.
        _ => Outcome::Lost(Ok(Reply::Queued {
            retry_in: expiries.min(),
        })),
    }
}
