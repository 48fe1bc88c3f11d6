//! Three processes read, pause and write one row, while Redis is flushed ten times a second and
//! holders are frozen past their lease.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use lock_harness::{Process, RedisServer};
use lock_tests::database::Driver;
use lock_tests::{ms, secs};

use crate::case::Case;

const WATCHDOG_MS: u64 = 300;

#[derive(Debug, Default)]
struct Tally {
    /// The count that each call returned with `Ok`.
    ok: Vec<i64>,
    /// The count that each transaction made by hand committed.
    committed: Vec<i64>,
    lost: usize,
    frozen_holders: usize,
}

impl Tally {
    fn add(&mut self, line: &str) {
        match line.split_once(' ') {
            Some(("ok", count)) => self.ok.push(count.parse().unwrap()),
            Some(("committed", count)) => self.committed.push(count.parse().unwrap()),
            _ => self.lost += usize::from(line == "lost"),
        }
    }

    /// Takes in what the worker has said, and returns the last of it.
    fn hear(&mut self, worker: &Process) -> Option<String> {
        let lines = std::iter::from_fn(|| worker.line_within(Duration::ZERO));
        lines.inspect(|line| self.add(line)).last()
    }
}

fn torment<D: Driver>(case: &Case<D>, flags: &[&str], enough: impl Fn(&Tally) -> bool) -> Tally {
    let redis = RedisServer::start();
    let mut command = Command::new(env!("CARGO_BIN_EXE_counting_worker"));
    command.args([
        &case.url,
        &redis.url(),
        &case.counter.0,
        &WATCHDOG_MS.to_string(),
    ]);
    command.args(flags);
    command.args(
        std::any::type_name::<D>()
            .starts_with("sea_orm")
            .then_some("--sea-orm"),
    );
    let mut workers = [(); 3].map(|()| Process::spawn(&mut command));

    let (mut tally, done) = (Tally::default(), AtomicBool::new(false));
    let deadline = Instant::now() + secs(120);
    let goes_on = || !done.load(Relaxed) && Instant::now() < deadline;
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while goes_on() {
                redis.run(&["FLUSHALL"]);
                sleep(ms(100));
            }
        });
        let mut next_freeze = 0;
        for worker in workers.iter().cycle().take_while(|_| goes_on()) {
            let is_reading = tally.hear(worker).is_some_and(|line| line == "read");
            if is_reading && tally.ok.len() >= next_freeze {
                worker.freeze();
                sleep(ms(WATCHDOG_MS + 100));
                tally.frozen_holders += usize::from(tally.hear(worker).is_none());
                worker.thaw();
                next_freeze = tally.ok.len() + 5;
            }
            done.store(enough(&tally), Relaxed);
            sleep(ms(1));
        }
    });
    workers.iter_mut().for_each(Process::close_input);
    for worker in &mut workers {
        worker
            .remaining_lines()
            .iter()
            .for_each(|line| tally.add(line));
        assert!(worker.wait().success());
    }
    tally
}

pub async fn no_update_is_lost_while_redis_fails<D: Driver>(case: &Case<D>) {
    let enough =
        |tally: &Tally| tally.ok.len() >= 20 && tally.frozen_holders >= 2 && tally.lost >= 2;
    let mut tally = torment(case, &[], enough);
    assert!(enough(&tally), "the faults did not show: {tally:?}");
    tally.ok.sort_unstable();
    assert_eq!(tally.ok, Vec::from_iter(1..=case.stored().await));
}

pub async fn without_the_guard_updates_are_lost<D: Driver>(case: &Case<D>) {
    // Of two transactions that commit the same count, one has overwritten the other.
    let lost = |tally: &Tally| tally.committed.len() - BTreeSet::from_iter(&tally.committed).len();
    let tally = torment(case, &["--by-hand"], |tally| lost(tally) > 0);
    assert!(lost(&tally) > 0, "{tally:?}");
}
