//! The order of runs: warm the JVMs, then for each workload find each contender's best settings and take turns.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::contender::Contender;
use crate::measure::Stage;
use crate::metric::{Metric, number};
use crate::options::Options;
use crate::protocol::{Kind, Load, Settings, Topology};
use crate::results::{Entry, Row};
use crate::workload::{self, Workload};

/// A trial of one setting is this much shorter than a round.
const TRIALS_PER_ROUND: u32 = 4;

pub struct Session<'a> {
    pub options: &'a Options,
    pub contenders: Vec<Contender>,
    pub stage: Stage,
    pub started: Instant,
}

impl Session<'_> {
    pub fn run(&mut self, workloads: &[Workload]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for (done, workload) in workloads.iter().enumerate() {
            // At the start, and again after a failure has cost the warm ones.
            if self.contenders_of(workload).contains(&Contender::Redisson) && !self.stage.has_jvms()
            {
                self.warm_up(&workloads[done..])?;
            }
            self.say(&format!(
                "{}/{} {}: {}",
                done + 1,
                workloads.len(),
                workload.name,
                workload.description()
            ));
            rows.push(self.row(workload.clone()));
        }
        Ok(rows)
    }

    fn contenders_of(&self, workload: &Workload) -> Vec<Contender> {
        let listed = workload.contenders.iter().copied();
        listed
            .filter(|contender| self.contenders.contains(contender))
            .collect()
    }

    fn say(&self, progress: &str) {
        let seconds = self.started.elapsed().as_secs();
        eprintln!("{:2}:{:02} {progress}", seconds / 60, seconds % 60);
    }

    /// Runs each kind of lock that the JVMs will meet, free and contended, through both APIs, as fast as it goes.
    fn warm_up(&mut self, workloads: &[Workload]) -> Result<()> {
        let jvm = Contender::Redisson;
        let theirs = || {
            workloads
                .iter()
                .filter(|workload| workload.contenders.contains(&jvm))
        };
        let mut drills: Vec<Workload> = Vec::new();
        for workload in theirs() {
            let load = Load {
                tasks: 16,
                work_us: 0,
                ..workload.load
            };
            if !drills
                .iter()
                .any(|drill| (drill.load.kind, drill.load.shared) == (load.kind, load.shared))
            {
                drills.push(Workload {
                    topology: Topology::Loopback,
                    load,
                    ..workload.clone()
                });
            }
        }
        let processes = theirs()
            .map(|workload| workload.processes)
            .fold(1, u32::max);
        // A contended lock turns over too slowly to get code compiled, so every JVM first runs free keys.
        drills.insert(
            0,
            Workload {
                processes,
                ..workload::distinct("warm-up", 16)
            },
        );

        self.say(&format!(
            "warming the JVMs for {} s",
            self.options.warm_up.as_secs_f64()
        ));
        let rest = drills.len() as u32 - 1;
        for (position, drill) in drills.iter().enumerate() {
            let share = self.options.warm_up / 2 / if position == 0 { 1 } else { rest };
            for api in ["blocking", "async"] {
                let mut settings = self.first_settings(jvm, drill);
                settings.insert("api".to_owned(), api.to_owned());
                self.stage.run(drill, jvm, &settings, share / 2)?;
            }
        }
        Ok(())
    }

    fn row(&mut self, workload: Workload) -> Row {
        let mut entries = Vec::new();
        for contender in self.contenders_of(&workload) {
            let mut settings = self.first_settings(contender, &workload);
            let failure = self
                .tune(&workload, contender, &mut settings)
                .err()
                .map(|error| self.failed(contender, &error));
            entries.push(Entry {
                contender,
                settings,
                rounds: Vec::new(),
                failure,
            });
        }

        let (rounds, window) = match workload.load.kind {
            Kind::Hold => (1, 3 * self.options.watchdog),
            _ if workload.blocked => (1, self.options.watchdog),
            _ => (
                self.options.rounds,
                self.options.seconds * workload.stretch(),
            ),
        };
        for round in 1..=rounds {
            if entries.iter().all(|entry| entry.failure.is_some()) {
                break;
            }
            let mut progress = format!("  round {round}:");
            for entry in entries.iter_mut().filter(|entry| entry.failure.is_none()) {
                match self
                    .stage
                    .run(&workload, entry.contender, &entry.settings, window)
                {
                    Ok(figures) => {
                        let speed = figures
                            .get(&Metric::OpsPerSecond)
                            .map(|&speed| number(speed) + "/s");
                        progress += &format!(
                            "  {} {}",
                            entry.contender,
                            speed.as_deref().unwrap_or("done")
                        );
                        entry.rounds.push(figures);
                    }
                    Err(error) => entry.failure = Some(self.failed(entry.contender, &error)),
                }
            }
            self.say(&progress);
        }
        Row { workload, entries }
    }

    fn failed(&self, contender: Contender, error: &anyhow::Error) -> String {
        self.say(&format!("  {contender} FAILED: {error:#}"));
        format!("{error:#}")
    }

    fn first_settings(&self, contender: Contender, workload: &Workload) -> Settings {
        let knobs = contender.knobs(&workload.load).into_iter();
        let mut settings: Settings = knobs
            .map(|(name, values)| {
                (
                    name.to_owned(),
                    self.options.fixed(name).unwrap_or(&values[0]).to_owned(),
                )
            })
            .collect();
        if workload.load.kind == Kind::Hold {
            settings.insert(
                "watchdog_ms".to_owned(),
                self.options.watchdog.as_millis().to_string(),
            );
        }
        settings
    }

    /// Tries the other values of one setting after another, and keeps each change that raises throughput.
    fn tune(
        &mut self,
        workload: &Workload,
        contender: Contender,
        settings: &mut Settings,
    ) -> Result<()> {
        let changes: Vec<(&str, String)> = contender
            .knobs(&workload.load)
            .into_iter()
            .filter(|(name, _)| self.options.fixed(name).is_none())
            .flat_map(|(name, values)| values.into_iter().skip(1).map(move |value| (name, value)))
            .collect();
        if changes.is_empty() || !workload.tuned {
            return Ok(());
        }
        let window: Duration = self.options.seconds / TRIALS_PER_ROUND;
        let mut trial = |settings: &Settings| -> Result<f64> {
            Ok(self.stage.run(workload, contender, settings, window)?[&Metric::OpsPerSecond])
        };
        let mut best = trial(settings)?;
        for (name, value) in changes {
            let mut changed = settings.clone();
            changed.insert(name.to_owned(), value);
            let speed = trial(&changed)?;
            if speed > best {
                (best, *settings) = (speed, changed);
            }
        }
        Ok(())
    }
}
