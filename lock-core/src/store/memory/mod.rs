//! The embedded store, `memory://`: a ledger behind a mutex, private to one client.

pub(crate) mod ledger;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;

use self::ledger::Ledger;
use super::report::ServerReport;
use super::{Event, Failure, Name, Requests, Route, Store};
use crate::clock::Moment;

const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct MemoryStore {
    ledger: Arc<Mutex<Ledger>>,
}

impl Store for MemoryStore {
    fn connect(&self) -> BoxFuture<'_, Result<(), Failure>> {
        let ledger = self.ledger.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                ledger.lock().sweep(Moment::now());
            }
        });
        Box::pin(async { Ok(()) })
    }

    fn submit(&self, requests: Requests, _: Route) -> Vec<Event> {
        let mut ledger = self.ledger.lock();
        let now = Moment::now();
        let mut events = Vec::with_capacity(requests.len());
        for request in requests {
            let reply = ledger.apply(0, &request, now);
            events.push(Event::Answer(request, Ok(reply)));
            let notices = ledger.notices.drain(..);
            events.extend(notices.map(|(_, name, notice)| Event::Notice(name, notice)));
        }
        events
    }

    fn scan(&self, prefix: &str) -> BoxStream<'static, Result<Vec<Name>, Failure>> {
        let ledger = self.ledger.lock();
        let names = ledger.names().filter(|name| name.starts_with(prefix));
        Box::pin(stream::iter([Ok(names.cloned().collect())]))
    }

    fn report(&self) -> BoxFuture<'static, Vec<Result<ServerReport, Failure>>> {
        Box::pin(async { Vec::new() })
    }
}
