//! The worker process of the Rust contenders. It serves one job.

mod database;
mod ours;
mod peers;

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use tokio::runtime::Builder;
use tokio::sync::Notify;

use crate::contender::Contender;
use crate::protocol::{Job, Kind, Load, Sample, now};

const SAMPLE_BUFFER_BYTES: usize = 4096;

static STOP: AtomicBool = AtomicBool::new(false);
static STOPPED: Notify = Notify::const_new();

/// What one task locks.
struct Task {
    number: u32,
    key: u32,
    name: String,
    /// Empty unless the load takes several keys.
    names: Vec<String>,
    load: Load,
}

impl Task {
    fn new(job: &Job, number: u32) -> Self {
        let key = if job.load.shared { 0 } else { number };
        let name = format!("{}{key}", job.stem);
        let count = if job.load.kind == Kind::Keys {
            job.load.size
        } else {
            0
        };
        let names = (0..count).map(|index| format!("{name}:{index}")).collect();
        Self {
            number,
            key,
            name,
            names,
            load: job.load,
        }
    }

    /// The body under every lock. The caller fills in `asked`.
    async fn work(&self) -> Sample {
        let entered = now();
        if self.load.yields {
            tokio::task::yield_now().await;
        }
        let mut left = now();
        while left - entered < u64::from(self.load.work_us) * 1000 {
            left = now();
        }
        Sample {
            asked: entered,
            entered,
            left,
            key: self.key,
            reading: false,
        }
    }
}

pub fn main() -> ! {
    let _ = serve().map_err(fail);
    // The runner ends this process once it has read the last reply.
    loop {
        next_line();
    }
}

fn fail(error: anyhow::Error) -> ! {
    println!("error {}", format!("{error:#}").replace('\n', " "));
    std::process::exit(1)
}

fn serve() -> Result<()> {
    let job: Job = serde_json::from_str(&next_line())?;
    let mut runtime = Builder::new_current_thread();
    if let threads @ 2.. = setting(&job, "threads")? {
        runtime = Builder::new_multi_thread();
        runtime.worker_threads(threads as usize);
    }
    runtime.enable_all().build()?.block_on(async {
        if job.load.kind == Kind::Transaction {
            database::connect(&job).await?;
        }
        match job.contender {
            Contender::Rslock => peers::rslock(&job).await,
            Contender::SetNx => peers::set_nx(&job).await,
            Contender::NoLock => repeat(&job, async |task| anyhow::Ok(task.work().await)).await,
            _ => ours::serve(&job).await,
        }
    })
}

fn setting(job: &Job, name: &str) -> Result<u64> {
    Ok(job
        .settings
        .get(name)
        .with_context(|| format!("no setting {name}"))?
        .parse()?)
}

fn next_line() -> String {
    match std::io::stdin().lines().next() {
        Some(Ok(line)) => line,
        _ => std::process::exit(0),
    }
}

/// Says that the worker is connected, and returns the file for samples once it is told to start.
fn await_start(job: &Job) -> Result<&'static File> {
    let samples = File::options().append(true).open(&job.samples)?;
    println!("ok");
    next_line();
    // A thread, since tasks that never have to wait would keep the runtime from reading the line.
    std::thread::spawn(|| {
        next_line();
        STOP.store(true, Relaxed);
        STOPPED.notify_one();
    });
    Ok(leak(samples))
}

/// Runs `operation` in every task until told to stop.
async fn repeat<F, E>(
    job: &Job,
    operation: impl Fn(&'static Task) -> F + Copy + Send + 'static,
) -> Result<()>
where
    F: Future<Output = Result<Sample, E>> + Send,
    anyhow::Error: From<E>,
{
    let numbers = job.first_task..job.first_task + job.load.tasks;
    let tasks: Vec<&Task> = numbers.map(|number| leak(Task::new(job, number))).collect();
    let mut samples = await_start(job)?;
    let run = |task| async move {
        let mut buffer = Vec::new();
        while !STOP.load(Relaxed) {
            let asked = now();
            Sample {
                asked,
                ..operation(task).await?
            }
            .encode(&mut buffer);
            if buffer.len() >= SAMPLE_BUFFER_BYTES {
                samples.write_all(&buffer).context("cannot write samples")?;
                buffer.clear();
            }
        }
        samples.write_all(&buffer).context("cannot write samples")
    };
    println!("ok");
    let running = tasks
        .into_iter()
        .map(run)
        .map(|task| tokio::spawn(async { task.await.map_err(fail) }));
    try_join_all(running).await?;
    println!("ok");
    Ok(())
}

/// Tasks share what lives as long as the process without counting references.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
