//! Checks the real script on a real Redis against the ledger, with random batches in which any
//! request may come twice, late, or after its owner's release.

use std::collections::BTreeSet;
use std::time::Duration;

use lock_harness::RedisServer;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use redis::{Arg, Commands, Connection};

use super::keys::Keyspace;
use super::script::Batch;
use super::wire::read_notice;
use crate::clock::Moment;
use crate::store::memory::ledger::Ledger;
use crate::store::{Access, Claim, Event, IfTaken, Name, Notice, Op, Reply, Request};

const CLIENTS: usize = 2;
const OWNERS: usize = 6;
const START: Duration = Duration::from_secs(1_000_000);

/// An owner keeps its name, access and lease for life.
type Cast = [(&'static str, Access, u64); OWNERS];

#[derive(Clone, Copy, Debug)]
enum Act {
    Claim {
        if_taken: IfTaken,
        create: bool,
        seal: bool,
    },
    Extend {
        millis: u64,
        downgrade: bool,
    },
    Release {
        keep: u64,
        seal: bool,
    },
    Other(Op),
}

/// The milliseconds that pass first, the client, and per request its owner, attempt and act.
type Call = (u64, usize, Vec<(usize, u32, Act)>);

fn acts() -> impl Strategy<Value = Act> {
    let sometimes = || prop::bool::weighted(0.15);
    let if_taken = select(
        &[
            IfTaken::Queue,
            IfTaken::Queue,
            IfTaken::Queue,
            IfTaken::Leave,
            IfTaken::Watch,
        ][..],
    );
    let throttle = |(count, wait)| Op::Throttle {
        count,
        per: Duration::from_secs(2),
        wait: Duration::from_millis(wait),
    };
    prop_oneof![
        10 => (if_taken, sometimes(), sometimes()).prop_map(|(if_taken, known, seal)| Act::Claim { if_taken, create: !known, seal }),
        3 => (select(&[100, 4000][..]), sometimes()).prop_map(|(millis, downgrade)| Act::Extend { millis, downgrade }),
        7 => (select(&[0, 0, 0, 0, 700][..]), sometimes()).prop_map(|(keep, seal)| Act::Release { keep, seal }),
        2 => select(&[Op::Inspect, Op::Inspect, Op::ForceUnlock, Op::Fence { token: 7 }][..]).prop_map(Act::Other),
        1 => (1..3_u32, select(&[0, 1500][..])).prop_map(throttle).prop_map(Act::Other),
    ]
}

fn plans() -> impl Strategy<Value = (Cast, Vec<Call>)> {
    use Access::{Exclusive, Permit, Read};
    let accesses = select(
        &[
            Exclusive,
            Exclusive,
            Exclusive,
            Read,
            Read,
            Permit(2),
            Permit(2),
            Permit(3),
        ][..],
    );
    let member = (
        select(&["a b", "a b", "a b", "{库}存"][..]),
        accesses,
        select(&[100, 2000, 30_000][..]),
    );
    let batch = prop::collection::vec((0..OWNERS, 1..4_u32, acts()), 1..5);
    let call = (
        select(&[0, 0, 0, 1, 100, 900, 2000, 3000][..]),
        0..CLIENTS,
        batch,
    );
    (
        prop::array::uniform(member),
        prop::collection::vec(call, 1..40),
    )
}

struct Rig {
    connection: Connection,
    clients: [Keyspace; CLIENTS],
    script_hash: String,
}

impl Rig {
    fn new(server: &RedisServer) -> Self {
        let clients = [(); CLIENTS].map(|()| Keyspace::new(&crate::Settings::default()).unwrap());
        let probe = Batch {
            keys: &clients[0],
            slot: None,
            requests: &[],
        }
        .with_source();
        let Some(Arg::Simple(source)) = probe.args_iter().nth(1) else {
            panic!("no source")
        };
        let source = format!(
            "{}{}",
            include_str!("virtual_time.lua"),
            str::from_utf8(source).unwrap()
        );
        let script_hash = server.query(&["SCRIPT", "LOAD", &source]);
        Self {
            connection: server.connect().unwrap(),
            clients,
            script_hash,
        }
    }

    fn run(
        &mut self,
        client: usize,
        requests: &[Request],
        now: Duration,
    ) -> (Vec<Reply>, Vec<(usize, Name, Notice)>) {
        let batch = Batch {
            keys: &self.clients[client],
            slot: None,
            requests,
        };
        let mut pipeline = redis::pipe();
        pipeline
            .set("test:now", now.as_millis() as u64)
            .ignore()
            .cmd("EVALSHA")
            .arg(&self.script_hash);
        for argument in batch.by_hash().args_iter().skip(2) {
            let Arg::Simple(argument) = argument else {
                panic!("no cursor is sent")
            };
            pipeline.arg(argument);
        }
        pipeline
            .lrange("test:notices", 0, -1)
            .del("test:notices")
            .ignore();
        let (reply, notices): (redis::Value, Vec<String>) =
            pipeline.query(&mut self.connection).unwrap();
        let notices = notices.iter().map(|notice| {
            let (channel, message) = notice.split_once('\n').unwrap();
            let to = self
                .clients
                .iter()
                .position(|keys| keys.channel == channel)
                .unwrap();
            let Some(Event::Notice(name, notice)) =
                read_notice(&self.clients[to], message.as_bytes())
            else {
                panic!("unreadable notice {message:?}");
            };
            (to, name, notice)
        });
        (
            batch
                .read(reply)
                .unwrap()
                .into_iter()
                .map(Result::unwrap)
                .collect(),
            notices.collect(),
        )
    }

    fn check(&mut self, cast: &Cast, calls: &[Call]) -> Result<(), TestCaseError> {
        redis::cmd("FLUSHALL").exec(&mut self.connection).unwrap();
        let (mut ledger, mut now, mut last_token) = (Ledger::default(), START, 0);
        let mut downgraded = BTreeSet::new();
        for (pause, client, acts) in calls {
            now += Duration::from_millis(*pause);
            let requests = Vec::from_iter(acts.iter().map(|&(owner, attempt, act)| {
                let (name, access, ttl) = cast[owner];
                let op = operation(act, access, ttl, downgraded.contains(&(*client, owner)));
                if let Op::Extend {
                    downgrade: true, ..
                } = op
                {
                    downgraded.insert((*client, owner));
                }
                Request {
                    name: name.into(),
                    owner: owner as u64,
                    attempt,
                    sent: Moment(0),
                    op,
                }
            }));
            let batch = Batch {
                keys: &self.clients[*client],
                slot: None,
                requests: &requests,
            };
            let mut expected = vec![Reply::Gone; requests.len()];
            for index in batch.order().indices {
                expected[index] = ledger.apply(*client, &requests[index], Moment(0) + now);
            }
            let (replies, notices) = self.run(*client, &requests, now);

            let granted = replies.iter().filter_map(|reply| {
                if let Reply::Granted { token } = reply {
                    Some(*token)
                } else {
                    None
                }
            });
            let pushed = notices.iter().filter_map(|(.., notice)| {
                if let Notice::Granted { token, .. } = notice {
                    Some(*token)
                } else {
                    None
                }
            });
            let tokens = BTreeSet::from_iter(granted.chain(pushed));
            prop_assert!(
                tokens.first().is_none_or(|token| *token > last_token),
                "a token did not rise"
            );
            last_token = tokens.last().copied().unwrap_or(last_token);

            prop_assert_eq!(
                comparable_replies(replies),
                comparable_replies(expected),
                "for {:?}",
                requests
            );
            prop_assert_eq!(
                comparable_notices(notices),
                comparable_notices(std::mem::take(&mut ledger.notices))
            );
        }
        self.run(0, &[], now + Duration::from_secs(3600));
        let left: Vec<String> = self.connection.keys("lock:*").unwrap();
        prop_assert!(
            left.iter().all(|key| key == "lock:~~token"),
            "{left:?} never expire"
        );
        Ok(())
    }
}

fn operation(act: Act, access: Access, ttl: u64, downgraded: bool) -> Op {
    let span = Duration::from_millis;
    let held_as = if downgraded { Access::Read } else { access };
    match act {
        Act::Claim {
            if_taken,
            create,
            seal,
        } => Op::Claim(Claim {
            access,
            ttl: span(ttl),
            if_taken,
            create,
            seal,
            waiters: 2,
        }),
        Act::Extend {
            millis,
            downgrade: true,
        } if access.is_exclusive() => Op::Extend {
            access: Access::Read,
            ttl: span(millis),
            downgrade: true,
        },
        Act::Extend { millis, .. } => Op::Extend {
            access: held_as,
            ttl: span(millis),
            downgrade: false,
        },
        Act::Release { keep, seal } => Op::Release {
            access: held_as,
            keep: span(keep),
            seal,
        },
        Act::Other(op) => op,
    }
}

/// Without tokens, hints and the spelling of owners, which each store chooses.
fn comparable_replies(replies: Vec<Reply>) -> Vec<String> {
    let describe = |reply| match reply {
        Reply::Granted { .. } => "granted".into(),
        Reply::Queued { .. } => "queued".into(),
        Reply::Info(info) => {
            let mut left = Vec::from_iter(info.holders.iter().map(|holder| holder.remaining));
            left.sort();
            format!(
                "{:?} {:?} {left:?} {}",
                info.mode, info.permits, info.waiters
            )
        }
        other => format!("{other:?}"),
    };
    replies.into_iter().map(describe).collect()
}

fn comparable_notices(notices: Vec<(usize, Name, Notice)>) -> Vec<String> {
    let mut notices = Vec::from_iter(notices.into_iter().map(|(client, name, mut notice)| {
        if let Notice::Granted { token, .. } = &mut notice {
            *token = 0;
        }
        format!("{client} {name} {notice:?}")
    }));
    notices.sort();
    notices
}

#[test]
fn the_script_agrees_with_the_ledger() {
    let server = RedisServer::start();
    let rig = std::cell::RefCell::new(Rig::new(&server));
    let config = Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    if let Err(failure) = TestRunner::new(config).run(&plans(), |(cast, calls)| {
        rig.borrow_mut().check(&cast, &calls)
    }) {
        panic!("{failure}");
    }
}
