//! Giving up an owner, whether it holds the name, is queued for it, or may be either.

use super::Gate;
use super::bid::{Bid, Footprint, MAX_BACKOFF};
use super::exchange::Exchange;
use super::grant::Grant;
use crate::clock::Moment;
use crate::engine::context::{Caller, Context, Verdict};
use crate::engine::ticket::{Loss, Ticket};
use crate::error::LossReason;
use crate::store::{Access, ENTRY_LIFE, Effect, Failure, Fault, Op, Owner, Reply, Request};
use crate::telemetry::{EventKind, Origin};

/// A caller stops waiting for its release after this many failures in a row.
const FAILURES_AWAITED: u8 = 3;

pub(super) struct Release {
    exchange: Exchange,
    access: Access,
    footprint: Footprint,
    keep_until: Moment,
    /// By then the store has forgotten the owner anyway.
    give_up: Moment,
    caller: Option<Caller>,
    /// A creating claim is in flight. Its answer is awaited first, which spares a seal.
    behind_claim: bool,
    /// An earlier copy may have run, so "not yours" no longer proves a loss.
    resent: bool,
}

impl Release {
    fn new(exchange: Exchange, access: Access, give_up: Moment) -> Box<Self> {
        Box::new(Self {
            exchange,
            access,
            footprint: Footprint::default(),
            keep_until: Moment::default(),
            give_up,
            caller: None,
            behind_claim: false,
            resent: false,
        })
    }
}

impl Gate {
    pub(super) fn give_back(&mut self, grant: Grant, caller: Option<Caller>, cx: &mut Context) {
        let give_up = grant.proved.max(cx.now + grant.kind.ttl) + ENTRY_LIFE;
        let mut release = Release::new(grant.exchange, grant.kind.access, give_up);
        (release.keep_until, release.caller) = (grant.keep_until, caller);
        self.begin_release(release, cx);
    }

    pub(super) fn withdraw(&mut self, mut bid: Bid, cx: &mut Context) {
        if !bid.exchange.in_flight && !bid.footprint.present {
            return bid.exchange.timer.clear(cx);
        }
        let behind_claim = bid.exchange.in_flight && !bid.footprint.known;
        let mut release = Release::new(
            bid.exchange,
            bid.kind.access,
            cx.now + bid.kind.ttl + ENTRY_LIFE,
        );
        (release.footprint, release.behind_claim) = (bid.footprint, behind_claim);
        self.begin_release(release, cx);
    }

    /// A claim that was given up long ago has taken effect after all.
    pub(super) fn release_orphan(
        &mut self,
        request: &Request,
        answer: &Result<Reply, Failure>,
        cx: &mut Context,
    ) {
        if let (Op::Claim(claim), Ok(Reply::Granted { .. } | Reply::Queued { .. })) =
            (request.op, answer)
        {
            let exchange = Exchange::new(request.owner);
            self.begin_release(Release::new(exchange, claim.access, cx.now + claim.ttl), cx);
        }
    }

    /// The caller has stopped awaiting its release, and its runtime may be going away with it.
    pub(in crate::engine) fn abandon_release(&mut self, ticket: &Ticket, cx: &mut Context) {
        let owner = ticket.owner();
        let Some(release) = self.releases.get_mut(owner) else {
            return;
        };
        if release
            .caller
            .take_if(|caller| caller.is_closed())
            .is_some()
        {
            self.unawaited_releases += 1;
            self.send_release(owner, cx);
        }
    }

    pub(super) fn release_timer(&mut self, owner: Owner, cx: &mut Context) {
        match self.releases.get(owner).map(|release| &release.exchange) {
            Some(exchange) if exchange.in_flight => {
                let silence = Failure::silence(cx.response_timeout);
                self.answer_release(owner, exchange.attempt, Err(silence), cx);
            }
            Some(_) => self.send_release(owner, cx),
            None => {}
        }
    }

    pub(super) fn answer_release(
        &mut self,
        owner: Owner,
        attempt: u32,
        answer: Result<Reply, Failure>,
        cx: &mut Context,
    ) {
        let Some(release) = self.releases.get_mut(owner) else {
            return;
        };
        if !release.exchange.accept(attempt) {
            return;
        }
        if std::mem::take(&mut release.behind_claim) {
            release.footprint.record(&answer);
            return match release.footprint.present {
                true => self.send_release(owner, cx),
                false => self.end_release(owner, Ok(()), cx),
            };
        }
        match answer {
            Ok(Reply::Gone) if release.caller.is_some() && !release.resent => {
                let loss = Loss {
                    name: self.name.clone(),
                    reason: LossReason::Vanished,
                };
                self.end_release(owner, Err(loss.to_error(true)), cx);
            }
            Ok(_) => self.end_release(owner, Ok(()), cx),
            Err(failure) => self.retry_release(owner, failure, cx),
        }
    }

    fn begin_release(&mut self, mut release: Box<Release>, cx: &mut Context) {
        let (owner, behind_claim) = (release.exchange.owner(), release.behind_claim);
        release.exchange.failures = 0;
        if release.caller.is_none() {
            self.unawaited_releases += 1;
            self.fresh_releases += u32::from(!behind_claim);
        }
        self.releases.insert(owner, release);
        if !behind_claim {
            self.send_release(owner, cx);
        }
    }

    fn send_release(&mut self, owner: Owner, cx: &mut Context) {
        if let Some(release) = self.releases.get_mut(owner) {
            let (keep, seal) = (release.keep_until - cx.now, release.footprint.needs_seal);
            release.exchange.send(
                &self.name,
                Op::Release {
                    access: release.access,
                    keep,
                    seal,
                },
                cx,
            );
        }
    }

    fn retry_release(&mut self, owner: Owner, failure: Failure, cx: &mut Context) {
        let Some(release) = self.releases.get_mut(owner) else {
            return;
        };
        if release.exchange.failures == 0 {
            let cause = failure.cause.clone();
            cx.report(
                &self.name,
                Origin::default(),
                EventKind::ReleaseFailed { cause },
            );
        }
        if failure.fault != Fault::Transient {
            // Waiters must not be held up by this, but hear the refusal at once.
            self.refuse_all(&failure.to_error(&self.name), cx);
        }
        let Some(release) = self.releases.get_mut(owner) else {
            return;
        };
        if release.give_up <= cx.now {
            return self.end_release(owner, Ok(()), cx);
        }
        release.resent |= failure.effect != Effect::None;
        let timed_out = release.exchange.sent + cx.response_timeout <= cx.now;
        let due = release.exchange.back_off(MAX_BACKOFF, cx.now);
        release.exchange.timer.set(&self.name, due, cx);
        self.evidence.failed(cx.now, failure);
        // Finished work does not fail, or wait long, for a store that is down.
        if (timed_out || release.exchange.failures >= FAILURES_AWAITED)
            && let Some(caller) = release.caller.take()
        {
            self.unawaited_releases += 1;
            cx.tell(caller, Ok(()));
        }
    }

    fn end_release(&mut self, owner: Owner, verdict: Verdict, cx: &mut Context) {
        let Some(mut release) = self.releases.remove(owner) else {
            return;
        };
        release.exchange.timer.clear(cx);
        match release.caller {
            Some(caller) => cx.tell(caller, verdict),
            None => self.unawaited_releases -= 1,
        }
    }
}
