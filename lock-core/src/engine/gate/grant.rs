//! Holding a name: entry, hand-over, renewal and loss.
//!
//! A grant has a *proved* deadline and a *wanted* one. Automatic, fixed, pushed and handed-over
//! leases all follow one rule: extend the first toward the second.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::exchange::{Exchange, batched};
use super::waiter::Waiter;
use super::{Gate, Kind};
use crate::clock::Moment;
use crate::engine::context::{Caller, Context};
use crate::engine::ticket::{Loss, Ticket};
use crate::error::LossReason;
use crate::store::{Access, Failure, Name, Op, Owner, Reply, Request};
use crate::telemetry::EventKind;

/// How long after the store's confirmation a grant may pass to another local caller.
const TURN: Duration = Duration::from_millis(8);

/// A token is the store's times this, plus the number of hand-overs so far.
const TOKENS_PER_GRANT: u64 = 1024;

/// A pushed grant is short, so it is renewed early, though not before brief work is over.
const FIRST_RENEWAL_OF_PUSHED: Duration = Duration::from_millis(100);
const MIN_RENEWAL_GAP: Duration = Duration::from_millis(5);

pub(super) struct Grant {
    pub(super) exchange: Exchange,
    pub(super) kind: Kind,
    pub(super) proved: Moment,
    /// Until when the name stays taken after the release.
    pub(super) keep_until: Moment,
    holders: SmallVec<[Holder; 1]>,
    token: u64,
    entries: u16,
    turn_ends: Moment,
    renew_at: Moment,
    /// The store has yet to hear that this is now a read hold.
    downgrading: bool,
    pending: Vec<Pending>,
}

struct Holder {
    ticket: Arc<Ticket>,
    lease_ends: Moment,
    /// When the hold becomes too long, until that has been reported.
    warn_at: Moment,
}

/// A change to a hold that counts only once the store has confirmed it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    KeepFor(Duration),
    Downgrade,
}

struct Pending {
    change: Change,
    caller: Caller,
    /// The first request that carries the change.
    attempt: u32,
    give_up: Moment,
}

/// Until when a request sent at `sent` for `ttl` proves a hold, allowing for clock drift.
pub(super) fn proved_by(sent: Moment, ttl: Duration, cx: &Context) -> Moment {
    let ttl = ttl.min(cx.longest_proof);
    sent + ttl.saturating_sub(ttl / 100 + Duration::from_millis(2))
}

/// A `ttl` that proves at least `span`.
fn padded(span: Duration) -> Duration {
    span + span / 50 + Duration::from_millis(3)
}

pub(super) fn is_enough_to_enter(proved: Moment, kind: Kind, now: Moment) -> bool {
    proved - now >= (kind.ttl / 2).min(Duration::from_secs(1))
}

impl Grant {
    pub(super) fn tickets(&self) -> impl Iterator<Item = &Arc<Ticket>> {
        self.holders.iter().map(|holder| &holder.ticket)
    }

    pub(super) fn renew_soon(&mut self, name: &Name, cx: &mut Context) {
        self.exchange.again = true;
        self.renew_at = cx.now;
        self.arm(name, cx);
    }

    fn is_open_to(&self, kind: Kind, now: Moment) -> bool {
        now < self.turn_ends
            && u64::from(self.entries) < TOKENS_PER_GRANT
            && self.kind == kind
            && is_enough_to_enter(self.proved, kind, now)
    }

    fn admit(&mut self, waiter: Waiter, cx: &mut Context) {
        let exclusive = self.kind.access.is_exclusive();
        let token = if exclusive {
            self.token.saturating_add(self.entries.into())
        } else {
            0
        };
        self.entries += 1;
        waiter.ticket.admit(
            self.exchange.owner(),
            token,
            self.proved,
            cx.now,
            self.entries > 1,
        );
        self.holders.push(Holder {
            ticket: waiter.ticket,
            lease_ends: Moment::NEVER,
            warn_at: cx.now + cx.warn_after,
        });
        cx.tell(waiter.caller, Ok(()));
    }

    fn wanted(&self) -> Moment {
        self.holders
            .iter()
            .map(|holder| holder.lease_ends)
            .max()
            .unwrap_or_default()
    }

    /// How long the next renewal can wait. Past what is wanted, it only checks for loss.
    fn renewal_gap(&self, cx: &Context) -> Duration {
        if self.wanted() <= self.proved {
            return cx.heartbeat;
        }
        cx.heartbeat
            .min((self.proved - cx.now) / 3)
            .max(MIN_RENEWAL_GAP)
    }

    fn renew(&mut self, name: &Name, cx: &mut Context) {
        let lease = match self.wanted() {
            Moment::NEVER => self.kind.ttl,
            end => padded(end - cx.now),
        };
        let ttl = self
            .pending
            .iter()
            .fold(lease, |ttl, pending| match pending.change {
                Change::KeepFor(span) => ttl.max(padded(span)),
                Change::Downgrade => ttl,
            });
        let op = Op::Extend {
            access: self.kind.access,
            ttl,
            downgrade: self.downgrading,
        };
        self.exchange.send(name, op, cx);
    }

