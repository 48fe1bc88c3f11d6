//! Runs one topology: a warm-up, one round for each fault, and a search for leftovers.

mod crew;
mod leaks;
mod summary;

use std::collections::VecDeque;
use std::fmt;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use self::crew::Crew;
pub use self::summary::{Summary, print};
use crate::bank::Auditor;
use crate::checker::Violation;
use crate::protocol::{Assignment, Order, WATCHDOG};
use crate::rig::{Blow, Damage, Fault, Rig, Topology};
use crate::time::{PATIENCE, Time, millis, wall_clock_lead};
use crate::worker;

const WORKERS: usize = 3;

/// How many of the latest faults a violation lists.
const FAULTS_SHOWN: usize = 4;

pub struct Run {
    pub seed: u64,
    pub length: Duration,
    /// Empty for all.
    pub faults: Vec<Fault>,
    pub verbose: bool,
    pub database: String,
    /// Set when any topology has found a violation.
    pub called_off: AtomicBool,
}

struct Conductor<'a> {
    run: &'a Run,
    crew: Crew,
    rig: Box<dyn Rig>,
    auditor: Auditor,
    rng: Rng,
    known: Known,
    diary: VecDeque<String>,
    summary: Summary,
}

/// The state of the servers at an instant up to which every data loss is accounted for.
#[derive(Clone, Copy)]
struct Known {
    at: Time,
    promotions: usize,
    wall_clock_lead: Duration,
}

pub fn conduct(run: &Run, topology: Topology) -> Result<Summary, Violation> {
    // A topology's schedule does not depend on which others run.
    let mut rng = Rng::with_seed(run.seed.wrapping_mul(4).wrapping_add(topology as u64));
    let (mut rig, branch) = (topology.start(WORKERS), topology as i64);
    let auditor = Auditor::open_branch(&run.database, branch);
    let known = Known::after_mending(&mut *rig);
    let crew = Crew::start((0..WORKERS).map(|index| Assignment {
        urls: rig.urls(index),
        database: run.database.clone(),
        branch,
        seed: rng.u64(..),
        threaded: index % 2 == 0,
    }));
    let mut conductor = Conductor {
        run,
        crew,
        rig,
        auditor,
        rng,
        known,
        diary: VecDeque::new(),
        summary: Summary::new(topology),
    };
    match conductor.perform() {
        Ok(()) => Ok(conductor.summary),
        Err(mut violation) => {
            violation.evidence.extend(conductor.diary);
            Err(violation)
        }
    }
}

impl Known {
    fn after_mending(rig: &mut dyn Rig) -> Self {
        loop {
            let promotions = rig.promotions();
            rig.mend();
            let at = Time::now();
            // Else a primary that was replaced meanwhile may still be serving.
            if rig.promotions() == promotions {
                return Self {
                    at,
                    promotions,
                    wall_clock_lead: wall_clock_lead(),
                };
            }
        }
    }
}

