//! The state that a gate shares with one caller, and the alarm that tells a hold of its loss.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use crate::clock::Moment;
use crate::error::{LockError, LossReason};
use crate::store::{Name, Owner};
use crate::telemetry::{EventKind, LockEvent, Origin};

/// Rises in order of arrival.
pub(crate) type TicketId = u64;

/// One caller's interest in one name, from its arrival to its leaving.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub(crate) id: TicketId,
    pub(crate) name: Name,
    pub(super) origin: Origin,
    loss_is_unreported: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// The grant that it holds under, or 0.
    owner: Owner,
    token: u64,
    entered: Moment,
    handed_over: bool,
    proved: Moment,
    lease_ends: Moment,
    lost: Option<LossReason>,
    alarms: Alarms,
}

/// Alarms that have gone off, to be rung once no mutex is held.
pub(crate) type Alarms = SmallVec<[Arc<Alarm>; 1]>;

impl Ticket {
    pub(super) fn new(id: TicketId, name: Name, origin: Origin) -> Self {
        let state = State {
            owner: 0,
            token: 0,
            entered: Moment::default(),
            handed_over: false,
            proved: Moment::default(),
            lease_ends: Moment::NEVER,
            lost: None,
            alarms: Alarms::new(),
        };
        Self {
            id,
            name,
            origin,
            loss_is_unreported: AtomicBool::new(false),
            state: Mutex::new(state),
        }
    }

    pub(crate) fn token(&self) -> u64 {
        self.state.lock().token
    }

    pub(crate) fn was_handed_over(&self) -> bool {
        self.state.lock().handed_over
    }

    /// Until when the hold is valid. Past that it is lost for good, whatever is proved later.
    pub(crate) fn valid_until(&self, now: Moment) -> Result<Moment, LossReason> {
        let mut state = self.state.lock();
        if let Some(reason) = state.lost {
            return Err(reason);
        }
        let (deadline, reason) = if state.lease_ends <= state.proved {
            (state.lease_ends, LossReason::LeaseEnded)
        } else {
            (state.proved, LossReason::NotRenewed)
        };
        if now < deadline {
            return Ok(deadline);
        }
        let alarms = state.lose(self, reason);
        drop(state);
        alarms.iter().for_each(|alarm| alarm.ring());
        Err(reason)
    }

    pub(crate) fn add_alarm(&self, alarm: &Arc<Alarm>) {
        self.state.lock().alarms.push(alarm.clone());
    }

    pub(crate) fn remove_alarm(&self, alarm: &Arc<Alarm>) {
        let alarms = &mut self.state.lock().alarms;
        if let Some(index) = alarms.iter().rposition(|other| Arc::ptr_eq(other, alarm)) {
            alarms.swap_remove(index);
        }
    }

    pub(super) fn owner(&self) -> Owner {
        self.state.lock().owner
    }

    pub(super) fn admit(
        &self,
        owner: Owner,
        token: u64,
        proved: Moment,
        now: Moment,
        handed_over: bool,
    ) {
        let state = &mut *self.state.lock();
        (state.owner, state.token, state.proved) = (owner, token, proved);
        (state.entered, state.handed_over) = (now, handed_over);
    }

    pub(super) fn prove(&self, until: Moment) {
        self.state.lock().proved = until;
    }

    pub(super) fn end_lease_at(&self, end: Moment) {
        self.state.lock().lease_ends = end;
    }

    pub(super) fn lose(&self, reason: LossReason) -> Alarms {
        self.state.lock().lose(self, reason)
    }

    /// The gate and the holder can each be the first to find a loss; only one gets to report it.
    pub(super) fn take_loss_report(&self, now: impl FnOnce() -> Moment) -> Option<LockEvent> {
        let unreported = &self.loss_is_unreported;
        if !(unreported.load(Ordering::Relaxed) && unreported.swap(false, Ordering::Relaxed)) {
            return None;
        }
        let state = self.state.lock();
        let (reason, held) = (state.lost?, now() - state.entered);
        Some(LockEvent::new(
            &self.name,
            self.origin,
            EventKind::Lost { reason, held },
        ))
    }
}

impl State {
    fn lose(&mut self, ticket: &Ticket, reason: LossReason) -> Alarms {
        if self.lost.is_none() {
            ticket.loss_is_unreported.store(true, Ordering::Relaxed);
        }
        let reason = *self.lost.get_or_insert(reason);
        for alarm in &self.alarms {
            alarm.set(&ticket.name, reason);
        }
        std::mem::take(&mut self.alarms)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Loss {
    pub(crate) name: Name,
    pub(crate) reason: LossReason,
}

impl Loss {
    pub(crate) fn to_error(&self, finished: bool) -> LockError {
        LockError::Lost {
            name: self.name.to_string(),
            reason: self.reason,
            finished,
        }
    }
}

/// Goes off at the first loss among the tickets that it was added to.
#[derive(Debug, Default)]
pub(crate) struct Alarm {
    loss: OnceLock<Loss>,
    bell: Notify,
}

impl Alarm {
    pub(crate) fn loss(&self) -> Option<&Loss> {
        self.loss.get()
    }

    pub(crate) async fn wait(&self) -> &Loss {
        loop {
            let rung = self.bell.notified();
            match self.loss() {
                Some(loss) => return loss,
                None => rung.await,
            }
        }
    }

    pub(crate) fn set(&self, name: &Name, reason: LossReason) {
        self.loss.get_or_init(|| Loss {
            name: name.clone(),
            reason,
        });
    }

    pub(crate) fn ring(&self) {
        self.bell.notify_waiters();
    }
}
