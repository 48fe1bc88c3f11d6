//! One round trip of a lane: sends script calls, then answers or redirects their requests.
//!
//! Only a call that the server refused to run is sent again. Anything else is the engine's to do.

use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{RedisError, RedisResult};

use super::failure::from_error;
use super::keys::Slot;
use super::lane::Parcel;
use super::node::Server;
use super::receipt::{Unconfirmed, proves_hold};
use super::script::{Answers, Batch, is_unloaded};
use super::{Shared, cluster, redisson};
use crate::store::report::Topology;
use crate::store::{Effect, Event, Failure, Fault, Op, Request, Route};

/// Enough for a stale route, a migration and a split, and an end to nodes that point at each other.
const MAX_DETOURS: u8 = 6;

/// Requests that go as one script call.
pub(super) struct Call {
    pub(super) requests: Vec<Request>,
    slot: Option<Slot>,
    /// Sent here by `ASK`: the slot is on its way to this node.
    asking: bool,
    detours: u8,
}

pub(super) struct Flight {
    pub(super) shared: Arc<Shared>,
    pub(super) server: Arc<Server>,
    pub(super) commands: MultiplexedConnection,
    pub(super) needs_receipts: bool,
}

#[derive(Default)]
pub(super) struct Landing {
    /// The connection is of no more use.
    pub(super) broken: bool,
    pub(super) unconfirmed: Unconfirmed,
    pub(super) events: Vec<Event>,
}

impl Call {
    fn new(slot: Option<Slot>, requests: Vec<Request>) -> Self {
        Self {
            requests,
            slot,
            asking: false,
            detours: 0,
        }
    }

    fn batch<'a>(&'a self, shared: &'a Shared) -> Batch<'a> {
        Batch {
            keys: &shared.keys,
            slot: self.slot,
            requests: &self.requests,
        }
    }
}

/// A call has one token, and a forced unlock can give a name its second holder within it.
fn goes_alone(request: &Request) -> bool {
    request.op == Op::ForceUnlock
}

impl Flight {
    pub(super) async fn fly(mut self, requests: Vec<Request>, mut calls: Vec<Call>) -> Landing {
        let mut landing = Landing::default();
        if calls.is_empty() && !self.shared.enforces_slots() && !requests.iter().any(goes_alone) {
            let call = Call::new(None, requests);
            let outcome = call.batch(&self.shared).run(&mut self.commands).await;
            self.land(call, outcome, &mut landing);
        } else {
            self.group(requests, &mut calls);
            let mut load = false;
            while !calls.is_empty() {
                calls = self.pipeline(calls, load, &mut landing).await;
                load = true;
            }
        }
        landing
    }

    fn group(&self, requests: Vec<Request>, calls: &mut Vec<Call>) {
        let (mut places, mut scratch) = (foldhash::HashMap::default(), String::new());
        for request in requests {
            let slot = (self.shared.enforces_slots())
                .then(|| self.shared.keys.slot(&request.name, &mut scratch));
            if goes_alone(&request) {
                calls.push(Call::new(slot, vec![request]));
                continue;
            }
            let place = *places.entry(slot).or_insert_with(|| {
                calls.push(Call::new(slot, Vec::new()));
                calls.len() - 1
            });
            calls[place].requests.push(request);
        }
    }

    /// Returns the calls that found the script missing. With `load`, the first carries it.
    async fn pipeline(&mut self, calls: Vec<Call>, load: bool, landing: &mut Landing) -> Vec<Call> {
        let mut pipeline = redis::Pipeline::with_capacity(calls.len());
        for (index, call) in calls.iter().enumerate() {
            if call.asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(match load && index == 0 {
                true => call.batch(&self.shared).with_source(),
                false => call.batch(&self.shared).by_hash(),
            });
        }
        let replies = (self.commands).send_packed_commands(&pipeline, 0, pipeline.len());
        let mut replies = replies.await.map(Vec::into_iter);
        let mut unloaded = Vec::new();
        for (index, call) in calls.into_iter().enumerate() {
            let reply = match &mut replies {
                Ok(replies) => Ok(replies.nth(call.asking.into()).unwrap_or_default()),
                Err(error) => Err(error.clone()),
            };
            if reply.as_ref().is_ok_and(is_unloaded) && !(load && index == 0) {
                unloaded.push(call);
            } else {
                let outcome = reply.and_then(|reply| call.batch(&self.shared).read(reply));
                self.land(call, outcome, landing);
            }
        }
        unloaded
    }

