//! One call of the Lua script, laid out as `lua/batch.lua` describes.

use foldhash::HashSet;
use once_cell::sync::Lazy;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, RedisResult, Script, Value};

use super::failure::unreadable;
use super::keys::{Keyspace, Slot};
use super::wire::{millis, read_outcome, write_spec};
use crate::store::{Access, Failure, Op, Reply, Request};

/// The script, with the Lua of another layout if given.
macro_rules! program {
    ($($layout:expr),*) => {
        Lazy::new(|| {
            let source = concat!(
                include_str!("lua/batch.lua"),
                include_str!("lua/layout.lua"),
                include_str!("lua/queue.lua"),
                include_str!("lua/operations.lua"),
                $($layout,)*
                include_str!("lua/dispatch.lua"),
            );
            let hash = Script::new(source).get_hash().into();
            Program { source, hash }
        })
    };
}

struct Program {
    source: &'static str,
    hash: String,
}

static NATIVE: Lazy<Program> = program!();
static REDISSON: Lazy<Program> = program!(
    "local CLUSTER = false\n",
    include_str!("redisson/layout.lua")
);
static REDISSON_CLUSTER: Lazy<Program> = program!(
    "local CLUSTER = true\n",
    include_str!("redisson/layout.lua")
);

/// The most operations in one call: Redis serves nobody else meanwhile, and Lua's `unpack`
/// stops at about 8,000 values.
pub(super) const MAX_BATCH: usize = 1000;

pub(super) type Answers = Vec<Result<Reply, Failure>>;

/// Whether the server asks for the script's source.
pub(super) fn is_unloaded(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error) if error.code() == "NOSCRIPT")
}

/// One call of the script.
pub(super) struct Batch<'a> {
    pub(super) keys: &'a Keyspace,
    /// The slot of every request, on a server that enforces slots.
    pub(super) slot: Option<Slot>,
    pub(super) requests: &'a [Request],
}

/// The indices of a batch's requests, in the order in which the script runs them.
pub(super) struct Order {
    pub(super) indices: Vec<usize>,
    frees: usize,
    takes: usize,
}

