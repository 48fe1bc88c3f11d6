//! Two Java and two Rust processes read, pause and write one counter.

use lock_harness::{Process, RedisServer};
use lock_tests::secs;

use crate::site::{LASTING, Site, name};

on_every_topology!(writers_lose_no_update, readers_and_writers_lose_no_update);

const GOAL: u64 = 400;
/// An even share is a quarter.
const REAL_SHARE: u64 = GOAL / 20;

/// A loaded machine may take any time, but the counter must never stand still.
fn answer_while_counting(process: &Process, data: &RedisServer, counter: &str) -> String {
    loop {
        let before: Option<u64> = data.query(&["GET", counter]);
        if let Some(line) = process.line_within(secs(10)) {
            return line.strip_prefix("= ").expect(&line).into();
        }
        assert_ne!(data.query::<Option<u64>>(&["GET", counter]), before);
    }
}

/// Returns the writes and reads of each process.
fn compete(site: &Site, kinds: &str) -> [(u64, u64); 4] {
    let java = [site.java(LASTING), site.java(LASTING)];
    let rust = [site.rust_process(LASTING), site.rust_process(LASTING)];
    let processes = [java[0].process(), java[1].process(), &rust[0], &rust[1]];
    let name = name();
    let counter = format!("counter:{name}");
    let data = site.server_of(&counter);
    for process in processes {
        process.send(&format!("work {kinds} {name} {GOAL} {}", data.url()));
    }
    let shares = processes.map(|process| {
        let answer = answer_while_counting(process, data, &counter);
        let tally = Vec::from_iter(answer.split(' ').map(|count| count.parse().expect(&answer)));
        assert_eq!(tally[2], 0, "the counter moved under a read lock");
        (tally[0], tally[1])
    });
    println!("{kinds}: writes and reads of Java, Java, Rust, Rust: {shares:?}");
    assert_eq!(data.query::<u64>(&["GET", &counter]), GOAL);
    assert_eq!(shares.iter().map(|(writes, _)| writes).sum::<u64>(), GOAL);
    assert!(
        shares.iter().all(|(writes, _)| *writes >= REAL_SHARE),
        "{shares:?}"
    );
    shares
}

async fn writers_lose_no_update(site: &Site) {
    compete(site, "plain,plain");
}

async fn readers_and_writers_lose_no_update(site: &Site) {
    let shares = compete(site, "write,read");
    assert!(
        shares.iter().all(|(_, reads)| *reads >= REAL_SHARE),
        "{shares:?}"
    );
}
