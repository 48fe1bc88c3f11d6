//! Looks for what should be gone once nobody wants a lock.

use super::crew::Crew;
use crate::bank::Auditor;
use crate::checker::Violation;
use crate::protocol::{Order, Usage};
use crate::rig::Rig;
use crate::worker::POOL_SIZE;

/// Buffers and tables keep the size that the worst moment gave them.
const HEAP_SLACK: usize = 512 * 1024;

/// Scripts and receipts on each of two runtimes, a probe and a subscription.
const SOCKETS_PER_SERVER: usize = 6;

/// The signal pipe of the client's own runtime.
const OTHER_SOCKETS: usize = 1;

/// Stops the callers, and returns what worker 0 then uses.
pub fn usage_at_rest(crew: &mut Crew) -> Result<Usage, Violation> {
    crew.order(Order::Rest)?;
    await_usage(crew, "a worker does not come to rest", |_| true)
}

/// Ends the workers' work, and returns what worker 0 used just before its shutdown.
pub fn check(
    crew: &mut Crew,
    rig: &dyn Rig,
    auditor: &mut Auditor,
    at_start: Usage,
) -> Result<Usage, Violation> {
    crew.order(Order::Rest)?;
    crew.wait_for(|_| {
        let mut keys = rig.servers().iter().flat_map(|server| server.keys("*"));
        let key = keys.find(|key| !is_token_counter(key));
        key.map(|key| format!("the key {key:?} is left"))
    })?;
    crew.wait_for(|_| (auditor.locks() > 0).then(|| "a lock is left in the database".into()))?;

    let limit = at_start.heap + HEAP_SLACK;
    let grown = format!("a heap that was {} bytes is above {limit}", at_start.heap);
    await_usage(crew, &grown, |usage| usage.heap <= limit)?;
    // A shutdown would hide these, by ending the runtime that they belong to.
    let sockets = rig.servers().len() * SOCKETS_PER_SERVER + POOL_SIZE as usize + OTHER_SOCKETS;
    let at_end = await_usage(crew, "an idle worker has too much open", |usage| {
        usage.sockets <= sockets && usage.tasks <= sockets && usage.threads <= at_start.threads
    })?;

    crew.order(Order::Close)?;
    await_usage(crew, "something outlives the shutdown", |usage| {
        (usage.tasks, usage.threads, usage.sockets) == (0, 0, 0)
    })?;
    Ok(at_end)
}

/// The only keys that are meant to last: one on a server, or one for each slot of a cluster.
fn is_token_counter(key: &str) -> bool {
    let rest = key.strip_prefix("lock:~~");
    let tag = rest.and_then(|rest| rest.strip_suffix("token"));
    tag.is_some_and(|tag| tag.chars().all(|c| c.is_ascii_digit() || "{}".contains(c)))
}

fn await_usage(
    crew: &mut Crew,
    problem: &str,
    is_fine: impl Fn(Usage) -> bool,
) -> Result<Usage, Violation> {
    crew.wait_for(|crew| {
        let mut usages = crew.workers.iter().map(|worker| worker.usage);
        (!usages.all(|usage| usage.is_some_and(&is_fine))).then(|| problem.into())
    })?;
    Ok(crew.workers[0].usage.expect("it is fine"))
}
