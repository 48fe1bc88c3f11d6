//! Sharing locks with Java's Redisson. `layout.lua` keeps holds as Redisson does; this module
//! hears of the releases that Java announces.
//!
//! A name is listened for on the server that last queued a claim for it. A waiter claims again
//! every second, so that follows failovers and moved slots with no knowledge of the topology.

mod listener;

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::listener::Listener;
use super::Shared;
use super::dial::{Address, Dialer};
use super::script::{Answers, Batch};
use crate::store::{Name, Reply};

/// One listener for each server that has queued a claim.
#[derive(Default)]
pub(super) struct Listeners(Mutex<HashMap<Address, UnboundedSender<Vec<Name>>>>);

/// Listens for the names that the server behind `dialer` has just queued a claim for.
pub(super) fn follow(shared: &Shared, dialer: &Dialer, batch: &Batch<'_>, answers: &Answers) {
    if !shared.keys.redisson {
        return;
    }
    let queued = (batch.requests.iter().zip(answers))
        .filter(|(_, answer)| matches!(answer, Ok(Reply::Queued { .. })));
    let names = Vec::from_iter(queued.map(|(request, _)| request.name.clone()));
    if names.is_empty() {
        return;
    }
    let mut listeners = shared.redisson.0.lock();
    let inbox = listeners.entry(dialer.address.clone()).or_insert_with(|| {
        let (inbox, receiver) = unbounded_channel();
        let listener = Listener::new(shared, dialer.clone(), batch.slot.is_some());
        shared.keeper.spawn(listener.run(receiver));
        inbox
    });
    let _ = inbox.send(names);
}
