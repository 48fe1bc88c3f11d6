//! `tests/run chaos`: real processes take every kind of lock while a seeded schedule breaks things.
//!
//! Each topology has a [conductor] thread, a [rig] of servers, and three [worker] processes, which
//! are this program again. The conductor strikes one fault, waits until locking resumes, mends the
//! rig, and has the [checker] go through the [history] so far. Transfers in PostgreSQL run
//! throughout, and the [bank] is audited after every fault. At the end nothing may be left over.
//!
//! Safety is judged only from what the records prove, so a slow machine cannot cause a violation.
//! Progress and clean-up get two minutes, times the load on each core.
//!
//! The seed fixes the faults, their victims and their lengths; the system's scheduler decides the
//! rest. It needs Linux, for `/proc`.

mod bank;
mod checker;
mod conductor;
mod history;
mod protocol;
mod rig;
mod time;
mod worker;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use clap::{Parser, ValueEnum};
use lock_harness::DatabaseServer;

use crate::conductor::Run;
use crate::rig::{Fault, Topology};

/// Takes locks in several processes under a seeded schedule of faults, and checks the history.
///
/// Exits with 1 on a violation, and with 2 if the run could not be made.
#[derive(Parser)]
#[command(name = "tests/run chaos", bin_name = "tests/run chaos")]
struct Options {
    /// How long to go on starting faults, such as 90s or 30m
    #[arg(long, default_value = "45s", value_parser = humantime::parse_duration)]
    length: Duration,
    /// Fixes the schedule of faults [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Where to run, with commas between; they run side by side [default: all]
    #[arg(long, value_delimiter = ',')]
    topology: Vec<Topology>,
    /// Strikes only these faults, with commas between; a client's may still come on top [default: all]
    #[arg(long, value_delimiter = ',')]
    fault: Vec<Fault>,
    /// Prints every fault as it ends, and the data losses that excused an overlap
    #[arg(long)]
    verbose: bool,
    #[arg(long, hide = true)]
    worker: Option<String>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(assignment) = options.worker {
        worker::run(serde_json::from_str(&assignment).expect("the conductor wrote it"));
        return ExitCode::SUCCESS;
    }
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let length = humantime::format_duration(options.length);
    println!("chaos: seed {seed}, faults for {length}");

    lock_harness::stretch_patience(20);
    let database = DatabaseServer::postgres();
    let run = &Run {
        seed,
        length: options.length,
        faults: options.fault,
        verbose: options.verbose,
        database: database.url(),
        called_off: AtomicBool::new(false),
    };
    let mut topologies = Topology::value_variants().to_vec();
    topologies.retain(|each| options.topology.is_empty() || options.topology.contains(each));
    let outcomes = std::thread::scope(|scope| {
        let conduct = |topology| {
            let outcome = std::panic::catch_unwind(|| conductor::conduct(run, topology));
            (run.called_off).fetch_or(matches!(outcome, Ok(Err(_))), Relaxed);
            outcome
        };
        let threads = (topologies.iter()).map(|&each| scope.spawn(move || conduct(each)));
        let threads = Vec::from_iter(threads).into_iter();
        Vec::from_iter(threads.map(|thread| thread.join().flatten()))
    });

    let (mut summaries, mut broken, mut violated) = (Vec::new(), Vec::new(), false);
    for (topology, outcome) in topologies.iter().zip(outcomes) {
        match outcome {
            Ok(Ok(summary)) => summaries.push(summary),
            Ok(Err(violation)) => {
                violated = true;
                println!("\nVIOLATION on {topology}, seed {seed}: {violation}");
                let faults = run.faults.iter().filter_map(Fault::to_possible_value);
                let faults = faults.map(|fault| format!(" --fault {}", fault.get_name()));
                println!(
                    "The same faults again: \
                     tests/run chaos --seed {seed} --topology {topology} --length '{length}'{}",
                    String::from_iter(faults)
                );
            }
            Err(_) => broken.push(topology),
        }
    }
    if violated {
        return ExitCode::FAILURE;
    }
    if !summaries.is_empty() {
        conductor::print(&summaries);
    }
    for topology in &broken {
        println!("chaos: no verdict on {topology}, whose rig broke down (see the panic above)");
    }
    ExitCode::from(if broken.is_empty() { 0 } else { 2 })
}
