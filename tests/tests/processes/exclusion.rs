//! Processes that contend for a lock lose no update, and each gets its share.

use std::time::Instant;

use lock_harness::{Process, eventually_blocking};
use lock_tests::secs;

use crate::site::{HOUR, Site, go};

/// The numbers on each line that a worker printed.
type Report = Vec<Vec<u64>>;

fn report(worker: &Process) -> Report {
    let mut lines = worker.remaining_lines();
    assert_eq!(lines.pop().as_deref(), Some("ok"));
    let numbers = |line: &String| {
        line.split(' ')
            .skip(1)
            .map(|word| word.parse().unwrap())
            .collect()
    };
    lines.iter().map(numbers).collect()
}

fn counter(site: &Site) -> u64 {
    site.server
        .query::<Option<u64>>(&["GET", "counter"])
        .unwrap_or(0)
}

/// Lets the workers run for long enough, on a fast machine or a slow one, that each should have had many turns.
/// Returns their reports, and the count at which they were told to stop.
fn race(site: &Site, workers: &[Process]) -> (Vec<Report>, u64) {
    workers.iter().for_each(go);
    let started = Instant::now();
    eventually_blocking("the workers have counted", || {
        started.elapsed() > secs(2) && counter(site) >= 200
    });
    let reached = counter(site);
    site.server.run(&["SET", "stop", "1"]);
    (workers.iter().map(report).collect(), reached)
}

/// Asserts that each value was written once, under rising tokens, and that up to `reached` every writer had at least
/// half of an equal share.
fn assert_counted(site: &Site, writers: &[Report], reached: u64) {
    let mut writes = writers.concat();
    writes.sort();
    assert!(
        writes.iter().map(|write| write[0]).eq(1..=counter(site)),
        "an update was lost"
    );
    assert!(
        writes.windows(2).all(|pair| pair[0][1] < pair[1][1]),
        "a token did not rise"
    );
    let share = |writes: &Report| writes.iter().filter(|write| write[0] <= reached).count();
    let shares: Vec<_> = writers.iter().map(share).collect();
    let equal_share = shares.iter().sum::<usize>() / shares.len();
    assert!(
        shares.iter().all(|&share| share >= equal_share / 2),
        "unfair shares: {shares:?}"
    );
}

/// Runs four processes of sixteen tasks, each given as its kind and the error of its wall clock.
fn count_together(processes: [(&str, i64); 4]) {
    let site = Site::start();
    let url = site.server.url();
    let workers = processes.map(|(kind, skew)| {
        site.ready_with_clock(skew, &format!("--kind {kind} --tasks 16 count {url}"))
    });
    let (reports, reached) = race(&site, &workers);
    assert_counted(&site, &reports, reached);
}

#[test]
fn four_processes_of_sixteen_tasks_lose_no_update_and_share_fairly() {
    count_together([("exclusive", 0); 4]);
}

#[test]
fn fair_locks_lose_no_update() {
    count_together([("fair", 0); 4]);
}

#[test]
fn stripes_lose_no_update() {
    count_together([("stripes", 0); 4]);
}

#[test]
fn keys_in_opposite_orders_lose_no_update() {
    count_together([
        ("keys", 0),
        ("keys-reversed", 0),
        ("keys", 0),
        ("keys-reversed", 0),
    ]);
}

#[test]
fn wall_clocks_an_hour_off_change_nothing() {
    count_together([
        ("exclusive", HOUR),
        ("exclusive", -HOUR),
        ("exclusive", 0),
        ("exclusive", HOUR),
    ]);
}

#[test]
fn readers_see_no_write_and_writers_lose_no_update() {
    let site = Site::start();
    let url = site.server.url();
    let roles = ["write count", "write count", "read watch", "read watch"];
    let (reports, reached) = race(
        &site,
        &roles.map(|role| site.ready(&format!("--tasks 8 --kind {role} {url}"))),
    );
    let (writers, readers) = reports.split_at(2);
    assert_counted(&site, writers, reached);
    for reads in readers {
        let is_midway = |read: &&Vec<u64>| (1..reached).contains(&read[0]);
        assert!(
            reads.iter().filter(is_midway).count() > 10,
            "the writers starved a reader"
        );
    }
}

#[test]
fn three_permits_admit_three_holders_and_never_four() {
    let site = Site::start();
    let workers = [(); 4].map(|()| {
        site.ready(&format!(
            "--kind permits --tasks 4 crowd {} 15",
            site.server.url()
        ))
    });
    workers.iter().for_each(go);
    assert_eq!(workers.iter().flat_map(report).flatten().max(), Some(3));
}