    /// Sets the timer to the next thing that can happen.
    fn arm(&mut self, name: &Name, cx: &mut Context) {
        let exchange = &self.exchange;
        let next = if exchange.in_flight {
            exchange.sent + cx.response_timeout
        } else {
            self.renew_at
        };
        let holders_due = self
            .holders
            .iter()
            .map(|holder| holder.lease_ends.min(holder.warn_at));
        let give_ups = self.pending.iter().map(|pending| pending.give_up);
        let due = holders_due
            .chain(give_ups)
            .fold(next.min(self.proved), Moment::min);
        self.exchange.timer.set(name, due, cx);
    }

    fn extended(&mut self, request: &Request, cx: &mut Context) {
        let Op::Extend { ttl, downgrade, .. } = request.op else {
            return;
        };
        self.proved = self.proved.max(proved_by(request.sent, ttl, cx));
        self.downgrading &= !downgrade;
        self.tickets().for_each(|ticket| ticket.prove(self.proved));
        for pending in self
            .pending
            .extract_if(.., |pending| pending.attempt <= request.attempt)
        {
            if let Change::KeepFor(span) = pending.change {
                self.keep_until = self.keep_until.max(cx.now + span);
            }
            cx.tell(pending.caller, Ok(()));
        }
        if self.exchange.accept(request.attempt) {
            self.exchange.failures = 0;
            let gap = if self.exchange.again {
                Duration::ZERO
            } else {
                self.renewal_gap(cx)
            };
            self.renew_at = batched(cx.now, gap);
        }
    }

    fn report_long_holds(&mut self, name: &Name, cx: &mut Context) {
        for holder in &mut self.holders {
            if holder.warn_at <= cx.now {
                let held = cx.now - holder.warn_at + cx.warn_after;
                cx.report(name, holder.ticket.origin, EventKind::HeldTooLong { held });
                holder.warn_at = Moment::NEVER;
            }
        }
    }

    fn renewal_failed(&mut self, name: &Name, attempt: u32, failure: Failure, cx: &mut Context) {
        if self.exchange.accept(attempt) {
            if self.exchange.failures == 0
                && let Some(ticket) = self.tickets().next()
            {
                let cause = failure.cause;
                cx.report(name, ticket.origin, EventKind::RenewalFailed { cause });
            }
            self.renew_at = self.exchange.back_off(self.renewal_gap(cx) / 2, cx.now);
        }
    }
}

impl Gate {
    pub(super) fn open_grant(
        &mut self,
        mut exchange: Exchange,
        waiter: Waiter,
        token: u64,
        proved: Moment,
        pushed: bool,
        cx: &mut Context,
    ) {
        let owner = exchange.owner();
        (exchange.in_flight, exchange.failures) = (false, 0);
        let mut grant = Box::new(Grant {
            exchange,
            kind: waiter.terms.kind,
            proved,
            keep_until: Moment::default(),
            holders: SmallVec::new(),
            token: token.saturating_mul(TOKENS_PER_GRANT),
            entries: 0,
            turn_ends: if waiter.terms.fair {
                cx.now
            } else {
                cx.now + TURN
            },
            renew_at: Moment::NEVER,
            downgrading: false,
            pending: Vec::new(),
        });
        grant.admit(waiter, cx);
        let gap = grant.renewal_gap(cx);
        grant.renew_at = batched(
            cx.now,
            if pushed {
                gap.min(FIRST_RENEWAL_OF_PUSHED)
            } else {
                gap
            },
        );
        grant.arm(&self.name, cx);
        self.grants.insert(owner, grant);
        self.newest_grant = owner;
    }

    /// Starts a fixed lease. Until then the hold is renewed as an automatic one is.
    pub(in crate::engine) fn start_lease(&mut self, ticket: &Ticket, cx: &mut Context) {
        let Some(grant) = self.grants.get_mut(ticket.owner()) else {
            return;
        };
        if let Some(holder) = grant
            .holders
            .iter_mut()
            .rfind(|held| held.ticket.id == ticket.id)
        {
            holder.lease_ends = cx.now + grant.kind.ttl;
            ticket.end_lease_at(holder.lease_ends);
            grant.arm(&self.name, cx);
        }
    }

    pub(in crate::engine) fn change(
        &mut self,
        ticket: &Ticket,
        change: Change,
        caller: Caller,
        cx: &mut Context,
    ) {
        // Without its grant the ticket is lost, which the caller finds when it looks.
        let Some(grant) = self.grants.get_mut(ticket.owner()) else {
            return cx.tell(caller, Ok(()));
        };
        if let Change::Downgrade = change {
            grant.kind.access = Access::Read;
            grant.downgrading = true;
        }
        grant.turn_ends = cx.now;
        let attempt = grant.exchange.attempt.wrapping_add(1);
        grant.pending.push(Pending {
            change,
            caller,
            attempt,
            give_up: cx.now + cx.response_timeout,
        });
        grant.renew(&self.name, cx);
        grant.arm(&self.name, cx);
    }

