//! A connection and its batcher. Requests that are ready together go in one flight, with no
//! timer: they gather while earlier flights are under way.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Shared;
use super::dial::Connection;
use super::flight::{Call, Flight, Landing};
use super::node::Server;
use super::receipt::{self, Unconfirmed};
use super::script::MAX_BATCH;
use crate::clock::Moment;
use crate::store::{Effect, Event, Failure, Fault, Request, Requests};

/// Redis works on one flight while this process deals with the other.
const MAX_IN_FLIGHT: usize = 2;

/// Fewer requests than this are not worth a second flight.
const WORTH_SPLITTING: usize = 8;

/// A queue this short is not worth shrinking.
const SPARE_SLOTS: usize = 128;

/// Keeps a server that is down from being dialled in a tight loop.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(10);

pub(super) enum Parcel {
    Requests(Requests),
    /// Refused elsewhere, and to be sent as it is.
    Call(Call),
    /// Nothing to send yet, but connect now.
    Open,
}

struct Lane {
    server: Arc<Server>,
    shared: Arc<Shared>,
    inbox: UnboundedReceiver<Parcel>,
    ready: VecDeque<Request>,
    diverted: Vec<Call>,
    flights: Vec<BoxFuture<'static, Landing>>,
    /// Answers that the engine has yet to hear.
    landed: Vec<Event>,
    unconfirmed: Unconfirmed,
    /// Yields whether the link is still of use.
    confirming: Option<BoxFuture<'static, bool>>,
    link: Option<Link>,
    opening: bool,
}

/// Both connections end together. A receipt then always comes from the very process that ran the
/// script, never from its successor.
struct Link {
    scripts: Connection,
    /// Opened before the first script that needs it.
    receipts: Option<Connection>,
}

pub(super) async fn run(
    server: Arc<Server>,
    shared: Arc<Shared>,
    inbox: UnboundedReceiver<Parcel>,
) {
    let mut lane = Lane {
        server,
        shared,
        inbox,
        ready: VecDeque::new(),
        diverted: Vec::new(),
        flights: Vec::new(),
        landed: Vec::new(),
        unconfirmed: Vec::new(),
        confirming: None,
        link: None,
        opening: false,
    };
    while poll_fn(|cx| lane.poll_turn(cx)).await {
        lane.drop_stale();
        let needs_receipts = lane.server.replicas.required() > 0;
        match &lane.link {
            Some(link) if link.receipts.is_some() || !needs_receipts => {
                lane.launch(Flight {
                    shared: lane.shared.clone(),
                    server: lane.server.clone(),
                    commands: link.scripts.commands.clone(),
                    needs_receipts,
                });
            }
            _ => {
                lane.deliver(0);
                lane.connect().await;
            }
        }
    }
}

