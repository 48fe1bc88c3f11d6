//! What a gate is told about the world, and where it leaves its actions.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::ticket::{Alarm, Ticket};
use super::timers::Timers;
use crate::clock::Moment;
use crate::error::{LockError, LossReason};
use crate::store::{Name, Requests};
use crate::telemetry::{EventKind, LockEvent, Origin};

pub(crate) type Verdict = Result<(), LockError>;

/// Where a caller awaits the end of one step: entering, a confirmation, or leaving.
pub(crate) type Caller = oneshot::Sender<Verdict>;

pub(super) struct Context {
    pub(super) now: Moment,
    /// How long a request may go unanswered, which is also what a first attempt may take.
    pub(super) response_timeout: Duration,
    /// The longest gap between two renewals of one hold.
    pub(super) heartbeat: Duration,
    /// How long a hold may last before it is reported.
    pub(super) warn_after: Duration,
    /// The most that one request proves, however long a lease it asks for.
    pub(super) longest_proof: Duration,
    /// Where in the program the callers that arrive next come from.
    pub(super) origin: Origin,
    pub(super) timers: Timers,
    pub(super) actions: Actions,
    last_id: u64,
}

/// What is to be done once the gates are unlocked.
#[derive(Default)]
pub(super) struct Actions {
    pub(super) requests: Requests,
    pub(super) verdicts: SmallVec<[(Caller, Verdict); 1]>,
    pub(super) alarms: Vec<Arc<Alarm>>,
    pub(super) incidents: Vec<LockEvent>,
}

impl Context {
    pub(super) fn new(response_timeout: Duration) -> Self {
        Self {
            now: Moment::default(),
            response_timeout,
            heartbeat: Duration::ZERO,
            warn_after: Duration::MAX,
            longest_proof: Duration::MAX,
            origin: Origin::default(),
            timers: Timers::default(),
            actions: Actions::default(),
            last_id: 0,
        }
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn tell(&mut self, caller: Caller, verdict: Verdict) {
        self.actions.verdicts.push((caller, verdict));
    }

    pub(super) fn lose(&mut self, ticket: &Ticket, reason: LossReason) {
        self.actions.alarms.extend(ticket.lose(reason));
        self.actions
            .incidents
            .extend(ticket.take_loss_report(|| self.now));
    }

    /// Notes something that an operator should hear of.
    pub(super) fn report(&mut self, name: &Name, origin: Origin, kind: EventKind) {
        self.actions
            .incidents
            .push(LockEvent::new(name, origin, kind));
    }
}
