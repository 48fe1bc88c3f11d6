//! The gate: one state machine per name and process, with no I/O and no clock of its own.
//!
//! Local callers wait here in order, and the process deals with the store for all of them. Each
//! owner passes through up to three stages, a file each:
//!
//! - a [`Bid`] asks for the name and keeps its place in the store's queue;
//! - a [`Grant`] holds it and is renewed. For one short *turn* it passes from caller to caller
//!   with no round trip, or takes in further readers;
//! - a [`Release`] gives it back, and is resent until the store has heard.
//!
//! Turns are bounded and the store's queue is first in, first out, so no process starves. A fair
//! caller has a bid of its own and no turn. After every event, [`Gate::settle`] serves the line.

mod bid;
mod exchange;
mod grant;
mod release;
mod waiter;

use std::sync::Arc;
use std::time::Duration;

use self::bid::Bid;
pub(crate) use self::grant::Change;
use self::grant::Grant;
use self::release::Release;
use self::waiter::{Evidence, Waiter};
use super::context::{Caller, Context};
use super::id_map::{IdMap, IdSet};
use super::ticket::Ticket;
use crate::clock::Moment;
use crate::error::{LockError, LossReason};
use crate::store::{Access, Failure, Name, Notice, Owner, Reply, Request};

/// The most bids that the waiters of one semaphore have out at once.
const MAX_PERMIT_BIDS: usize = 256;

/// What one caller asks of one name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) kind: Kind,
    pub(crate) fair: bool,
    /// When to stop waiting. If that is already past, one attempt is made.
    pub(crate) deadline: Moment,
    pub(crate) max_waiters: usize,
}

/// Callers of one kind can share a bid or a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub(crate) access: Access,
    /// The fixed lease, or the watchdog timeout.
    pub(crate) ttl: Duration,
}

pub(super) struct Gate {
    name: Name,
    waiters: IdMap<Box<Waiter>>,
    /// Waiters that are not fair and have no bid.
    line: IdSet,
    /// Fair waiters that have no bid yet.
    fair_line: IdSet,
    /// Waiters that are not fair and have a bid: the front of the line.
    bidders: IdSet,
    /// Waiters past their deadline, of whom it is not yet known whether the name is busy.
    overdue: IdSet,
    bids: IdMap<Box<Bid>>,
    grants: IdMap<Box<Grant>>,
    releases: IdMap<Box<Release>>,
    /// The latest grant, the only one that can still take in readers.
    newest_grant: Owner,
    /// Releases that nobody awaits. A new bid waits for them, or it could find our own old hold.
    unawaited_releases: u32,
    /// Those of them that this event began: a bid can follow these in the same batch.
    fresh_releases: u32,
    evidence: Evidence,
}

