//! Listens to Java's channels on one server, over one connection that exists only while needed.
//!
//! Messages only make things faster: without them a waiter finds out within a second.

use std::collections::HashMap;
use std::time::Duration;

use redis::{PushInfo, PushKind, RedisError, RedisResult, Value};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, interval, sleep};

use super::super::Shared;
use super::super::dial::{Connection, Dialer};
use super::super::failure::from_error;
use super::super::keys::slot_of;
use crate::store::{self, Event, Failure, Fault, Name, Notice};

/// A name that no claim was queued for in this long has no waiter here.
const QUIET: Duration = Duration::from_secs(3);
/// A half-dead socket gives neither messages nor an error, so it has to be asked.
const PING_EVERY: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_DENIAL: Duration = Duration::from_secs(30);

/// The twin comes first, so that the script never takes this client for a Java waiter.
const CHANNELS: [&str; 3] = [
    "redisson_lock__rust:",
    "redisson_lock__channel:",
    "redisson_rwlock:",
];

pub(super) struct Listener {
    dialer: Dialer,
    prefix: String,
    engine: store::Listener,
    /// Whether this is a cluster with sharded channels, which is assumed until it says otherwise.
    sharded: bool,
    /// When each name last had a claim queued.
    names: HashMap<Name, Instant>,
}

impl Listener {
    pub(super) fn new(shared: &Shared, dialer: Dialer, cluster: bool) -> Self {
        Self {
            dialer,
            prefix: shared.keys.prefix.clone(),
            engine: shared.listener.clone(),
            sharded: cluster,
            names: HashMap::new(),
        }
    }

    pub(super) async fn run(mut self, mut inbox: UnboundedReceiver<Vec<Name>>) {
        let mut warned = false;
        loop {
            if self.names.is_empty() {
                let Some(names) = inbox.recv().await else {
                    return;
                };
                self.note(names);
            }
            let Err(failure) = self.listen(&mut inbox).await else {
                self.names.retain(|_, queued| queued.elapsed() < QUIET);
                self.names.shrink_to_fit();
                continue;
            };
            let denied = failure.fault == Fault::Denied;
            if denied && !std::mem::replace(&mut warned, true) {
                tracing::warn!(
                    cause = %failure.cause,
                    "cannot subscribe, so a waiter takes up to a second to notice a release by \
                     Java; allow the channels redisson_*"
                );
            }
            // Some may have moved to another server. Those that have not will be back.
            self.names.clear();
            let discard = async { while inbox.recv().await.is_some() {} };
            match denied {
                true => drop(tokio::time::timeout(PAUSE_AFTER_DENIAL, discard).await),
                false => sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    }

    /// Ends once half of the names are quiet. Closing the connection is how they are dropped,
    /// because the `redis` crate cannot match `SUNSUBSCRIBE` with its reply.
    async fn listen(&mut self, inbox: &mut UnboundedReceiver<Vec<Name>>) -> Result<(), Failure> {
        let (sender, mut pushes) = unbounded_channel();
        let mut connection = self.dialer.connect_for_pushes(sender).await?;
        let mut by_channel = HashMap::new();
        let mut new = Vec::from_iter(self.names.keys().cloned());
        let mut tick = interval(PING_EVERY);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            if !new.is_empty() {
                self.subscribe(&mut connection, &new).await?;
                by_channel.extend(new.iter().map(|name| (self.tagged(name), name.clone())));
                // A release may have come before the subscription.
                self.report(new.drain(..));
            }
            tokio::select! {
                Some(names) = inbox.recv() => new = self.note(names),
                push = pushes.recv() => match push {
                    Some(PushInfo { kind: PushKind::Message | PushKind::SMessage, data }) => {
                        let name = tagged_in(&data).and_then(|tagged| by_channel.get(tagged));
                        self.report(name.cloned());
                    }
                    // The server says the second when a slot has moved away.
                    None | Some(PushInfo { kind: PushKind::Disconnection | PushKind::SUnsubscribe, .. }) => {
                        return Ok(());
                    }
                    Some(_) => {}
                },
                _ = tick.tick() => {
                    let quiet = self.names.values().filter(|queued| queued.elapsed() >= QUIET);
                    if 2 * quiet.count() >= self.names.len() {
                        return Ok(());
                    }
                    let pong = redis::cmd("PING").exec_async(&mut connection.commands).await;
                    pong.map_err(|error| from_error(&error))?;
                }
            }
        }
    }

    /// Returns the names that are new.
    fn note(&mut self, mut names: Vec<Name>) -> Vec<Name> {
        names.retain(|name| self.names.insert(name.clone(), Instant::now()).is_none());
        names
    }

    /// Which kind of channel Java uses on a cluster depends on its version and its settings.
    async fn subscribe(&mut self, to: &mut Connection, names: &[Name]) -> Result<(), Failure> {
        let mut outcome = self.send(to, "SUBSCRIBE", names).await;
        if self.sharded && outcome.is_ok() {
            // Stray braces put the channels in another slot, and then Java cannot use the name.
            let names = names.iter().filter(|name| {
                let channel = format!("{}{}", CHANNELS[0], self.tagged(name));
                slot_of(channel.as_bytes()) == slot_of(self.key(name).as_bytes())
            });
            outcome = self
                .send(to, "SSUBSCRIBE", &Vec::from_iter(names.cloned()))
                .await;
            let unknown = |error: &RedisError| error.to_string().contains("unknown command");
            if outcome.as_ref().is_err_and(unknown) {
                (self.sharded, outcome) = (false, Ok(()));
            }
        }
        outcome.map_err(|error| from_error(&error))
    }

    async fn send(&self, to: &mut Connection, verb: &str, names: &[Name]) -> RedisResult<()> {
        let mut pipeline = redis::pipe();
        for tagged in names.iter().map(|name| self.tagged(name)) {
            for start in CHANNELS {
                pipeline.cmd(verb).arg(format!("{start}{tagged}"));
            }
        }
        if pipeline.is_empty() {
            return Ok(());
        }
        let replies = to
            .commands
            .send_packed_commands(&pipeline, 0, pipeline.len())
            .await?;
        replies
            .into_iter()
            .try_for_each(|reply| reply.extract_error().map(drop))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The lock's key as Redisson writes it in the names of its channels.
    fn tagged(&self, name: &str) -> String {
        let key = self.key(name);
        if key.contains('{') {
            key
        } else {
            format!("{{{key}}}")
        }
    }

    fn report(&self, names: impl IntoIterator<Item = Name>) {
        let freed = |name| Event::Notice(name, Notice::Freed { owner: None });
        (self.engine)(names.into_iter().map(freed).collect());
    }
}

/// The part of a message's channel that stands for the lock.
fn tagged_in(message: &[Value]) -> Option<&str> {
    let Value::BulkString(channel) = message.first()? else {
        return None;
    };
    Some(str::from_utf8(channel).ok()?.split_once(':')?.1)
}
