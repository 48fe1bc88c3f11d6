//! The figures of a run that found no violation.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use crate::checker::DataLoss;
use crate::history::{Call, Outcome, Workload};
use crate::protocol::{Usage, WATCHDOG};
use crate::rig::{Fault, Topology};
use crate::time::Time;

type Counts<K> = BTreeMap<K, u64>;

#[derive(Default)]
pub struct Tally {
    holds: Counts<Workload>,
    outcomes: Counts<Outcome>,
    pub confirmed_transfers: u64,
}

impl Tally {
    pub fn count(&mut self, call: &Call) {
        *self.holds.entry(call.workload).or_default() += u64::from(call.stay.is_some());
        *self.outcomes.entry(call.outcome).or_default() += 1;
        let is_confirmed = (call.workload, call.outcome) == (Workload::Transfer, Outcome::Ok);
        self.confirmed_transfers += u64::from(is_confirmed);
    }
}

pub struct Summary {
    pub topology: Topology,
    pub transfers: u64,
    /// Of the worker that is never killed, at rest.
    pub at_start: Usage,
    pub at_end: Usage,
    tally: Tally,
    faults: Counts<Fault>,
    recoveries: Vec<Duration>,
    /// By the cause of the data loss.
    overlaps: Counts<String>,
    /// The share of the run in which no overlap could have been excused.
    strict: f64,
}

impl Summary {
    pub fn new(topology: Topology) -> Self {
        Self {
            topology,
            transfers: 0,
            at_start: Usage::default(),
            at_end: Usage::default(),
            tally: Tally::default(),
            faults: Counts::new(),
            recoveries: Vec::new(),
            overlaps: Counts::new(),
            strict: 0.0,
        }
    }

    pub fn count(&mut self, fault: Fault, extra: Option<Fault>, recovery: Duration) {
        for fault in extra.into_iter().chain([fault]) {
            *self.faults.entry(fault).or_default() += 1;
        }
        self.recoveries.push(recovery);
    }

    pub fn close(&mut self, tally: Tally, losses: &[DataLoss], start: Time) {
        let (mut excusable, mut covered) = (Duration::ZERO, start);
        for loss in losses {
            *self.overlaps.entry(loss.cause.clone()).or_default() += loss.overlaps;
            excusable += loss.until + WATCHDOG - loss.from.max(covered);
            covered = covered.max(loss.until + WATCHDOG);
        }
        self.strict = 1.0 - excusable.div_duration_f64(Time::now() - start);
        self.tally = tally;
        self.recoveries.sort();
    }

    fn holds(&self) -> u64 {
        self.tally.holds.values().sum()
    }

    fn faults(&self) -> u64 {
        self.faults.values().sum()
    }
}

pub fn print(summaries: &[Summary]) {
    let table = Table(summaries);
    table.row("", |each| each.topology);
    table.section("Holds", |each| &each.tally.holds);
    table.section("Calls by outcome", |each| &each.tally.outcomes);
    table.section("Faults", |each| &each.faults);
    table.section("Overlaps across data loss", |each| &each.overlaps);
    table.row("Time with no such excuse", |each| {
        format!("{:.0}%", 100.0 * each.strict)
    });
    table.row("Transfers committed", |each| each.transfers);

    println!("From the end of a fault until every worker and busy name has a new hold");
    let seconds = |span: Option<&Duration>| {
        span.map_or("-".into(), |span| format!("{:.2} s", span.as_secs_f64()))
    };
    table.row("  median", |each| {
        seconds(each.recoveries.get(each.recoveries.len() / 2))
    });
    table.row("  worst", |each| seconds(each.recoveries.last()));

    println!("The worker that is never killed, at rest before and after the faults");
    let change = |label, part: fn(Usage) -> usize| {
        table.row(label, |each| {
            format!("{} > {}", part(each.at_start), part(each.at_end))
        });
    };
    change("  heap in KiB", |usage| usage.heap / 1024);
    change("  tasks", |usage| usage.tasks);
    change("  threads", |usage| usage.threads);
    change("  sockets", |usage| usage.sockets);
    println!(
        "No key but the token counters is left, and after shutdown no task, thread or socket."
    );

    let holds: u64 = summaries.iter().map(Summary::holds).sum();
    let faults: u64 = summaries.iter().map(Summary::faults).sum();
    println!("\nchaos: {holds} holds, {faults} faults, no violation");
}

/// A column for each topology.
struct Table<'a>(&'a [Summary]);

impl Table<'_> {
    fn row<T: ToString>(&self, label: &str, cell: impl Fn(&Summary) -> T) {
        let cells = (self.0.iter()).map(|each| format!("{:>13}", cell(each).to_string()));
        println!("{label:28}{}", String::from_iter(cells));
    }

    /// The total, then a row for each kind.
    fn section<K: Ord + Debug>(&self, title: &str, counts: impl Fn(&Summary) -> &Counts<K>) {
        self.row(title, |each| counts(each).values().sum::<u64>());
        for kind in BTreeSet::from_iter(self.0.iter().flat_map(|each| counts(each).keys())) {
            self.row(&format!("  {kind:?}").replace('"', ""), |each| {
                counts(each).get(kind).map_or("-".into(), u64::to_string)
            });
        }
    }
}
