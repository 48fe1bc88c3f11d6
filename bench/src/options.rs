//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use crate::contender::Contender;
use crate::goal::Against;
use crate::workload::{self, Workload};

/// Measures lock-core beside other Redis locks. REDIS_SERVER names another server program.
#[derive(Parser)]
#[command(bin_name = "bench/run")]
pub struct Options {
    /// Run the workloads whose name contains any of these, as in `main/` or `hot`
    filter: Vec<String>,
    /// List the workloads and run nothing
    #[arg(long)]
    pub list: bool,
    /// Run only these contenders
    #[arg(long, value_delimiter = ',', value_name = "CONTENDERS")]
    only: Vec<Contender>,
    /// Leave out the Java and Go peers
    #[arg(long, conflicts_with = "only")]
    rust: bool,
    /// The length of one round
    #[arg(long, default_value = "0.7", value_parser = seconds)]
    pub seconds: Duration,
    /// Rounds for each contender on each workload
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// How long the JVMs warm up
    #[arg(long, default_value = "30", value_parser = seconds, value_name = "SECONDS")]
    pub warm_up: Duration,
    /// The watchdog timeout of idle/held-*, which runs for three of them; idle/waiting-* runs for one
    #[arg(long, default_value = "5", value_parser = seconds, value_name = "SECONDS")]
    pub watchdog: Duration,
    /// Tasks in each process, in place of the workload's own
    #[arg(long, value_parser = value_parser!(u32).range(1..=100_000))]
    tasks: Option<u32>,
    /// Microseconds of work under the lock, in place of the workload's own
    #[arg(long, value_parser = value_parser!(u32).range(..=1_000_000))]
    work_us: Option<u32>,
    /// The length of a lock's name in bytes, give or take the digits of its number
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(8..=4_000))]
    pub key_length: u16,
    /// The network's round trip in microseconds
    #[arg(long, default_value_t = 1_000, value_parser = value_parser!(u64).range(..=100_000))]
    pub round_trip_us: u64,
    /// Fix a setting instead of trying its values, as in `--set threads=1`
    #[arg(long, value_parser = setting, value_name = "NAME=VALUE")]
    set: Vec<(String, String)>,
    /// Where results.json, results.md and chart.svg go
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target/results"), hide_default_value = true)]
    pub out: PathBuf,
    #[arg(long, hide = true)]
    pub worker: bool,
}

impl Options {
    pub fn fixed(&self, setting: &str) -> Option<&str> {
        self.set
            .iter()
            .rfind(|(name, _)| name == setting)
            .map(|(_, value)| value.as_str())
    }

    pub fn wants(&self, contender: Contender) -> bool {
        match contender {
            _ if !self.only.is_empty() => self.only.contains(&contender),
            Contender::NoLock => false,
            Contender::Redisson | Contender::Rueidislock | Contender::Redsync => !self.rust,
            _ => true,
        }
    }

    /// The workloads that the filter names, and those that their goals compare them with.
    pub fn workloads(&self) -> Result<Vec<Workload>> {
        let mut all = workload::all();
        for word in &self.filter {
            let known = all.iter().any(|workload| workload.name.contains(word));
            ensure!(
                known,
                "no workload's name contains {word:?}; --list shows them"
            );
        }
        let named = |workload: &Workload| {
            self.filter.is_empty() || self.filter.iter().any(|word| workload.name.contains(word))
        };
        let compared: Vec<Against> = all
            .iter()
            .filter(|workload| named(workload))
            .flat_map(|workload| workload.goals.iter().map(|goal| goal.against.clone()))
            .collect();
        all.retain(|workload| {
            named(workload) || compared.contains(&Against::Workload(workload.name.clone()))
        });
        all.retain(|workload| {
            workload
                .contenders
                .iter()
                .any(|&contender| self.wants(contender))
        });
        ensure!(
            !all.is_empty(),
            "none of these contenders runs these workloads"
        );
        for Workload { load, .. } in &mut all {
            load.tasks = self.tasks.unwrap_or(load.tasks);
            load.work_us = self.work_us.unwrap_or(load.work_us);
        }
        Ok(all)
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.trim_end_matches('s').trim().parse()?;
    ensure!(
        (0.0..=3600.0).contains(&seconds),
        "expected 0 to 3600 seconds"
    );
    Ok(Duration::from_secs_f64(seconds))
}

fn setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let workloads = workload::all();
    let knobs = workloads.iter().flat_map(|workload| {
        Contender::value_variants()
            .iter()
            .flat_map(|contender| contender.knobs(&workload.load))
    });
    let mut names = std::collections::BTreeSet::new();
    for (known, values) in knobs {
        if known == name {
            let numeric = values[0].parse::<u16>().is_ok()
                && value.parse::<u16>().is_ok_and(|number| number > 0);
            ensure!(
                numeric || values.iter().any(|known| known == value),
                "expected a value such as {}",
                values.join(", ")
            );
            return Ok((name.to_owned(), value.to_owned()));
        }
        names.insert(known);
    }
    anyhow::bail!("the settings are {}", Vec::from_iter(names).join(", "))
}
