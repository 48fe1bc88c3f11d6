//! A connection and its batcher. Requests that are ready together go as one script call, with no
//! timer: they gather while earlier calls are in flight.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Shared;
use super::dial::{Connection, Dialer};
use super::failure::from_error;
use super::script::{Batch, MAX_BATCH};
use crate::clock::Moment;
use crate::store::{Effect, Event, Failure, Fault, Request};

/// Redis works on one call while this process deals with the other.
const MAX_IN_FLIGHT: usize = 2;

/// Keeps a server that is down from being dialled in a tight loop.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(10);

/// Yields whether the connection is still of use.
type Flight = BoxFuture<'static, bool>;

struct Lane {
    dialer: Dialer,
    shared: Arc<Shared>,
    inbox: UnboundedReceiver<Vec<Request>>,
    ready: VecDeque<Request>,
    flights: Vec<Flight>,
    connection: Option<Connection>,
}

pub(super) async fn run(
    dialer: Dialer,
    shared: Arc<Shared>,
    inbox: UnboundedReceiver<Vec<Request>>,
) {
    let mut lane = Lane {
        dialer,
        shared,
        inbox,
        ready: VecDeque::new(),
        flights: Vec::new(),
        connection: None,
    };
    while poll_fn(|cx| lane.poll_turn(cx)).await {
        lane.drop_stale();
        match &lane.connection {
            Some(connection) => lane.launch(connection.commands.clone()),
            None => lane.connect().await,
        }
    }
}

impl Lane {
    /// Drives the calls in flight until there is something to send and room to send it.
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut usable = true;
        self.flights
            .retain_mut(|flight| flight.as_mut().poll(cx).map(|ok| usable &= ok).is_pending());
        self.connection
            .take_if(|connection| !usable || connection.is_closed());
        while let Poll::Ready(received) = self.inbox.poll_recv(cx) {
            match received {
                Some(requests) => self.ready.extend(requests),
                None => return Poll::Ready(false),
            }
        }
        // Calls on a dead connection end first, so that their verdict cannot fall on a new one.
        let room = if self.connection.is_some() {
            MAX_IN_FLIGHT
        } else {
            1
        };
        if self.flights.len() < room && !self.ready.is_empty() {
            Poll::Ready(true)
        } else {
            Poll::Pending
        }
    }

    /// The engine has given up on these. Sent now, a claim could outlast the seal against it.
    fn drop_stale(&mut self) {
        let (now, timeout) = (Moment::now(), self.dialer.timeout);
        let stale = self
            .ready
            .iter()
            .take_while(|request| request.sent + timeout < now)
            .count();
        if stale > 0 {
            let failure = Failure {
                effect: Effect::None,
                ..Failure::silence(timeout)
            };
            fail(&self.shared, self.ready.drain(..stale), &failure);
        }
        self.ready.shrink_to(MAX_BATCH.max(self.ready.len() * 2));
    }

    async fn connect(&mut self) {
        match self.dialer.connect().await {
            Ok(connection) => self.connection = Some(connection),
            Err(failure) => {
                fail(&self.shared, self.ready.drain(..), &failure);
                tokio::time::sleep(PAUSE_AFTER_REFUSAL).await;
            }
        }
    }

    fn launch(&mut self, commands: MultiplexedConnection) {
        let requests = Vec::from_iter(self.ready.drain(..MAX_BATCH.min(self.ready.len())));
        if !requests.is_empty() {
            self.flights
                .push(Box::pin(fly(self.shared.clone(), commands, requests)));
        }
    }
}

async fn fly(
    shared: Arc<Shared>,
    mut commands: MultiplexedConnection,
    requests: Vec<Request>,
) -> bool {
    match (Batch {
        keys: &shared.keys,
        slot: None,
        requests: &requests,
    })
    .run(&mut commands)
    .await
    {
        Ok(answers) => {
            // A name that now leads to a replica may lead to the primary again when dialled anew.
            let usable = !answers.iter().any(|answer| {
                answer
                    .as_ref()
                    .is_err_and(|failure| failure.fault == Fault::ReadOnly)
            });
            let events = requests
                .into_iter()
                .zip(answers)
                .map(|(request, answer)| Event::Answer(request, answer));
            (shared.listener)(events.collect());
            usable
        }
        Err(error) => {
            let failure = from_error(&error);
            fail(&shared, requests, &failure);
            failure.effect == Effect::Ran
        }
    }
}

fn fail(shared: &Shared, requests: impl IntoIterator<Item = Request>, failure: &Failure) {
    let events = requests
        .into_iter()
        .map(|request| Event::Answer(request, Err(failure.clone())));
    (shared.listener)(events.collect());
}