impl Conductor<'_> {
    fn perform(&mut self) -> Result<(), Violation> {
        self.await_every_workload()?;
        self.summary.at_start = leaks::usage_at_rest(&mut self.crew)?;
        self.crew.order(Order::Work)?;

        let (start, mut deck) = (Time::now(), Vec::new());
        while Time::now() - start < self.run.length {
            if self.run.called_off.load(Relaxed) {
                return Ok(());
            }
            // Dealt like cards, so that a short run has as many kinds as fit in.
            if deck.is_empty() {
                deck = self.shuffled_faults();
            }
            self.round(deck.pop().expect("this topology has none of those faults"))?;
        }

        self.await_every_workload()?;
        self.crew.order(Order::Part)?;
        sleep(millis(1000));
        let (crew, rig) = (&mut self.crew, &*self.rig);
        self.summary.at_end = leaks::check(crew, rig, &mut self.auditor, self.summary.at_start)?;
        self.account_for(Damage::None, "", start);
        self.review()?;
        let (tally, losses) = (take(&mut self.crew.tally), self.crew.checker.losses());
        for loss in losses.iter().filter(|loss| loss.overlaps > 0) {
            let (from, cause, overlaps) = (loss.from, &loss.cause, loss.overlaps);
            self.tell(format_args!("{from} {cause}: excused {overlaps} overlaps"));
        }
        self.summary.close(tally, losses, start);
        Ok(())
    }

    fn shuffled_faults(&mut self) -> Vec<Fault> {
        let mut deck = vec![Fault::KillClient, Fault::FreezeClient];
        deck.extend([Fault::CutDatabase, Fault::FlushScripts]);
        deck.extend(self.rig.faults());
        deck.retain(|fault| self.run.faults.is_empty() || self.run.faults.contains(fault));
        self.rng.shuffle(&mut deck);
        deck
    }

    fn tell(&self, news: fmt::Arguments) {
        if self.run.verbose {
            println!("{:8} {news}", self.summary.topology);
        }
    }

    fn round(&mut self, fault: Fault) -> Result<(), Violation> {
        sleep(millis(self.rng.u64(200..700)));
        let blow = self.draw(fault);
        // A client's trouble on top of a server's is where the hard cases are.
        let extra = [Fault::KillClient, Fault::FreezeClient, Fault::FreezeClient];
        let extra = (extra.get(self.rng.usize(..9)).copied())
            .filter(|_| !matches!(fault, Fault::KillClient | Fault::FreezeClient))
            .map(|fault| self.draw(fault));

        let began = Time::now();
        let with = extra.map_or(String::new(), |extra| format!(" with {:?}", extra.fault));
        self.write_down(format!("fault at {began}: {fault:?}{with}"));
        let damage = self.strike(blow, extra)?;
        let ended = Time::now();
        let recovery = self.crew.time_recovery()?;
        self.account_for(damage, &format!("{fault:?}"), began);
        self.review()?;

        self.summary.count(fault, extra.map(|e| e.fault), recovery);
        let took = ended - began;
        self.tell(format_args!(
            "{began} {fault:?}{with}: {took:.1?}, resumed in {recovery:.1?}"
        ));
        Ok(())
    }

    fn draw(&mut self, fault: Fault) -> Blow {
        // Worker 0 lives through the whole run, to show whether memory grows.
        let first = usize::from(fault == Fault::KillClient);
        Blow {
            fault,
            worker: self.rng.usize(first..WORKERS),
            length: millis(100) + WATCHDOG.mul_f64(1.7 * self.rng.f64()),
            seed: self.rng.u64(..),
        }
    }

    /// Strikes `blow` while `extra` is in force.
    fn strike(&mut self, blow: Blow, extra: Option<Blow>) -> Result<Damage, Violation> {
        let (start, mut damage, mut frozen) = (Time::now(), Damage::None, None);
        for blow in extra.into_iter().chain([blow]) {
            match blow.fault {
                Fault::KillClient => self.crew.replace(blow.worker)?,
                Fault::FreezeClient => {
                    self.crew.workers[blow.worker].process.freeze();
                    frozen = Some(blow);
                }
                Fault::CutDatabase => blow.repeat(|| self.auditor.cut_sessions()),
                Fault::FlushScripts => blow.repeat(|| {
                    for server in self.rig.servers() {
                        server.run(&["SCRIPT", "FLUSH"]);
                    }
                }),
                _ => damage = self.rig.strike(blow),
            }
        }
        if let Some(blow) = frozen {
            sleep(start + blow.length - Time::now());
            self.crew.workers[blow.worker].process.thaw();
        }
        Ok(damage)
    }

    /// Mends the rig, and tells the checker where data may have been lost since the last time.
    fn account_for(&mut self, damage: Damage, fault: &str, began: Time) {
        let now = Known::after_mending(&mut *self.rig);
        let before = std::mem::replace(&mut self.known, now);
        let planned_promotions = match damage {
            Damage::None => 0,
            Damage::Wiped(until) => {
                self.allow_for(fault, began, until);
                0
            }
            Damage::SafeFailover => 1,
            Damage::Failover => {
                self.allow_for(fault, began, now.at);
                1
            }
        };
        if now.promotions > before.promotions + planned_promotions {
            self.allow_for("an unplanned failover", before.at, now.at);
        }
        if now.wall_clock_lead.abs_diff(before.wall_clock_lead) > millis(1) {
            self.allow_for("a jump of the wall clock", before.at, now.at);
        }
    }

    fn allow_for(&mut self, cause: &str, from: Time, until: Time) {
        self.write_down(format!("data at risk from {from} to {until}: {cause}"));
        self.crew.checker.allow_for(cause, from, until);
    }

    /// Audits the bank, and checks the history as far as it is complete and accounted for.
    fn review(&mut self) -> Result<(), Violation> {
        let (at, crew) = (self.known.at, &mut self.crew);
        crew.wait_for(|crew| {
            let is_behind = at - crew.horizon() > PATIENCE / 4;
            is_behind.then(|| "a call has still not ended".into())
        })?;
        self.summary.transfers = self.auditor.audit(crew.tally.confirmed_transfers)?;
        crew.checker.check_until(crew.horizon().min(at))
    }

    /// No kind of lock may be shut out for good, or pass the checks by never being held.
    fn await_every_workload(&mut self) -> Result<(), Violation> {
        let (since, on_redlock) = (Time::now(), self.summary.topology == Topology::Redlock);
        let workloads = worker::callers(on_redlock);
        self.crew.wait_for(|crew| {
            let is_idle = |workload: &&_| crew.last_entries.get(workload) < Some(&since);
            let idle = workloads.iter().find(is_idle);
            idle.map(|workload| format!("no caller of {workload:?} has had its lock"))
        })
    }

    fn write_down(&mut self, note: String) {
        self.diary.push_back(note);
        if self.diary.len() > FAULTS_SHOWN {
            self.diary.pop_front();
        }
    }
}