    pub(super) fn admit_readers(&mut self, cx: &mut Context) {
        let owner = self.newest_grant;
        while self
            .grants
            .get(owner)
            .is_some_and(|grant| grant.kind.access == Access::Read)
            && self.hand_over(owner, cx)
        {}
    }

    /// Whether a caller of this kind is about to get the name from a local holder.
    pub(super) fn awaits_hand_over(&self, kind: Kind, now: Moment) -> bool {
        self.grants
            .get(self.newest_grant)
            .is_some_and(|grant| grant.is_open_to(kind, now))
            && self.is_taken_here(kind.access, now)
    }

    /// Lets the first in line enter under this grant, if its turn allows.
    fn hand_over(&mut self, owner: Owner, cx: &mut Context) -> bool {
        if let Some(next) = self.first_in_line()
            && self
                .grants
                .get(owner)
                .is_some_and(|grant| grant.is_open_to(next.terms.kind, cx.now))
            && let Some(next) = self.take_waiter(next.ticket.id, cx)
            && let Some(grant) = self.grants.get_mut(owner)
        {
            grant.admit(*next, cx);
            return true;
        }
        false
    }

    /// Takes `caller` if there is a release for it to await.
    pub(super) fn leave_grant(
        &mut self,
        ticket: &Ticket,
        caller: &mut Option<Caller>,
        cx: &mut Context,
    ) {
        let owner = ticket.owner();
        let Some(grant) = self.grants.get_mut(owner) else {
            return;
        };
        let Some(index) = grant.tickets().position(|held| held.id == ticket.id) else {
            return;
        };
        grant.holders.swap_remove(index);
        if grant.holders.is_empty() && !self.hand_over(owner, cx) {
            self.close_grant(owner, caller.take(), cx);
        }
    }

    pub(super) fn answer_grant(
        &mut self,
        request: &Request,
        answer: Result<Reply, Failure>,
        cx: &mut Context,
    ) {
        // Answers to the claims that came before the grant say nothing new.
        let (Some(grant), Op::Extend { .. }) = (self.grants.get_mut(request.owner), request.op)
        else {
            return;
        };
        match answer {
            Ok(Reply::Done) => {
                self.evidence.answered(request.sent);
                grant.extended(request, cx);
            }
            Ok(_) => return self.lose_grant(request.owner, LossReason::Vanished, cx),
            Err(failure) => grant.renewal_failed(&self.name, request.attempt, failure, cx),
        }
        grant.arm(&self.name, cx);
    }

    pub(super) fn grant_timer(&mut self, owner: Owner, cx: &mut Context) {
        self.expire_grant(owner, cx);
        let Some(grant) = self.grants.get_mut(owner) else {
            return;
        };
        grant.report_long_holds(&self.name, cx);
        let timeout = cx.response_timeout;
        for pending in grant
            .pending
            .extract_if(.., |pending| pending.give_up <= cx.now)
            .collect::<Vec<_>>()
        {
            cx.tell(
                pending.caller,
                Err(Failure::silence(timeout).to_error(&self.name)),
            );
        }
        if grant.exchange.in_flight && grant.exchange.sent + timeout <= cx.now {
            grant.renewal_failed(
                &self.name,
                grant.exchange.attempt,
                Failure::silence(timeout),
                cx,
            );
        }
        if !grant.exchange.in_flight && grant.renew_at <= cx.now {
            grant.renew(&self.name, cx);
        }
        grant.arm(&self.name, cx);
    }

    /// Ends the holds whose time is up, before any late answer could revive them.
    pub(super) fn expire_grant(&mut self, owner: Owner, cx: &mut Context) {
        let Some(grant) = self.grants.get_mut(owner) else {
            return;
        };
        let ended = cx.now.min(grant.proved);
        grant.holders.retain(|holder| {
            if holder.lease_ends <= ended {
                cx.lose(&holder.ticket, LossReason::LeaseEnded);
            }
            holder.lease_ends > ended
        });
        if grant.holders.is_empty() || grant.proved <= cx.now {
            self.lose_grant(owner, LossReason::NotRenewed, cx);
        }
    }

    pub(super) fn lose_grant(&mut self, owner: Owner, reason: LossReason, cx: &mut Context) {
        let Some(grant) = self.grants.get_mut(owner) else {
            return;
        };
        grant.tickets().for_each(|ticket| cx.lose(ticket, reason));
        for pending in grant.pending.drain(..) {
            cx.tell(
                pending.caller,
                Err(Loss {
                    name: self.name.clone(),
                    reason,
                }
                .to_error(false)),
            );
        }
        self.close_grant(owner, None, cx);
    }

    fn close_grant(&mut self, owner: Owner, caller: Option<Caller>, cx: &mut Context) {
        if let Some(grant) = self.grants.remove(owner) {
            self.give_back(*grant, caller, cx);
            self.refresh_oldest_bid(cx);
        }
    }
}
