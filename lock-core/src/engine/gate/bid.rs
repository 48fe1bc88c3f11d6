//! Asking the store for a name, and keeping a place in its queue.

use std::time::Duration;

use super::exchange::{Exchange, batched};
use super::grant::{is_enough_to_enter, proved_by};
use super::{Gate, Kind};
use crate::clock::Moment;
use crate::engine::context::Context;
use crate::engine::ticket::TicketId;
use crate::error::LockError;
use crate::store::{Claim, Effect, Failure, Fault, IfTaken, Op, Owner, Reply};

pub(super) const REFRESH_EVERY: Duration = Duration::from_secs(1);
pub(super) const MAX_BACKOFF: Duration = Duration::from_millis(250);

pub(super) struct Bid {
    pub(super) exchange: Exchange,
    pub(super) kind: Kind,
    pub(super) footprint: Footprint,
    /// The waiter that enters when it is granted.
    bidder: TicketId,
}

/// What an owner's claims may have left in the store.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Footprint {
    /// The store has answered, so no later claim may create the owner.
    pub(super) known: bool,
    /// There may be a hold or a queue entry.
    pub(super) present: bool,
    /// A creating claim may still arrive.
    pub(super) needs_seal: bool,
}

impl Footprint {
    pub(super) fn record(&mut self, answer: &Result<Reply, Failure>) {
        match answer {
            // Any reply means that the claim's seal, if it had one, is in place.
            Ok(reply) => {
                let present = matches!(reply, Reply::Granted { .. } | Reply::Queued { .. });
                *self = Self {
                    known: true,
                    present,
                    needs_seal: false,
                };
            }
            Err(failure) => {
                self.present |= failure.effect != Effect::None;
                self.needs_seal |= failure.effect == Effect::Unknown && !self.known;
            }
        }
    }
}

impl Gate {
    pub(super) fn place_bid(&mut self, bidder: TicketId, cx: &mut Context) {
        let Some(waiter) = self.waiters.get_mut(bidder) else {
            return;
        };
        let owner = cx.next_id();
        waiter.bid = Some(owner);
        let (exchange, kind) = (Exchange::new(owner), waiter.terms.kind);
        let bid = Bid {
            exchange,
            kind,
            footprint: Footprint::default(),
            bidder,
        };
        self.bids.insert(owner, Box::new(bid));
        self.refresh_bid(owner, cx);
    }

    /// Sends the bid's claim now, or as soon as the one in flight is answered.
    pub(super) fn refresh_bid(&mut self, owner: Owner, cx: &mut Context) {
        let Some(bid) = self.bids.get_mut(owner) else {
            return;
        };
        if bid.exchange.in_flight {
            bid.exchange.again = true;
            return;
        }
        let speaks_for_line = self.bidders.first() == Some(bid.bidder);
        let waiters = 1 + if speaks_for_line { self.line.len() } else { 0 };
        let claim = Claim {
            access: bid.kind.access,
            ttl: bid.kind.ttl,
            if_taken: if self.overdue.contains(bid.bidder) {
                IfTaken::Leave
            } else {
                IfTaken::Queue
            },
            create: !bid.footprint.known,
            seal: bid.footprint.needs_seal,
            waiters: u32::try_from(waiters).unwrap_or(u32::MAX),
        };
        bid.exchange.send(&self.name, Op::Claim(claim), cx);
    }

    /// The name may have come free, and a notice may not come.
    pub(super) fn refresh_oldest_bid(&mut self, cx: &mut Context) {
        if let Some(owner) = self.bids.first() {
            self.refresh_bid(owner, cx);
        }
    }

    pub(super) fn bid_timer(&mut self, owner: Owner, cx: &mut Context) {
        match self.bids.get(owner).map(|bid| &bid.exchange) {
            Some(exchange) if exchange.in_flight => {
                let silence = Failure::silence(cx.response_timeout);
                self.answer_bid(owner, exchange.attempt, Err(silence), cx);
            }
            Some(_) => self.refresh_bid(owner, cx),
            None => {}
        }
    }

