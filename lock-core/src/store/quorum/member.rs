//! One of the independent servers, with its callbacks turned into futures, and its health.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use crate::clock::Moment;
use crate::room;
use crate::store::{
    Effect, Event, Failure, Fault, Name, Op, Owner, RESERVED, Reply, Request, Route, Store,
};

const RECONNECT_EVERY: Duration = Duration::from_secs(1);
const PROBE_EVERY: Duration = Duration::from_millis(100);

/// Every claim sent to a silent server has to be undone later, so they stop well before one times out.
const LONGEST_SILENCE: Duration = Duration::from_millis(250);

/// No round has this alias.
const PROBER: Owner = 0;

pub(super) type Answer = Result<Reply, Failure>;

pub(super) struct Member {
    pub(super) store: Box<dyn Store>,
    pending: Mutex<Pending>,
    connected: AtomicBool,
    /// It failed or lagged, and has not answered since. No vote asks or awaits it without need.
    suspect: watch::Sender<bool>,
    /// Shared with each release that the server has yet to hear.
    releases: Arc<()>,
}

#[derive(Default)]
struct Pending {
    /// An owner has at most one request out per server.
    callers: HashMap<Owner, oneshot::Sender<Answer>>,
    /// When the first request since the last answer was sent.
    silent_since: Option<Moment>,
    /// The last answer, if it was a failure that will pass.
    outage: Option<Failure>,
}

impl Member {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        Self {
            store,
            pending: Mutex::default(),
            connected: false.into(),
            suspect: watch::Sender::new(true),
            releases: Arc::default(),
        }
    }

    pub(super) async fn connect(&self) -> Result<(), Failure> {
        self.store.connect().await?;
        self.connected.store(true, Relaxed);
        self.set_suspect(false);
        Ok(())
    }

    /// Finds out when the server is back, each time that it is suspect. Never returns.
    pub(super) async fn attend(self: Arc<Self>) {
        while !self.connected.load(Relaxed) && self.connect().await.is_err() {
            sleep(RECONNECT_EVERY).await;
        }
        let name = Name::from(format!("{RESERVED}probe"));
        loop {
            self.until_suspect_is(true).await;
            let _ = self.ask(&name, PROBER, Op::Inspect).await;
            sleep(PROBE_EVERY).await;
        }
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
        let (sent, (answered, answer)) = (Moment::now(), oneshot::channel());
        let silent_since = {
            let mut pending = self.pending.lock();
            pending.callers.insert(owner, answered);
            *pending.silent_since.get_or_insert(sent)
        };
        if sent - silent_since > LONGEST_SILENCE {
            self.suspect();
        }
        let request = Request {
            name: name.clone(),
            owner,
            attempt: 1,
            sent,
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
        self.set_suspect(answer.is_err());
        let mut pending = self.pending.lock();
        pending.silent_since = None;
        let failure = answer.as_ref().err();
        pending.outage = failure.filter(|it| it.fault == Fault::Transient).cloned();
        room::trim(&mut pending.callers);
        let _ = pending.callers.remove(&request.owner)?.send(answer);
        None
    }

    pub(super) fn is_suspect(&self) -> bool {
        *self.suspect.borrow()
    }

    pub(super) fn suspect(&self) {
        self.set_suspect(true);
    }

    pub(super) async fn recovered(&self) {
        self.until_suspect_is(false).await;
    }

    pub(super) fn outage(&self) -> Option<Failure> {
        self.pending.lock().outage.clone()
    }

    /// The server is not idle until this is dropped.
    pub(super) fn begin_release(&self) -> Arc<()> {
        self.releases.clone()
    }

    pub(super) fn awaits_release(&self) -> bool {
        Arc::strong_count(&self.releases) > 1
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_suspect() || !self.awaits_release() && self.pending.lock().callers.is_empty()
    }

    fn set_suspect(&self, suspect: bool) {
        (self.suspect).send_if_modified(|was| std::mem::replace(was, suspect) != suspect);
    }

    async fn until_suspect_is(&self, suspect: bool) {
        let _ = self.suspect.subscribe().wait_for(|is| *is == suspect).await;
    }
}
