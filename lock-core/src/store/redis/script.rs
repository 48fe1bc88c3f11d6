//! The wire format of the Lua script: requests in, replies and notices out.

use std::fmt::Write;
use std::time::Duration;

use once_cell::sync::Lazy;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, RedisResult, Script, Value};

use super::failure::{from_message, unreadable};
use super::keys::{Keyspace, Slot, holder};
use crate::store::{Access, Event, Failure, IfTaken, Notice, Op, Reply, Request};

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

    fn command(&self, verb: &str, script: &str) -> Cmd {
        let Self {
            keys,
            slot,
            requests,
        } = *self;
        let only_renewals = requests.iter().all(|request| {
            matches!(
                request.op,
                Op::Extend {
                    downgrade: false,
                    ..
                }
            )
        });
        let key_count = if only_renewals {
            requests.len()
        } else {
            2 * requests.len() + 2
        };
        let mut command = Cmd::with_capacity(4 * requests.len() + 6, 160 * requests.len() + 160);
        command.arg(verb).arg(script).arg(key_count);

        let mut text = String::with_capacity(128);
        for request in requests {
            match request.op {
                Op::Throttle { .. } => self.helper("rate:", &request.name, &mut text),
                _ => keys.lock(&request.name, &mut text),
            }
            command.arg(&text);
        }
        if !only_renewals {
            for request in requests {
                self.helper("queue:", &request.name, &mut text);
                command.arg(&text);
            }
            for kind in ["token", "sealed"] {
                keys.helper(slot, kind, "", &mut text);
                command.arg(&text);
            }
        }
        command.arg(&keys.channel_prefix);
        let mut spec = (None, String::new());
        for request in requests {
            if spec.0 != Some((request.op, request.attempt)) {
                spec = (
                    Some((request.op, request.attempt)),
                    write_spec(request, !keys.redisson),
                );
            }
            text.clear();
            text.extend([
                &keys.owner_prefix,
                itoa::Buffer::new().format(request.owner),
            ]);
            command.arg(&spec.1).arg(&text);
        }
        command
    }

    /// A helper key is in its lock's slot on any server, so every deployment has one layout.
    fn helper(&self, kind: &str, name: &str, key: &mut String) {
        let slot = self.slot.unwrap_or_else(|| self.keys.slot(name, key));
        self.keys.helper(Some(slot), kind, name, key);
    }

    fn answers(&self, reply: &Value) -> Option<Answers> {
        let [Value::Int(token), outcomes @ ..] = reply.as_sequence()? else {
            return None;
        };
        let token = u64::try_from(*token).ok()?;
        let success = |request: &Request| match request.op {
            Op::Claim(_) => Ok(Reply::Granted { token }),
            _ => Ok(Reply::Done),
        };
        let mut answers = Answers::from_iter(self.requests.iter().map(success));
        for outcome in outcomes {
            let Value::BulkString(outcome) = outcome else {
                return None;
            };
            let outcome = String::from_utf8_lossy(outcome);
            let (index, outcome) = outcome.split_once(' ')?;
            *answers.get_mut(index.parse::<usize>().ok()?.checked_sub(1)?)? =
                read_outcome(outcome)?;
        }
        Some(answers)
    }
}