    pub(super) fn answer_bid(
        &mut self,
        owner: Owner,
        attempt: u32,
        answer: Result<Reply, Failure>,
        cx: &mut Context,
    ) {
        let Some(bid) = self.bids.get_mut(owner) else {
            return;
        };
        if !bid.exchange.accept(attempt) {
            return;
        }
        bid.footprint.record(&answer);
        let (sent, kind, bidder) = (bid.exchange.sent, bid.kind, bid.bidder);
        match answer {
            Ok(Reply::Granted { token }) => {
                let proved = proved_by(sent, kind.ttl, cx);
                if is_enough_to_enter(proved, kind, cx.now) {
                    self.win(owner, token, proved, false, cx);
                } else {
                    let (took, ttl) = (cx.now - sent, kind.ttl);
                    let message =
                        format!("the store took {took:.0?} to grant a lease of {ttl:.0?}");
                    self.retry_bid(
                        owner,
                        Failure::new(Fault::Transient, Effect::Ran, message),
                        cx,
                    );
                }
            }
            Ok(Reply::Queued { retry_in }) => {
                self.evidence.refused(sent, None);
                bid.exchange.failures = 0;
                if bid.exchange.again {
                    return self.refresh_bid(owner, cx);
                }
                let expiry = retry_in.map_or(Moment::NEVER, |gap| cx.now + gap + EXPIRY_SLACK);
                bid.exchange
                    .timer
                    .set(&self.name, batched(sent, REFRESH_EVERY).min(expiry), cx);
            }
            Ok(Reply::Busy) => {
                self.evidence.refused(sent, Some(kind.access));
                self.restart_bid(owner, cx);
                self.refuse_if_overdue(bidder, cx);
            }
            Ok(Reply::Gone) => self.restart_bid(owner, cx),
            Ok(Reply::OtherPermits { requested, in_use }) => {
                self.restart_bid(owner, cx);
                let name = self.name.to_string();
                self.refuse(
                    bidder,
                    LockError::PermitsMismatch {
                        name,
                        requested,
                        in_use,
                    },
                    cx,
                );
            }
            Ok(other) => self.refuse_all(&other.into_error(&self.name), cx),
            Err(failure) if failure.fault == Fault::Transient => self.retry_bid(owner, failure, cx),
            Err(failure) => self.refuse_all(&failure.to_error(&self.name), cx),
        }
    }

    pub(super) fn pushed_grant(
        &mut self,
        owner: Owner,
        attempt: u32,
        token: u64,
        valid: Duration,
        cx: &mut Context,
    ) {
        let Some(bid) = self.bids.get_mut(owner) else {
            return;
        };
        let proved = proved_by(bid.exchange.sent, valid, cx);
        if attempt == bid.exchange.attempt && is_enough_to_enter(proved, bid.kind, cx.now) {
            self.win(owner, token, proved, true, cx);
        } else {
            // That grant may have expired and its token been overtaken, so only a claim will do.
            self.refresh_bid(owner, cx);
        }
    }

    /// Gives up the owner, and sends its bidder back to the line for a new one.
    pub(super) fn restart_bid(&mut self, owner: Owner, cx: &mut Context) {
        if let Some(bid) = self.bids.remove(owner) {
            self.line_up(bid.bidder);
            self.withdraw(*bid, cx);
        }
    }

    /// The bidder has gone: the next in line inherits the place in the queue if it can use it.
    pub(super) fn pass_on_bid(&mut self, owner: Owner, fair: bool, cx: &mut Context) {
        let Some(mut bid) = self.bids.remove(owner) else {
            return;
        };
        let is_live = bid.exchange.in_flight || bid.footprint.present;
        match self.line.first().and_then(|id| self.waiters.get_mut(id)) {
            Some(next) if !fair && is_live && next.terms.kind == bid.kind => {
                next.bid = Some(owner);
                bid.bidder = next.ticket.id;
                self.line.remove(bid.bidder);
                self.bidders.insert(bid.bidder, ());
                self.bids.insert(owner, bid);
            }
            _ => self.withdraw(*bid, cx),
        }
    }

    fn retry_bid(&mut self, owner: Owner, failure: Failure, cx: &mut Context) {
        self.evidence.failed(cx.now, failure);
        if let Some(bid) = self.bids.get_mut(owner) {
            let due = bid.exchange.back_off(MAX_BACKOFF, cx.now);
            bid.exchange.timer.set(&self.name, due, cx);
        }
    }

    fn win(&mut self, owner: Owner, token: u64, proved: Moment, pushed: bool, cx: &mut Context) {
        let Some(bid) = self.bids.remove(owner) else {
            return;
        };
        self.evidence.answered(bid.exchange.sent);
        if let Some(waiter) = self.take_waiter(bid.bidder, cx) {
            self.open_grant(bid.exchange, *waiter, token, proved, pushed, cx);
        }
    }
}

/// Asking a little after an expiry finds the name free; asking on the dot may not.
const EXPIRY_SLACK: Duration = Duration::from_millis(2);
