//! Deterministic simulation of several clients' gates against the ledger, over a network that
//! delays, drops, duplicates and reorders, with clocks that drift and callers that leave at any
//! point. `SIMULATION_SEEDS=from..to` chooses the runs.

mod checks;
mod steps;
mod world;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::steps::{Faults, Plan};
use self::world::World;

const DEFAULT_SEEDS: &str = "0..1000";

fn simulate(faults: Faults) {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (from, to) = seeds
        .split_once("..")
        .expect("SIMULATION_SEEDS is from..to");
    let plans = Plan::strategy(faults).boxed();
    let entries = std::cell::Cell::new(0);
    let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();
    for seed in seeds.clone() {
        let config = Config {
            cases: 1,
            rng_seed: RngSeed::Fixed(seed),
            max_shrink_iters: 2000,
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&plans, |plan| {
            entries.set(entries.get() + World::run(&plan, faults)?);
            Ok(())
        });
        if let Err(failure) = outcome {
            panic!("SIMULATION_SEEDS={seed}..{} fails: {failure}", seed + 1);
        }
    }
    assert!(
        entries.get() >= seeds.count(),
        "too few callers entered for the checks to mean much"
    );
}

#[test]
fn with_delays_and_reordering() {
    simulate(Faults::Delays);
}

#[test]
fn with_losses_and_duplicates_too() {
    simulate(Faults::Losses);
}

#[test]
fn with_forced_unlocks_too() {
    simulate(Faults::Force);
}
