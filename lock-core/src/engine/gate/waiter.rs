//! Callers that wait, and what they are told when their time is up.
//!
//! `Busy` needs evidence that someone holds the name. A waiter whose deadline passes with none is
//! *overdue*: it stays until the store has spoken, or until its first attempt has had its time.

use std::sync::Arc;
use std::time::Duration;

use super::bid::REFRESH_EVERY;
use super::{Gate, Terms};
use crate::clock::Moment;
use crate::engine::context::{Caller, Context};
use crate::engine::ticket::{Ticket, TicketId};
use crate::engine::timers::Timer;
use crate::error::LockError;
use crate::store::{Access, Failure, Owner};

pub(super) struct Waiter {
    pub(super) ticket: Arc<Ticket>,
    pub(super) terms: Terms,
    pub(super) caller: Caller,
    pub(super) bid: Option<Owner>,
    arrived: Moment,
    timer: Timer,
}

/// What the store last said about the name. Each time is that of the request's sending.
#[derive(Default)]
pub(super) struct Evidence {
    answered: Option<Moment>,
    /// To whom the name was refused; `None` for everyone.
    refused: Option<(Moment, Option<Access>)>,
    /// Set until the next answer, with the time at which it became known.
    failure: Option<Box<(Moment, Failure)>>,
}

impl Evidence {
    pub(super) fn answered(&mut self, sent: Moment) {
        self.answered = self.answered.max(Some(sent));
        self.failure = None;
    }

    pub(super) fn refused(&mut self, sent: Moment, to: Option<Access>) {
        self.answered(sent);
        self.refused = Some((sent, to));
    }

    pub(super) fn failed(&mut self, now: Moment, failure: Failure) {
        self.failure = Some(Box::new((now, failure)));
    }
}

impl Gate {
    pub(super) fn add_waiter(
        &mut self,
        ticket: Arc<Ticket>,
        terms: Terms,
        caller: Caller,
        cx: &mut Context,
    ) {
        let id = ticket.id;
        let mut timer = Timer::new(id);
        if terms.deadline <= cx.now {
            self.overdue.insert(id, ());
            timer.set(&self.name, cx.now + cx.response_timeout, cx);
        } else {
            // A short wait may end before the next routine refresh is answered, so it asks by itself.
            let ask_at = cx.now + cx.response_timeout / 2;
            let is_short = terms.deadline < ask_at + REFRESH_EVERY;
            let due = if is_short { ask_at } else { Moment::NEVER };
            timer.set(&self.name, due.min(terms.deadline), cx);
        }
        let waiter = Waiter {
            ticket,
            terms,
            caller,
            bid: None,
            arrived: cx.now,
            timer,
        };
        self.waiters.insert(id, Box::new(waiter));
        self.line_up(id);
    }

    /// Puts a waiter without a bid where its arrival entitles it to be.
    pub(super) fn line_up(&mut self, id: TicketId) {
        let Some(waiter) = self.waiters.get_mut(id) else {
            return;
        };
        waiter.bid = None;
        self.bidders.remove(id);
        if waiter.terms.fair {
            &mut self.fair_line
        } else {
            &mut self.line
        }
        .insert(id, ());
    }

    /// Takes a waiter out of the gate. Its bid, if it has one, is passed on or withdrawn.
    pub(super) fn take_waiter(&mut self, id: TicketId, cx: &mut Context) -> Option<Box<Waiter>> {
        let mut waiter = self.waiters.remove(id)?;
        waiter.timer.clear(cx);
        for set in [
            &mut self.line,
            &mut self.fair_line,
            &mut self.bidders,
            &mut self.overdue,
        ] {
            set.remove(id);
        }
        if let Some(owner) = waiter.bid {
            self.pass_on_bid(owner, waiter.terms.fair, cx);
        }
        Some(waiter)
    }

    pub(super) fn refuse(&mut self, id: TicketId, error: LockError, cx: &mut Context) {
        if let Some(waiter) = self.take_waiter(id, cx) {
            cx.tell(waiter.caller, Err(error));
        }
    }

    pub(super) fn waiter_timer(&mut self, id: TicketId, cx: &mut Context) {
        if let Some(waiter) = self.waiters.get_mut(id)
            && cx.now < waiter.terms.deadline
        {
            waiter.timer.set(&self.name, waiter.terms.deadline, cx);
            self.ask_for(id, cx);
        } else if let Some(error) = self.refusal(id, cx) {
            self.refuse(id, error, cx);
        } else if let Some(waiter) = self.waiters.get_mut(id) {
            waiter
                .timer
                .set(&self.name, waiter.arrived + cx.response_timeout, cx);
            self.overdue.insert(id, ());
        }
    }

    pub(super) fn refuse_overdue(&mut self, cx: &mut Context) {
        while let Some(id) = self.overdue.first()
            && self.refuse_if_overdue(id, cx)
        {}
    }

    pub(super) fn refuse_if_overdue(&mut self, id: TicketId, cx: &mut Context) -> bool {
        let error = self.overdue.contains(id).then(|| self.refusal(id, cx));
        error
            .flatten()
            .map(|error| self.refuse(id, error, cx))
            .is_some()
    }

    pub(super) fn ask_for_overdue(&mut self, cx: &mut Context) {
        if let Some(id) = self.overdue.first() {
            self.ask_for(id, cx);
        }
    }

    /// Gets a waiter an answer from after its arrival, sooner than the next refresh.
    fn ask_for(&mut self, id: TicketId, cx: &mut Context) {
        if let Some(waiter) = self.waiters.get(id)
            && let Some(owner) = waiter.bid.or_else(|| self.first_in_line()?.bid)
            && self
                .bids
                .get(owner)
                .is_some_and(|bid| bid.exchange.sent < waiter.arrived)
        {
            self.refresh_bid(owner, cx);
        }
    }

    /// Whether holders in this process leave no room for `access`.
    pub(super) fn is_taken_here(&self, access: Access, now: Moment) -> bool {
        self.grants.values().next().is_some_and(|grant| {
            let held = grant.kind.access;
            // Callers that disagree on the permits should hear that from the store.
            let disagree =
                matches!((held, access), (Access::Permit(a), Access::Permit(b)) if a != b);
            now < grant.proved && !disagree && !held.admits(self.grants.len(), access)
        })
    }

    /// What to tell a waiter whose deadline has passed, if that is known yet.
    fn refusal(&self, id: TicketId, cx: &Context) -> Option<LockError> {
        let waiter = self.waiters.get(id)?;
        let access = waiter.terms.kind.access;
        let waited: Duration = cx.now - waiter.arrived;
        let busy = || {
            Some(LockError::Busy {
                name: self.name.to_string(),
                waited,
            })
        };
        let out_of_time = waited >= cx.response_timeout;
        let counts = |sent: Moment| {
            sent >= waiter.arrived && cx.now - sent <= REFRESH_EVERY + cx.response_timeout / 2
        };
        let applies =
            |to: Option<Access>| access.is_exclusive() || to.is_none_or(|to| to == access);

        if self.is_taken_here(access, cx.now) {
            return busy();
        }
        if let Some((known, failure)) = self.evidence.failure.as_deref() {
            return (*known > waiter.arrived || out_of_time).then(|| failure.to_error(&self.name));
        }
        if self
            .evidence
            .refused
            .is_some_and(|(sent, to)| counts(sent) && applies(to))
        {
            return busy();
        }
        if !out_of_time {
            return None;
        }
        // A store that answers has been serving the callers ahead of this one.
        if self.evidence.answered.is_some_and(counts) {
            return busy();
        }
        Some(Failure::silence(cx.response_timeout).to_error(&self.name))
    }
}
