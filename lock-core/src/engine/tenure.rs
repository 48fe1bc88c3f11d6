//! A caller's ticket as a resource: dropping it, in any state, leaves the gate.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::context::Verdict;
use super::{Change, Keeper, Terms, Ticket};
use crate::clock::Moment;
use crate::error::LockError;
use crate::store::{Name, Route};
use crate::telemetry::Origin;

pub(crate) struct Tenure {
    keeper: Arc<Keeper>,
    pub(crate) ticket: Arc<Ticket>,
    stage: Stage,
}

enum Stage {
    Entering(oneshot::Receiver<Verdict>),
    Inside,
    Leaving(oneshot::Receiver<Verdict>),
    Gone,
}

pub(crate) type Tenures = SmallVec<[Tenure; 1]>;

impl Tenure {
    /// Asks for all `names` in one batch, up to and including the first that is refused at once.
    pub(crate) fn ask(
        keeper: &Arc<Keeper>,
        names: &[Name],
        origin: Origin,
        terms: Terms,
        route: Route,
    ) -> Tenures {
        keeper.engine.step(route, |state| {
            state.gates.cx.origin = origin;
            let mut tenures = Tenures::new();
            for name in names {
                let (caller, verdict) = oneshot::channel();
                let (ticket, waits) = state.gates.arrive(name, terms, caller);
                tenures.push(Self {
                    keeper: keeper.clone(),
                    ticket,
                    stage: Stage::Entering(verdict),
                });
                if !waits {
                    break;
                }
            }
            tenures
        })
    }

    pub(crate) async fn entered(&mut self) -> Verdict {
        let Stage::Entering(verdict) = &mut self.stage else {
            return Ok(());
        };
        let verdict = verdict
            .await
            .unwrap_or_else(|_| Err(LockError::shutdown(&self.ticket.name)));
        self.stage = if verdict.is_ok() {
            Stage::Inside
        } else {
            Stage::Gone
        };
        verdict
    }

    pub(crate) fn start_lease(&self) {
        let ticket = &self.ticket;
        self.keeper.engine.step(Route::Keeper, |state| {
            state
                .gates
                .with(&ticket.name, |gate, cx| gate.start_lease(ticket, cx));
        });
    }

    /// Sends the change now; the future awaits the store's confirmation.
    pub(crate) fn change(&self, change: Change) -> impl Future<Output = Verdict> + use<> {
        let (caller, verdict) = oneshot::channel();
        let ticket = self.ticket.clone();
        self.keeper.engine.step(Route::Keeper, |state| {
            state.gates.with(&ticket.name, |gate, cx| {
                gate.change(&ticket, change, caller, cx)
            });
        });
        async move {
            verdict
                .await
                .unwrap_or_else(|_| Err(LockError::shutdown(&ticket.name)))
        }
    }

    /// Leaves in one batch, and waits until each name is free or handed on. The tenures are of
    /// one client. An error says that the store no longer had one of the holds.
    pub(crate) async fn release(mut tenures: Tenures, route: Route) -> Verdict {
        let Some(keeper) = tenures.first().map(|tenure| tenure.keeper.clone()) else {
            return Ok(());
        };
        keeper.engine.step(route, |state| {
            for Self { ticket, stage, .. } in &mut tenures {
                let (caller, verdict) = oneshot::channel();
                state.gates.with(&ticket.name, |gate, cx| {
                    gate.leave(ticket, Some(caller), cx)
                });
                *stage = Stage::Leaving(verdict);
            }
        });
        let mut outcome = Ok(());
        for tenure in &mut tenures {
            if let Stage::Leaving(verdict) = &mut tenure.stage {
                let verdict = verdict.await.unwrap_or(Ok(()));
                if let Err(LockError::Lost { reason, .. }) = verdict {
                    // No hold is left to ring an alarm for.
                    tenure.ticket.lose(reason);
                }
                outcome = outcome.and(verdict);
            }
            tenure.stage = Stage::Gone;
        }
        outcome
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        if let Some(loss) = self.ticket.take_loss_report(Moment::now) {
            self.keeper.engine.telemetry.incident(loss);
        }
        let was_leaving = match std::mem::replace(&mut self.stage, Stage::Gone) {
            Stage::Gone => return,
            stage => matches!(stage, Stage::Leaving(_)),
        };
        let ticket = &self.ticket;
        self.keeper.engine.step(Route::Keeper, |state| {
            state
                .gates
                .with(&ticket.name, |gate, cx| match was_leaving {
                    true => gate.abandon_release(ticket, cx),
                    false => gate.leave(ticket, None, cx),
                });
        });
    }
}