/// `<kind> <access> <flags> <millis> <attempt> <count>`
///
/// The kinds "take" and "free" are shortcuts that know only the `native` layout.
fn write_spec(request: &Request, native: bool) -> String {
    let flag = |set: bool, letter: &'static str| if set { letter } else { "" };
    let millis = |span: Duration| span.as_nanos().div_ceil(1_000_000);
    let (kind, access, flags, span, attempt, count) = match request.op {
        Op::Claim(claim) => {
            let plain = claim.access == Access::Exclusive && claim.create && !claim.seal;
            let if_taken = match claim.if_taken {
                IfTaken::Leave => "",
                IfTaken::Queue => "q",
                IfTaken::Watch => "qw",
            };
            let flags = [if_taken, flag(claim.create, "c"), flag(claim.seal, "s")];
            let kind = if plain && native { "take" } else { "claim" };
            (
                kind,
                claim.access,
                flags,
                millis(claim.ttl),
                request.attempt.into(),
                claim.waiters,
            )
        }
        Op::Extend {
            access,
            ttl,
            downgrade,
        } => (
            "extend",
            access,
            [flag(downgrade, "d"), "", ""],
            millis(ttl),
            0,
            0,
        ),
        Op::Release { access, keep, seal } => {
            let plain = access == Access::Exclusive && keep.is_zero() && !seal;
            (
                if plain && native { "free" } else { "release" },
                access,
                [flag(seal, "s"), "", ""],
                millis(keep),
                0,
                0,
            )
        }
        Op::Fence { token } => ("fence", Access::Exclusive, [""; 3], token.into(), 0, 0),
        Op::Inspect => ("inspect", Access::Read, [""; 3], 0, 0, 0),
        Op::ForceUnlock => ("force", Access::Read, [""; 3], 0, 0, 0),
        Op::Throttle { count, per, wait } => (
            "throttle",
            Access::Read,
            [""; 3],
            per.as_micros(),
            wait.as_micros(),
            count,
        ),
    };
    let mut spec = String::with_capacity(40);
    let _ = match access {
        Access::Exclusive => write!(spec, "{kind} x -"),
        Access::Read => write!(spec, "{kind} r -"),
        Access::Permit(permits) => write!(spec, "{kind} p{permits} -"),
    };
    spec.extend(flags);
    let _ = write!(spec, " {span} {attempt} {count}");
    spec
}

fn read_access(text: &str) -> Option<Access> {
    match text {
        "x" => Some(Access::Exclusive),
        "r" => Some(Access::Read),
        _ => text.strip_prefix('p')?.parse().ok().map(Access::Permit),
    }
}

fn read_outcome(outcome: &str) -> Option<Result<Reply, Failure>> {
    let (word, details) = outcome.split_once(' ').unwrap_or((outcome, ""));
    let number = details.parse::<u64>().ok();
    Some(Ok(match word {
        "queued" => Reply::Queued {
            retry_in: number.map(Duration::from_millis),
        },
        "busy" => Reply::Busy,
        "woke" => Reply::Woke,
        "gone" => Reply::Gone,
        "foreign" => Reply::Foreign(details.into()),
        "permits" => {
            let (requested, in_use) = details.split_once(' ')?;
            Reply::OtherPermits {
                requested: requested.parse().ok()?,
                in_use: in_use.parse().ok()?,
            }
        }
        "admitted" => Reply::Admitted {
            after: Duration::from_micros(number?),
        },
        "limited" => Reply::Limited {
            retry_after: Duration::from_micros(number?),
        },
        "info" => read_info(details)?,
        "error" => return Some(Err(from_message(details))),
        _ => return None,
    }))
}

fn read_info(details: &str) -> Option<Reply> {
    let mut lines = details.lines().map(|line| line.split_once(' '));
    let (access, waiters) = lines.next()??;
    let holders = lines.map(|line| {
        let (left, owner) = line?;
        // A key that someone made persistent has a time to live of -1.
        Some(holder(
            owner,
            left.parse().map_or(Duration::MAX, Duration::from_millis),
        ))
    });
    let mut holders = holders.collect::<Option<Vec<_>>>()?;
    holders.sort_by(|a, b| a.owner.cmp(&b.owner));
    Some(Reply::Info(Box::new(Access::describe(
        read_access(access),
        holders,
        waiters.parse().ok()?,
    ))))
}

/// `<what> <owner> <attempt> <token> <valid millis> <key>`
pub(super) fn read_notice(keys: &Keyspace, message: &[u8]) -> Option<Event> {
    let mut words = str::from_utf8(message).ok()?.splitn(6, ' ');
    let what = words.next()?;
    let mut number = || words.next()?.parse::<u64>().ok();
    let (owner, attempt, token, valid) = (number()?, number()?, number()?, number()?);
    let notice = match what {
        "granted" => Notice::Granted {
            owner,
            attempt: attempt.try_into().ok()?,
            token,
            valid: Duration::from_millis(valid),
        },
        "freed" => Notice::Freed { owner: Some(owner) },
        "forced" => Notice::Forced { owner },
        _ => return None,
    };
    Some(Event::Notice(
        words.next()?.strip_prefix(&keys.prefix)?.into(),
        notice,
    ))
}
