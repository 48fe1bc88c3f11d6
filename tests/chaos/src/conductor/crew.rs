//! One topology's worker processes, and everything that they report.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;
use std::time::Duration;

use lock_harness::Process;

use super::summary::Tally;
use crate::checker::{Checker, Violation};
use crate::history::{Call, Workload};
use crate::protocol::{Assignment, Order, Report, Usage, WATCHDOG};
use crate::time::{PATIENCE, Patience, Time};
use crate::worker::busy_names;

pub struct Crew {
    pub workers: Vec<Worker>,
    pub checker: Checker,
    pub tally: Tally,
    /// When each workload last had a lock.
    pub last_entries: BTreeMap<Workload, Time>,
    /// Since when recovery is being timed, and the first hold asked for since then on each busy name.
    watch: (Time, HashMap<String, Option<Time>>),
}

pub struct Worker {
    pub process: Process,
    pub usage: Option<Usage>,
    assignment: Assignment,
    done: Option<Order>,
    horizon: Time,
    trouble: Option<String>,
    /// Its first hold asked for since recovery is being timed.
    resumed: Option<Time>,
}

impl Worker {
    fn start(assignment: Assignment) -> Self {
        let horizon = Time::now();
        // Still this very program if a new build has replaced its file.
        let mut command = Command::new(format!("/proc/{}/exe", std::process::id()));
        command.args(["--worker", &to_json(&assignment)]);
        let process = Process::spawn(&mut command);
        process.send(&to_json(&Order::Work));
        Self {
            process,
            usage: None,
            assignment,
            done: None,
            horizon,
            trouble: None,
            resumed: None,
        }
    }

    fn describe(&self) -> String {
        format!(
            "process {}: last did {:?}, has reported up to {}, uses {:?}, last trouble {:?}",
            self.process.id(),
            self.done,
            self.horizon,
            self.usage,
            self.trouble
        )
    }
}

impl Crew {
    pub fn start(assignments: impl Iterator<Item = Assignment>) -> Self {
        Self {
            workers: assignments.map(Worker::start).collect(),
            checker: Checker::new(WATCHDOG),
            tally: Tally::default(),
            last_entries: BTreeMap::new(),
            watch: Default::default(),
        }
    }

    /// Kills a worker and starts another. What it had not reported is missing from the history.
    pub fn replace(&mut self, index: usize) -> Result<(), Violation> {
        self.listen()?;
        let mut old = self.workers.remove(index);
        old.process.kill();
        let lines = old.process.remaining_lines();
        old.assignment.seed = old.assignment.seed.wrapping_add(1);
        self.workers.insert(index, Worker::start(old.assignment));
        // Its last line may be cut short.
        let reports = lines.iter().flat_map(|line| serde_json::from_str(line));
        let mut calls = reports.flat_map(|report: Report| report.calls);
        calls.try_for_each(|call| self.record(call))
    }

    /// Every call that began before this is known.
    pub fn horizon(&self) -> Time {
        let horizons = self.workers.iter().map(|worker| worker.horizon);
        horizons.min().unwrap_or_default()
    }

    /// Gives an order to all, and waits until they have carried it out.
    pub fn order(&mut self, order: Order) -> Result<(), Violation> {
        self.listen()?;
        for worker in &self.workers {
            worker.process.send(&to_json(&order));
        }
        self.wait_for(|crew| {
            let is_done = |worker: &Worker| worker.done == Some(order);
            (!crew.workers.iter().all(is_done))
                .then(|| format!("a worker hangs on the order {order:?}"))
        })
    }

    /// How long it takes from now until every worker, and someone on every busy name, has a new hold.
    pub fn time_recovery(&mut self) -> Result<Duration, Violation> {
        let since = Time::now();
        self.watch = (since, busy_names().map(|name| (name, None)).collect());
        (self.workers.iter_mut()).for_each(|worker| worker.resumed = None);
        self.wait_for(|crew| {
            let names = crew.watch.1.iter().filter(|(_, entry)| entry.is_none());
            let workers = (crew.workers.iter()).filter(|worker| worker.resumed.is_none());
            let stuck = names.map(|(name, _)| format!("{name:?}"));
            let mut stuck = stuck.chain(workers.map(|w| format!("process {}", w.process.id())));
            (stuck.next()).map(|stuck| format!("locking did not resume for {stuck}"))
        })?;
        let workers = self.workers.iter().map(|worker| &worker.resumed);
        let last = workers.chain(self.watch.1.values()).flatten().max();
        Ok(last.map_or(Duration::ZERO, |last| *last - since))
    }

    /// Takes in reports until `problem` finds none. One that outlasts all patience is a violation.
    pub fn wait_for(
        &mut self,
        mut problem: impl FnMut(&Self) -> Option<String>,
    ) -> Result<(), Violation> {
        let mut patience = Patience::new();
        loop {
            self.listen()?;
            let Some(problem) = problem(self) else {
                return Ok(());
            };
            if !patience.pause() {
                let what = format!("after more than {PATIENCE:?}, {problem}");
                let workers = self.workers.iter().map(Worker::describe);
                return Err(Violation::new(what, workers));
            }
        }
    }

    fn listen(&mut self) -> Result<(), Violation> {
        for index in 0..self.workers.len() {
            if let Some(status) = self.workers[index].process.exit_status() {
                let what = format!("a worker ended by itself, with {status}");
                return Err(Violation::new(what, [self.workers[index].describe()]));
            }
            while let Some(line) = self.workers[index].process.line_within(Duration::ZERO) {
                let report: Report = serde_json::from_str(&line).expect("a worker wrote it");
                let worker = &mut self.workers[index];
                (worker.horizon, worker.done) = (report.horizon, report.done);
                worker.usage = report.usage;
                worker.trouble = report.trouble.or(worker.trouble.take());
                (report.calls.into_iter()).try_for_each(|call| self.record(call))?;
            }
        }
        Ok(())
    }

    fn record(&mut self, call: Call) -> Result<(), Violation> {
        self.tally.count(&call);
        if let Some(stay) = &call.stay {
            let last_entry = self.last_entries.entry(call.workload).or_default();
            *last_entry = stay.from.max(*last_entry);
            let (since, names) = &mut self.watch;
            if call.asked >= *since {
                let note = |first: &mut Option<Time>| {
                    *first = Some(first.map_or(stay.from, |first| first.min(stay.from)));
                };
                let is_caller = |worker: &&mut Worker| worker.process.id() == call.process;
                let worker = self.workers.iter_mut().find(is_caller);
                worker
                    .into_iter()
                    .for_each(|worker| note(&mut worker.resumed));
                for (name, _) in &stay.names {
                    names.get_mut(name).into_iter().for_each(note);
                }
            }
        }
        self.checker.add(call)
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}
