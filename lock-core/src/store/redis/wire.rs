//! The words that the Lua script reads and writes: specs, outcomes and notices.

use std::fmt::Write;
use std::time::Duration;

use super::failure::from_message;
use super::keys::{Keyspace, holder};
use crate::store::{Access, Event, Failure, IfTaken, Notice, Op, Reply, Request};

pub(super) fn millis(span: Duration) -> u128 {
    span.as_nanos().div_ceil(1_000_000)
}

/// `<kind> <access> <flags> <millis> <attempt> <count>`
pub(super) fn write_spec(request: &Request) -> String {
    let flag = |set: bool, letter: &'static str| if set { letter } else { "" };
    let (kind, access, flags, span, attempt, count) = match request.op {
        Op::Claim(claim) => {
            let if_taken = match claim.if_taken {
                IfTaken::Leave => "",
                IfTaken::Queue => "q",
                IfTaken::Watch => "qw",
            };
            let flags = [if_taken, flag(claim.create, "c"), flag(claim.seal, "s")];
            (
                "claim",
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
        Op::Release { access, keep, seal } => (
            "release",
            access,
            [flag(seal, "s"), "", ""],
            millis(keep),
            0,
            0,
        ),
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

pub(super) fn read_outcome(outcome: &str) -> Option<Result<Reply, Failure>> {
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