impl Lane {
    /// Drives what is under way until there is something to send and room to send it. Yields
    /// false when the node is retired and all is answered.
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut broken = false;
        self.flights.retain_mut(|flight| {
            let landed = flight.as_mut().poll(cx).map(|landing| {
                broken |= landing.broken;
                self.unconfirmed.extend(landing.unconfirmed);
                match self.landed.is_empty() {
                    true => self.landed = landing.events,
                    false => self.landed.extend(landing.events),
                }
            });
            landed.is_pending()
        });
        self.link.take_if(|link| {
            let receipts = link.receipts.as_ref();
            broken || link.scripts.is_closed() || receipts.is_some_and(Connection::is_closed)
        });
        self.poll_receipts(cx);
        let retired = loop {
            match self.inbox.poll_recv(cx) {
                Poll::Ready(Some(Parcel::Requests(requests))) => self.ready.extend(requests),
                Poll::Ready(Some(Parcel::Call(call))) => self.diverted.push(call),
                Poll::Ready(Some(Parcel::Open)) => self.opening = true,
                end => break end.is_ready(),
            }
        };
        let idle = self.flights.is_empty() && self.confirming.is_none();
        if retired {
            self.deliver(0);
            let why = "the server is no longer a primary";
            self.fail_unsent(&Failure::new(Fault::Transient, Effect::None, why));
            return if idle {
                Poll::Ready(false)
            } else {
                Poll::Pending
            };
        }
        // Work on a dead link ends first, so that its verdict cannot fall on a new one.
        let room = idle || self.link.is_some() && self.flights.len() < MAX_IN_FLIGHT;
        if room && (self.opening || !self.ready.is_empty() || !self.diverted.is_empty()) {
            // Before the answers, so that the write does not queue behind the callers they wake.
            return Poll::Ready(true);
        }
        // Callers woken together come back together, and then this process and Redis take turns
        // to idle. Waking half of them first sets two flights going in turn.
        let staggers = self.flights.is_empty() && self.landed.len() >= WORTH_SPLITTING;
        self.deliver(if staggers { self.landed.len() / 2 } else { 0 });
        if staggers {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn deliver(&mut self, held_back: usize) {
        if !self.landed.is_empty() {
            let later = self.landed.split_off(self.landed.len() - held_back);
            (self.shared.listener)(std::mem::replace(&mut self.landed, later));
        }
    }

    /// One receipt at a time, for all the answers that have gathered.
    fn poll_receipts(&mut self, cx: &mut Context<'_>) {
        loop {
            if let Some(confirming) = &mut self.confirming {
                let Poll::Ready(usable) = confirming.as_mut().poll(cx) else {
                    return;
                };
                self.confirming = None;
                self.link.take_if(|_| !usable);
            }
            if self.unconfirmed.is_empty() {
                return;
            }
            let answers = std::mem::take(&mut self.unconfirmed);
            let Some(receipts) = self.link.as_ref().and_then(|link| link.receipts.as_ref()) else {
                let why = "the connection broke before the replicas had acknowledged";
                let failure = Failure::new(Fault::Transient, Effect::Ran, why);
                let requests = answers.into_iter().map(|(request, _)| request);
                return fail(&self.shared, requests, &failure);
            };
            self.confirming = Some(Box::pin(receipt::confirm(
                self.shared.clone(),
                self.server.clone(),
                receipts.commands.clone(),
                answers,
            )));
        }
    }

    /// The engine has given up on these. Sent now, a claim could outlast the seal against it.
    fn drop_stale(&mut self) {
        let (now, timeout) = (Moment::now(), self.server.dialer.timeout);
        let is_stale = |request: &Request| request.sent + timeout < now;
        let count = self.ready.iter().take_while(|r| is_stale(r)).count();
        let mut stale = Vec::from_iter(self.ready.drain(..count));
        self.diverted.retain_mut(|call| {
            stale.extend(call.requests.extract_if(.., |request| is_stale(request)));
            !call.requests.is_empty()
        });
        if !stale.is_empty() {
            let failure = Failure {
                effect: Effect::None,
                ..Failure::silence(timeout)
            };
            fail(&self.shared, stale, &failure);
        }
        self.ready.shrink_to(SPARE_SLOTS.max(self.ready.len() * 2));
    }

    /// Opens the next connection that the link lacks.
    async fn connect(&mut self) {
        match (self.server.dialer.connect().await, &mut self.link) {
            (Ok(receipts), Some(link)) => link.receipts = Some(receipts),
            (Ok(scripts), link) => {
                let receipts = None;
                *link = Some(Link { scripts, receipts });
            }
            (Err(failure), _) => {
                self.opening = false;
                self.fail_unsent(&self.shared.failed(failure));
                tokio::time::sleep(PAUSE_AFTER_REFUSAL).await;
            }
        }
    }

    fn launch(&mut self, flight: Flight) {
        self.opening = false;
        let requests = Vec::from_iter(self.ready.drain(..MAX_BATCH.min(self.ready.len())));
        let calls = Vec::from_iter(self.diverted.drain(..MAX_BATCH.min(self.diverted.len())));
        if !(requests.is_empty() && calls.is_empty()) {
            self.flights.push(Box::pin(flight.fly(requests, calls)));
        }
    }

    fn fail_unsent(&mut self, failure: &Failure) {
        let diverted = self.diverted.drain(..).flat_map(|call| call.requests);
        fail(&self.shared, self.ready.drain(..).chain(diverted), failure);
    }
}

fn fail(shared: &Shared, requests: impl IntoIterator<Item = Request>, failure: &Failure) {
    let events = requests
        .into_iter()
        .map(|request| Event::Answer(request, Err(failure.clone())));
    (shared.listener)(events.collect());
}
