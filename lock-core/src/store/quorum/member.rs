//! One of the independent servers, with its callbacks turned into futures.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::clock::Moment;
use crate::room;
use crate::store::{Effect, Event, Failure, Fault, Name, Op, Owner, Reply, Request, Route, Store};

pub(super) type Answer = Result<Reply, Failure>;

pub(super) struct Member {
    pub(super) store: Box<dyn Store>,
    /// An owner has at most one request out per server.
    pending: Mutex<HashMap<Owner, oneshot::Sender<Answer>>>,
    connected: AtomicBool,
    /// It failed or lagged, and has not answered since. No vote waits for it without need.
    suspect: AtomicBool,
}

impl Member {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        Self {
            store,
            pending: Mutex::default(),
            connected: false.into(),
            suspect: false.into(),
        }
    }

    pub(super) async fn connect(&self) -> Result<(), Failure> {
        self.store.connect().await?;
        self.connected.store(true, Relaxed);
        Ok(())
    }

    pub(super) async fn ask(&self, name: &Name, owner: Owner, op: Op) -> Answer {
        let unreachable = || {
            Failure::new(
                Fault::Transient,
                Effect::None,
                "a server has not been reached yet",
            )
        };
        if !self.connected.load(Relaxed) {
            return Err(unreachable());
        }
        let (answered, answer) = oneshot::channel();
        self.pending.lock().insert(owner, answered);
        let request = Request {
            name: name.clone(),
            owner,
            attempt: 1,
            sent: Moment::now(),
            op,
        };
        // The keeper's runtime outlives every request, so each one gets its answer.
        for event in self.store.submit([request].into(), Route::Keeper) {
            self.take_answer(event);
        }
        answer.await.unwrap_or_else(|_| Err(unreachable()))
    }

    /// Returns any event that is not an answer.
    pub(super) fn take_answer(&self, event: Event) -> Option<Event> {
        let Event::Answer(request, answer) = event else {
            return Some(event);
        };
        self.suspect.store(answer.is_err(), Relaxed);
        let mut pending = self.pending.lock();
        room::trim(&mut pending);
        let _ = pending.remove(&request.owner)?.send(answer);
        None
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.suspect.load(Relaxed)
    }

    pub(super) fn suspect(&self) {
        self.suspect.store(true, Relaxed);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_suspect() || self.pending.lock().is_empty()
    }
}
