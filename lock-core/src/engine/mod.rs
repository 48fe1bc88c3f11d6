//! Joins the gates to the clock, the store and the callers.

mod context;
mod gate;
mod gates;
mod id_map;
mod keeper;
#[cfg(test)]
mod simulation;
mod tenure;
mod ticket;
mod timers;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use self::context::Actions;
pub(crate) use self::gate::{Change, Kind, Terms};
use self::gates::Gates;
pub(crate) use self::keeper::Keeper;
pub(crate) use self::tenure::{Tenure, Tenures};
pub(crate) use self::ticket::{Alarm, Loss, Ticket};
use self::timers::Timer;
use crate::clock::Moment;
use crate::error::LockError;
use crate::store::{Event, Failure, Name, Op, Reply, Request, Route, Store};
use crate::telemetry::Telemetry;

pub(crate) struct Engine {
    state: Mutex<State>,
    store: Box<dyn Store>,
    keeper_runtime: Handle,
    wake_keeper: Notify,
    pub(crate) telemetry: Arc<Telemetry>,
}

struct State {
    gates: Gates,
    /// Requests that belong to no gate, such as an inspection.
    calls: HashMap<u64, Call>,
    keeper_wakes_at: Moment,
}

struct Call {
    timer: Timer,
    caller: oneshot::Sender<Result<Reply, Failure>>,
}

impl Engine {
    /// Sends one request that is not resent, and awaits its reply.
    pub(crate) async fn call(&self, name: &Name, op: Op) -> Result<Reply, LockError> {
        self.step(Route::Here, |state| state.call(name, op)).await
    }

    /// As [`call`](Self::call) for each of `names`, in one batch.
    pub(crate) async fn call_each(&self, names: &[Name], op: Op) -> Vec<Result<Reply, LockError>> {
        let calls = self.step(Route::Here, |state| {
            Vec::from_iter(names.iter().map(|name| state.call(name, op)))
        });
        let mut replies = Vec::with_capacity(calls.len());
        for call in calls {
            replies.push(call.await);
        }
        replies
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Runs `work` on the keeper, so that its connections need no runtime of the caller's.
    pub(crate) async fn on_keeper<F>(&self, work: F) -> Result<F::Output, LockError>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let outcome = self.keeper_runtime.spawn(work).await;
        outcome.map_err(|_| LockError::shutdown("*"))
    }

    pub(crate) fn local_waiters(&self, name: &Name) -> usize {
        self.step(Route::Here, |state| {
            state.gates.with(name, |gate, _| gate.waiting())
        })
    }

    /// Checks this process's holds and bids on `name` against the store now.
    pub(crate) fn recheck(&self, name: &Name) {
        self.step(Route::Keeper, |state| {
            state.gates.with(name, |gate, cx| gate.recheck(cx))
        });
    }

    /// Sleeps in real time on the keeper, so it needs no timer on the caller's runtime.
    pub(crate) async fn sleep(&self, name: &str, span: Duration) -> Result<(), LockError> {
        let (mut ring, bell) = oneshot::channel();
        self.keeper_runtime.spawn(async move {
            let _ = tokio::time::timeout(span, ring.closed()).await;
            let _ = ring.send(());
        });
        bell.await.map_err(|_| LockError::shutdown(name))
    }

    /// Runs one event under the mutex, then its actions and all that follows from them at once.
    fn step<T>(&self, route: Route, event: impl FnOnce(&mut State) -> T) -> T {
        let (result, actions) = self.locked(event);
        let mut events = self.perform(actions, route);
        while !events.is_empty() {
            let ((), actions) = self.locked(|state| state.handle(events));
            events = self.perform(actions, route);
        }
        result
    }

    fn locked<T>(&self, event: impl FnOnce(&mut State) -> T) -> (T, Actions) {
        let mut state = self.state.lock();
        state.gates.advance(Moment::now());
        let result = event(&mut state);
        let (actions, due) = (state.gates.take_actions(), state.gates.next_timer());
        if due < state.keeper_wakes_at {
            state.keeper_wakes_at = due;
            drop(state);
            self.wake_keeper.notify_one();
        }
        (result, actions)
    }

    fn perform(&self, actions: Actions, route: Route) -> Vec<Event> {
        // Holders hear of a loss before anyone else can be let in.
        actions.alarms.iter().for_each(|alarm| alarm.ring());
        for incident in actions.incidents {
            self.telemetry.incident(incident);
        }
        for (caller, verdict) in actions.verdicts {
            let _ = caller.send(verdict);
        }
        match actions.requests.is_empty() {
            true => Vec::new(),
            false => self.store.submit(actions.requests, route),
        }
    }
}

impl State {
    fn call<'a>(
        &mut self,
        name: &'a Name,
        op: Op,
    ) -> impl Future<Output = Result<Reply, LockError>> + use<'a> {
        let (caller, reply) = oneshot::channel();
        if !self.gates.is_closed() {
            let cx = &mut self.gates.cx;
            let mut timer = Timer::new(cx.next_id());
            timer.set(name, cx.now + cx.response_timeout, cx);
            let request = Request {
                name: name.clone(),
                owner: timer.id,
                attempt: 1,
                sent: cx.now,
                op,
            };
            cx.actions.requests.push(request);
            self.calls.insert(timer.id, Call { timer, caller });
        }
        async move {
            let answer = reply.await.map_err(|_| LockError::shutdown(name))?;
            answer.map_err(|failure| failure.to_error(name))
        }
    }

    fn handle(&mut self, events: Vec<Event>) {
        for event in events {
            if let Event::Answer(request, answer) = &event
                && let Some(mut call) = self.calls.remove(&request.owner)
            {
                call.timer.clear(&mut self.gates.cx);
                let _ = call.caller.send(answer.clone());
            } else {
                self.gates.handle(event);
            }
        }
    }

    fn fire_timers(&mut self) {
        let timeout = self.gates.cx.response_timeout;
        self.gates.fire_timers(|id| {
            let call = self.calls.remove(&id);
            call.map(|call| call.caller.send(Err(Failure::silence(timeout))))
                .is_some()
        });
    }
}