    fn land(&self, call: Call, outcome: RedisResult<Answers>, landing: &mut Landing) {
        let (requests, answers) = match outcome {
            Ok(answers) => {
                let batch = call.batch(&self.shared);
                redisson::follow(&self.shared, &self.server.dialer, &batch, &answers);
                (call.requests, answers)
            }
            Err(error) => {
                let Some(call) = self.divert(call, &error) else {
                    return;
                };
                let failure = from_error(&error);
                landing.broken |= failure.effect == Effect::Unknown;
                landing.broken |= failure.fault == Fault::Denied;
                let answers = vec![Err(failure); call.requests.len()];
                (call.requests, answers)
            }
        };
        landing.events.reserve(requests.len());
        for (request, answer) in requests.into_iter().zip(answers) {
            match answer {
                Ok(reply) if self.needs_receipts && proves_hold(&request, &reply) => {
                    landing.unconfirmed.push((request, reply));
                }
                answer => {
                    let answer = answer.map_err(|failure: Failure| {
                        // A name that leads to a replica may lead to the primary when dialled anew.
                        landing.broken |= failure.fault == Fault::ReadOnly;
                        self.shared.failed(failure)
                    });
                    landing.events.push(Event::Answer(request, answer));
                }
            }
        }
    }

    /// Sends a refused call elsewhere or in pieces. Returns it if that cannot help.
    fn divert(&self, mut call: Call, error: &RedisError) -> Option<Call> {
        let shared = &self.shared;
        call.detours += 1;
        match error.code().filter(|_| call.detours <= MAX_DETOURS) {
            Some(code @ ("MOVED" | "ASK")) => {
                let target = cluster::redirect(error, &self.server.dialer.address);
                let Some(node) = target.and_then(|target| shared.routes.node_at(&target)) else {
                    return Some(call);
                };
                call.asking = code == "ASK";
                if !call.asking || node.server.replicas.believed().is_none() {
                    shared.trouble.notify_one();
                }
                node.submit(shared, Parcel::Call(call), Route::Here);
                None
            }
            Some("CROSSSLOT") if call.slot.is_none() => {
                if shared.topology() == Topology::Single {
                    shared.set_topology(Topology::SlottedEndpoint);
                }
                let node = shared.routes.node_for(0);
                let Some(node) = node.filter(|_| shared.enforces_slots()) else {
                    return Some(call);
                };
                node.submit(shared, Parcel::Requests(call.requests.into()), Route::Here);
                None
            }
            Some("TRYAGAIN") if call.requests.len() > 1 => Some(self.split_off_renewals(call)),
            _ => Some(call),
        }
    }

    /// While a slot migrates, only a call with one key is sure to run, and a renewal can be one.
    fn split_off_renewals(&self, mut call: Call) -> Call {
        // From the slot's owner again: the node that imports it would call an unmoved key gone.
        let Some(node) = call.slot.and_then(|slot| self.shared.routes.node_for(slot)) else {
            return call;
        };
        let is_renewal = |request: &mut Request| matches!(request.op, Op::Extend { .. });
        for renewal in call.requests.extract_if(.., is_renewal) {
            let single = Call {
                detours: call.detours,
                ..Call::new(call.slot, vec![renewal])
            };
            node.submit(&self.shared, Parcel::Call(single), Route::Here);
        }
        call
    }
}