impl Gate {
    pub(super) fn new(name: Name) -> Self {
        Self {
            name,
            waiters: IdMap::new(),
            line: IdSet::new(),
            fair_line: IdSet::new(),
            bidders: IdSet::new(),
            overdue: IdSet::new(),
            bids: IdMap::new(),
            grants: IdMap::new(),
            releases: IdMap::new(),
            newest_grant: 0,
            unawaited_releases: 0,
            fresh_releases: 0,
            evidence: Evidence::default(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiters.is_empty() && self.grants.is_empty() && self.releases.is_empty()
    }

    pub(super) fn is_held(&self) -> bool {
        !self.grants.is_empty()
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiters.len()
    }

    /// Returns false if the caller was refused at once.
    pub(super) fn arrive(
        &mut self,
        ticket: Arc<Ticket>,
        terms: Terms,
        caller: Caller,
        cx: &mut Context,
    ) -> bool {
        let name = || self.name.to_string();
        let refusal = if terms.deadline <= cx.now && self.is_taken_here(terms.kind.access, cx.now) {
            LockError::Busy {
                name: name(),
                waited: Duration::ZERO,
            }
        } else if self.waiters.len() >= terms.max_waiters {
            LockError::Overloaded {
                name: name(),
                limit: terms.max_waiters,
            }
        } else {
            self.add_waiter(ticket, terms, caller, cx);
            return true;
        };
        cx.tell(caller, Err(refusal));
        false
    }

    /// The caller is done, whatever state it was in. `caller` hears when the name is given up.
    pub(super) fn leave(&mut self, ticket: &Ticket, mut caller: Option<Caller>, cx: &mut Context) {
        if self.take_waiter(ticket.id, cx).is_none() {
            self.leave_grant(ticket, &mut caller, cx);
        }
        if let Some(caller) = caller {
            cx.tell(caller, Ok(()));
        }
    }

    pub(super) fn answer(
        &mut self,
        request: &Request,
        answer: Result<Reply, Failure>,
        cx: &mut Context,
    ) {
        self.expire_grant(request.owner, cx);
        if self.bids.contains(request.owner) {
            self.answer_bid(request.owner, request.attempt, answer, cx);
        } else if self.grants.contains(request.owner) {
            self.answer_grant(request, answer, cx);
        } else if self.releases.contains(request.owner) {
            self.answer_release(request.owner, request.attempt, answer, cx);
        } else {
            self.release_orphan(request, &answer, cx);
        }
    }

    pub(super) fn notice(&mut self, notice: &Notice, cx: &mut Context) {
        match *notice {
            Notice::Granted {
                owner,
                attempt,
                token,
                valid,
            } => {
                self.pushed_grant(owner, attempt, token, valid, cx);
            }
            Notice::Forced { owner } => {
                self.lose_grant(owner, LossReason::Forced, cx);
                // The reply that says "granted" may still be on its way.
                self.restart_bid(owner, cx);
            }
            Notice::Freed { owner: Some(owner) } => self.refresh_bid(owner, cx),
            Notice::Freed { owner: None } => self.refresh_oldest_bid(cx),
        }
    }

    pub(super) fn timer(&mut self, id: u64, cx: &mut Context) {
        self.waiter_timer(id, cx);
        // One stage only: it may move the owner on to the next, whose timer is not yet due.
        if self.bids.contains(id) {
            self.bid_timer(id, cx);
        } else if self.grants.contains(id) {
            self.grant_timer(id, cx);
        } else {
            self.release_timer(id, cx);
        }
    }

    /// Checks every bid and grant against the store now.
    pub(super) fn recheck(&mut self, cx: &mut Context) {
        for owner in Vec::from_iter(self.bids.ids()) {
            self.refresh_bid(owner, cx);
        }
        for grant in self.grants.values_mut() {
            grant.renew_soon(&self.name, cx);
        }
    }

    pub(super) fn refuse_all(&mut self, error: &LockError, cx: &mut Context) {
        // From the back, so that no bid is passed on to a waiter who is about to go.
        while let Some(id) = self.waiters.last() {
            self.refuse(id, error.clone(), cx);
        }
    }

    /// Tells every holder that its lock is lost, but keeps the name until it has left.
    pub(super) fn signal_all(&mut self, reason: LossReason, cx: &mut Context) {
        for ticket in self.grants.values().flat_map(|grant| grant.tickets()) {
            cx.actions.alarms.extend(ticket.lose(reason));
        }
    }

    pub(super) fn lose_all(&mut self, reason: LossReason, cx: &mut Context) {
        while let Some(owner) = self.grants.first() {
            self.lose_grant(owner, reason, cx);
        }
    }

    /// Does all that the last event has made possible.
    pub(super) fn settle(&mut self, cx: &mut Context) {
        self.admit_readers(cx);
        self.refuse_overdue(cx);
        if self.unawaited_releases <= std::mem::take(&mut self.fresh_releases) {
            self.place_bids(cx);
        }
        self.ask_for_overdue(cx);
        self.fresh_releases = 0;
    }

    fn place_bids(&mut self, cx: &mut Context) {
        while let Some(id) = self.fair_line.first() {
            self.fair_line.remove(id);
            self.place_bid(id, cx);
        }
        while let Some(waiter) = self.line.first().and_then(|id| self.waiters.get(id)) {
            let (id, kind) = (waiter.ticket.id, waiter.terms.kind);
            let room = match kind.access {
                Access::Permit(permits) => MAX_PERMIT_BIDS.min(permits as usize),
                _ => 1,
            };
            if self.bidders.len() >= room || self.awaits_hand_over(kind, cx.now) {
                break;
            }
            self.line.remove(id);
            self.bidders.insert(id, ());
            self.place_bid(id, cx);
        }
    }

    /// The longest-waiting caller that is not fair.
    fn first_in_line(&self) -> Option<&Waiter> {
        let first = self
            .bidders
            .first()
            .into_iter()
            .chain(self.line.first())
            .min()?;
        self.waiters.get(first).map(Box::as_ref)
    }
}
