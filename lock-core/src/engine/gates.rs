//! All of one client's gates, with their timers. Still no I/O and no clock.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::context::{Actions, Caller, Context};
use super::gate::{Gate, Terms};
use super::ticket::Ticket;
use crate::clock::Moment;
use crate::error::LockError;
use crate::room;
use crate::store::{Event, Name};
use crate::telemetry::{EventKind, LockEvent};

/// Up to this many names, each hold is checked every second; past it, they share that rate.
const RENEWALS_PER_SECOND: usize = 2000;

/// Timers handled in one go, so that callers get the mutex in between.
const TIMERS_AT_ONCE: usize = 1000;

pub(super) struct Gates {
    gates: HashMap<Name, Box<Gate>>,
    pub(super) cx: Context,
    closed: bool,
}

impl Gates {
    pub(super) fn new(response_timeout: Duration) -> Self {
        Self {
            gates: HashMap::default(),
            cx: Context::new(response_timeout),
            closed: false,
        }
    }

    /// Sets the time of the events that follow.
    pub(super) fn advance(&mut self, now: Moment) {
        self.cx.now = now;
        let millis = 1000.max(self.gates.len() * 1000 / RENEWALS_PER_SECOND);
        self.cx.heartbeat = Duration::from_millis(millis as u64);
    }

    pub(super) fn take_actions(&mut self) -> Actions {
        std::mem::take(&mut self.cx.actions)
    }

    /// Runs one event on one name's gate, which exists only while it has something to do.
    pub(super) fn with<T>(
        &mut self,
        name: &Name,
        event: impl FnOnce(&mut Gate, &mut Context) -> T,
    ) -> T {
        let gate = match self.gates.get_mut(name) {
            Some(gate) => gate,
            None => (self.gates.entry(name.clone())).or_insert(Box::new(Gate::new(name.clone()))),
        };
        let result = event(gate, &mut self.cx);
        gate.settle(&mut self.cx);
        if gate.is_idle() {
            self.gates.remove(name);
        }
        result
    }

    pub(super) fn with_each(&mut self, mut event: impl FnMut(&Name, &mut Gate, &mut Context)) {
        self.gates.retain(|name, gate| {
            event(name, gate, &mut self.cx);
            gate.settle(&mut self.cx);
            !gate.is_idle()
        });
    }

    /// Returns the caller's ticket, and false if it was refused at once.
    pub(super) fn arrive(
        &mut self,
        name: &Name,
        terms: Terms,
        caller: Caller,
    ) -> (Arc<Ticket>, bool) {
        let ticket = Arc::new(Ticket::new(self.cx.next_id(), name.clone(), self.cx.origin));
        if self.closed {
            self.cx.tell(caller, Err(LockError::shutdown(name)));
            return (ticket, false);
        }
        let waits = self.with(name, |gate, cx| {
            gate.arrive(ticket.clone(), terms, caller, cx)
        });
        (ticket, waits)
    }

    pub(super) fn handle(&mut self, event: Event) {
        match event {
            Event::Answer(request, answer) => {
                self.with(&request.name, |gate, cx| gate.answer(&request, answer, cx));
            }
            Event::Notice(name, notice) => self.with(&name, |gate, cx| gate.notice(&notice, cx)),
            Event::Reconnected => {
                let reconnected = LockEvent::of_client(EventKind::Reconnected);
                self.cx.actions.incidents.push(reconnected);
                self.with_each(|_, gate, cx| gate.recheck(cx));
            }
        }
    }

    pub(super) fn next_timer(&self) -> Moment {
        self.cx.timers.next_due()
    }

    /// Handles some of the timers that are due. `elsewhere` may claim an id as not a gate's.
    pub(super) fn fire_timers(&mut self, mut elsewhere: impl FnMut(u64) -> bool) {
        for _ in 0..TIMERS_AT_ONCE {
            let Some((id, name)) = self.cx.timers.pop_due(self.cx.now) else {
                break;
            };
            if !elsewhere(id) {
                self.with(&name, |gate, cx| gate.timer(id, cx));
            }
        }
        room::trim(&mut self.gates);
    }

    /// Refuses every waiter, now and from now on.
    pub(super) fn close(&mut self) {
        self.closed = true;
        self.with_each(|name, gate, cx| gate.refuse_all(&LockError::shutdown(name), cx));
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn is_idle(&self) -> bool {
        self.gates.is_empty()
    }

    pub(super) fn holds_any(&self) -> bool {
        self.gates.values().any(|gate| gate.is_held())
    }
}