impl Batch<'_> {
    /// An error is the whole call's; each request's own is among the answers.
    pub(super) async fn run(&self, connection: &mut MultiplexedConnection) -> RedisResult<Answers> {
        let mut reply = connection.send_packed_command(&self.by_hash()).await?;
        if is_unloaded(&reply) {
            reply = connection.send_packed_command(&self.with_source()).await?;
        }
        self.read(reply)
    }

    pub(super) fn by_hash(&self) -> Cmd {
        self.command("EVALSHA", &self.program().hash)
    }

    pub(super) fn with_source(&self) -> Cmd {
        self.command("EVAL", self.program().source)
    }

    pub(super) fn read(&self, reply: Value) -> RedisResult<Answers> {
        Ok(self
            .answers(&reply.extract_error()?)
            .unwrap_or_else(|| vec![Err(unreadable()); self.requests.len()]))
    }

    fn program(&self) -> &'static Program {
        match (self.keys.redisson, self.slot) {
            (false, _) => &NATIVE,
            (true, None) => &REDISSON,
            (true, Some(_)) => &REDISSON_CLUSTER,
        }
    }

    /// Apart from the frees, requests for one name stay in order. Only the native layout has
    /// frees and takes.
    pub(super) fn order(&self) -> Order {
        let requests = self.requests;
        let is_free = |index: &usize| match requests[*index].op {
            Op::Release { access, keep, seal } => access.is_exclusive() && keep.is_zero() && !seal,
            _ => false,
        } && !self.keys.redisson;
        let mut indices = Vec::with_capacity(requests.len());
        indices.extend((0..requests.len()).filter(is_free));
        let frees = indices.len();

        let (mut others, mut seen, mut spec) = (Vec::new(), HashSet::default(), None);
        let may_clash = requests.len() - frees > 1;
        seen.reserve(if may_clash { requests.len() - frees } else { 0 });
        for index in (0..requests.len()).filter(|index| !is_free(index)) {
            let Request {
                name, op, attempt, ..
            } = &requests[index];
            let is_take = (!may_clash || seen.insert(&**name))
                && matches!(op, Op::Claim(claim) if claim.access == Access::Exclusive && claim.create && !claim.seal)
                && !self.keys.redisson
                && *spec.get_or_insert((op, attempt)) == (op, attempt);
            if is_take { &mut indices } else { &mut others }.push(index);
        }
        let takes = indices.len() - frees;
        indices.extend(others);
        Order {
            indices,
            frees,
            takes,
        }
    }

    fn command(&self, verb: &str, script: &str) -> Cmd {
        let Self { keys, slot, .. } = *self;
        let Order {
            indices,
            frees,
            takes,
        } = self.order();
        let requests = indices.iter().map(|index| &self.requests[*index]);
        let size = indices.len();
        let is_renewal = |request: &Request| {
            matches!(
                request.op,
                Op::Extend {
                    downgrade: false,
                    ..
                }
            )
        };
        let only_renewals = requests.clone().all(is_renewal);
        let key_count = if only_renewals { size } else { 2 * size + 2 };
        let mut command = Cmd::with_capacity(4 * size + 10, 160 * size + 160);
        command.arg(verb).arg(script).arg(key_count);

        let mut text = String::with_capacity(128);
        for request in requests.clone() {
            match request.op {
                Op::Throttle { .. } => self.helper("rate:", &request.name, &mut text),
                _ => keys.lock(&request.name, &mut text),
            }
            command.arg(&text);
        }
        if !only_renewals {
            for request in requests.clone() {
                self.helper("queue:", &request.name, &mut text);
                command.arg(&text);
            }
            for kind in ["sealed", "token"] {
                keys.helper(slot, kind, "", &mut text);
                command.arg(&text);
            }
        }

        let free = requests.clone().take(frees).next();
        let take = requests.clone().skip(frees).take(takes).next();
        let lease = match take.map(|take| take.op) {
            Some(Op::Claim(claim)) => millis(claim.ttl),
            _ => 0,
        };
        command
            .arg(frees)
            .arg(free.map(write_spec).unwrap_or_default());
        command
            .arg(takes)
            .arg(take.map(write_spec).unwrap_or_default());
        command.arg(lease);
        text.clone_from(&keys.owner_prefix);
        for request in requests.clone() {
            text.truncate(keys.owner_prefix.len());
            text.push_str(itoa::Buffer::new().format(request.owner));
            command.arg(&text);
        }
        let mut spec = (None, String::new());
        for request in requests.skip(frees + takes) {
            if spec.0 != Some((request.op, request.attempt)) {
                spec = (Some((request.op, request.attempt)), write_spec(request));
            }
            command.arg(&spec.1);
        }
        command
    }

    /// A helper key is in its lock's slot on any server, so every deployment has one layout.
    fn helper(&self, kind: &str, name: &str, key: &mut String) {
        let slot = self.slot.unwrap_or_else(|| self.keys.slot(name, key));
        self.keys.helper(Some(slot), kind, name, key);
    }

    fn answers(&self, reply: &Value) -> Option<Answers> {
        let list = reply.as_sequence().unwrap_or(std::slice::from_ref(reply));
        let [Value::Int(token), outcomes @ ..] = list else {
            return None;
        };
        let token = u64::try_from(*token).ok()?;
        let success = |request: &Request| match request.op {
            Op::Claim(_) => Ok(Reply::Granted { token }),
            _ => Ok(Reply::Done),
        };
        let mut answers = Answers::from_iter(self.requests.iter().map(success));
        if outcomes.is_empty() {
            return Some(answers);
        }
        let indices = self.order().indices;
        for outcome in outcomes {
            let Value::BulkString(outcome) = outcome else {
                return None;
            };
            let outcome = String::from_utf8_lossy(outcome);
            let (index, outcome) = outcome.split_once(' ')?;
            let index = indices.get(index.parse::<usize>().ok()?.checked_sub(1)?)?;
            answers[*index] = read_outcome(outcome)?;
        }
        Some(answers)
    }
}
