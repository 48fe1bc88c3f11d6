//! Measures lock-core beside other Redis locks. README.md gives the method.

mod chart;
mod contender;
mod crew;
mod delay;
mod exclusion;
mod goal;
mod measure;
mod metric;
mod options;
mod protocol;
mod results;
mod servers;
mod session;
mod table;
mod worker;
mod workload;

use std::fs;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use crate::contender::Contender;
use crate::measure::Stage;
use crate::options::Options;
use crate::results::Results;
use crate::servers::Servers;
use crate::session::Session;
use crate::workload::Workload;

fn main() -> ExitCode {
    let options = Options::parse();
    if options.worker {
        worker::main();
    }
    if let Err(error) = run(&options) {
        eprintln!("bench/run: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(options: &Options) -> Result<()> {
    let workloads = options.workloads()?;
    if options.list {
        for workload in workloads {
            println!("{:28} {}", workload.name, workload.description());
        }
        return Ok(());
    }
    let out = &options.out;
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;

    let results = measure(options, workloads)?;
    let table = table::markdown(&results);
    println!("\n{table}");
    fs::write(out.join("results.md"), table)?;
    fs::write(
        out.join("results.json"),
        serde_json::to_string_pretty(&results)?,
    )?;
    fs::write(out.join("chart.svg"), chart::svg(&results))?;
    eprintln!(
        "Wrote results.md, results.json and chart.svg to {}",
        out.display()
    );
    ensure!(
        results.failures() == 0,
        "{} of the entries failed",
        results.failures()
    );
    Ok(())
}

fn measure(options: &Options, workloads: Vec<Workload>) -> Result<Results> {
    let started = Instant::now();
    let (mut contenders, mut left_out) = (Vec::new(), Vec::new());
    for &contender in Contender::value_variants() {
        if options.wants(contender)
            && workloads
                .iter()
                .any(|workload| workload.contenders.contains(&contender))
        {
            eprintln!("Preparing {contender}");
            match contender.build() {
                Ok(()) => contenders.push(contender),
                Err(error) => left_out.push(format!("Left out {contender}: {error:#}")),
            }
        }
    }
    ensure!(!contenders.is_empty(), "{}", left_out.join("\n"));

    let servers = Servers::start(Duration::from_micros(options.round_trip_us))?;
    let mut conditions = vec![machine(), servers.description()?, method(options)];
    conditions.extend(left_out);
    eprintln!("{}", conditions.join("\n"));

    let stage = Stage::new(servers, options.key_length.into());
    let rows = Session {
        options,
        contenders,
        stage,
        started,
    }
    .run(&workloads)?;
    Ok(Results::new(conditions, rows))
}

fn machine() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus
        .lines()
        .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    let build = if cfg!(debug_assertions) {
        " Unoptimised build: the figures mean nothing."
    } else {
        ""
    };
    format!(
        "{} cores of {}.{build}",
        contender::cores(),
        model.unwrap_or(std::env::consts::ARCH)
    )
}

fn method(options: &Options) -> String {
    format!(
        "Medians of {} rounds of {} s, ± half their range. Names of {} bytes. JVM warm-up {} s.",
        options.rounds,
        options.seconds.as_secs_f64(),
        options.key_length,
        options.warm_up.as_secs_f64(),
    )
}
