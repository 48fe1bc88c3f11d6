//! A grant or renewal counts only once the replicas have it, so that it survives a failover.
//!
//! `WAIT` blocks its connection, and covers only what that connection has written. So a lane gets
//! its *receipts* on a second connection: one write there, after the script's reply, is behind the
//! script in the replication stream, and a replica that has the one has the other.

use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, RedisError, Value, cmd};

use super::Shared;
use super::failure::{from_error, unreadable};
use super::node::Server;
use super::replicas::wait;
use crate::store::report::Topology;
use crate::store::{Effect, Event, Failure, Fault, Op, Reply, Request};

const RECEIPT_LIFE_MILLIS: u32 = 100;

/// A write that changes nothing and needs no memory.
const TOUCH: &str = "local left = redis.call('PTTL', KEYS[1]) \
                     return left > 0 and redis.call('PEXPIRE', KEYS[1], left) or 0";

/// Answers that await their receipt.
pub(super) type Unconfirmed = Vec<(Request, Reply)>;

/// Whether the engine would take this answer as proof of a hold.
pub(super) fn proves_hold(request: &Request, reply: &Reply) -> bool {
    matches!(
        (request.op, reply),
        (_, Reply::Granted { .. }) | (Op::Extend { .. } | Op::Fence { .. }, Reply::Done)
    )
}

/// Delivers the answers if enough replicas have them, and else failures. Yields whether the
/// connection is still of use.
pub(super) async fn confirm(
    shared: Arc<Shared>,
    server: Arc<Server>,
    mut commands: MultiplexedConnection,
    answers: Unconfirmed,
) -> bool {
    let receipt = get_receipt(&shared, &server, &mut commands, &answers).await;
    let usable = (receipt.as_ref().err()).is_none_or(|failure| failure.effect != Effect::Unknown);
    let receipt = receipt.map_err(|failure| Failure {
        effect: Effect::Ran,
        ..shared.failed(failure)
    });
    let events = answers
        .into_iter()
        .map(|(request, reply)| Event::Answer(request, receipt.clone().map(|()| reply)));
    (shared.listener)(events.collect());
    usable
}

async fn get_receipt(
    shared: &Shared,
    server: &Server,
    commands: &mut MultiplexedConnection,
    answers: &Unconfirmed,
) -> Result<(), Failure> {
    let (replicas, topology) = (&server.replicas, shared.topology());
    let (required, mut key) = (replicas.required(), String::new());
    let Some((sample, _)) = answers.last().filter(|_| required > 0) else {
        return Ok(());
    };
    let wait = wait(required, server.dialer.timeout / 2);
    let mut write_and_wait = async |writes: Vec<Cmd>| {
        let mut pipeline = redis::pipe();
        for write in writes {
            // The slot may be on its way to this node.
            if topology == Topology::Cluster {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(write);
        }
        let count = pipeline.add_command(wait.clone()).len();
        let replies = commands.send_packed_commands(&pipeline, 0, count).await;
        let mut replies = replies.map_err(|error| from_error(&error))?.into_iter();
        let acknowledged = replies.next_back().ok_or_else(unreadable)?;
        Ok::<_, Failure>((replies.next_back().ok_or_else(unreadable)?, acknowledged))
    };

    // Behind one endpoint, each slot may be another server's.
    let covered = match topology {
        Topology::SlottedEndpoint => &answers[..],
        _ => &answers[answers.len() - 1..],
    };
    let writes = covered.iter().map(|(request, _)| {
        let slot = shared.keys.slot(&request.name, &mut key);
        shared.keys.helper(Some(slot), "receipt", "", &mut key);
        cmd("SET").arg((&key, 1, "PX", RECEIPT_LIFE_MILLIS)).take()
    });
    let (mut written, mut acknowledged) = write_and_wait(writes.collect()).await?;
    // A slot that is leaving takes no new key, and neither does a full server.
    if written != Value::Okay {
        shared.keys.lock(&sample.name, &mut key);
        let touch = cmd("EVAL").arg((TOUCH, 1, &key)).take();
        (written, acknowledged) = write_and_wait(vec![touch]).await?;
    }
    let unconfirmed = |why: String| {
        let message = format_args!("{}: {why}", server.dialer.address);
        Err(Failure::new(Fault::Transient, Effect::Ran, message))
    };
    let written = written.extract_error();
    if written.map_err(|error| from_error(&error))? == Value::Int(0) {
        return unconfirmed("a lock went before the replicas had acknowledged it".into());
    }
    // The monitor may have lowered the number meanwhile.
    let required = required.min(replicas.required());
    match acknowledged.extract_error() {
        Ok(Value::Int(count)) if count >= required.into() => Ok(()),
        Ok(Value::Int(count)) => unconfirmed(format!(
            "only {count} of {required} replicas acknowledged in time{}",
            match topology {
                Topology::Sentinel =>
                    "; to do without one that has left, most sentinels must answer",
                _ => "",
            }
        )),
        Ok(_) => Err(unreadable()),
        Err(error) if is_refusal(&error) => do_without_wait(server, &error),
        Err(error) => Err(from_error(&error)),
    }
}

/// A primary that has just become a replica answers `ERR` too.
fn is_refusal(error: &RedisError) -> bool {
    matches!(error.code(), Some("NOPERM" | "ERR"))
        && !error.detail().is_some_and(|text| text.contains("replica"))
}

fn do_without_wait(server: &Server, error: &RedisError) -> Result<(), Failure> {
    let (address, replicas) = (&server.dialer.address, &server.replicas);
    if replicas.floor > 0 {
        let message = format_args!("min_replicas needs WAIT, which {address} refuses: {error}");
        return Err(Failure::new(Fault::Denied, Effect::Ran, message));
    }
    if replicas.give_up_waiting() {
        tracing::warn!(
            server = %address,
            cause = %error,
            "cannot wait for replicas, so a failover can lose a lock; allow WAIT"
        );
    }
    Ok(())
}
