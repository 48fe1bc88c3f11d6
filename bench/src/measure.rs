//! One run of one contender on one workload.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::contender::Contender;
use crate::crew::{self, ClientUsage, Worker};
use crate::exclusion;
use crate::metric::{Figures, Metric::*, quantile};
use crate::protocol::{self, Job, Kind, Load, Sample, Settings};
use crate::servers::{RedisMeter, RedisUsage, Servers};
use crate::workload::Workload;

/// The shortest lead-in: a millisecond for every so many tasks, for all of them to join the queue.
const TASKS_STARTED_PER_MS: u32 = 25;

pub struct Stage {
    servers: Servers,
    /// JVMs stay, to stay warm. Other workers are new in each run, so that their memory is that run's.
    jvms: Vec<Worker>,
    key_length: usize,
    runs: u32,
}

/// The counters at one end of the measured window.
struct Reading {
    time: u64,
    clients: ClientUsage,
    redis: RedisUsage,
}

impl Reading {
    fn take(workers: &[Worker], meter: &mut RedisMeter) -> Result<Self> {
        Ok(Self {
            redis: meter.read()?,
            time: protocol::now(),
            clients: crew::usage(workers)?,
        })
    }
}

impl Stage {
    pub fn new(servers: Servers, key_length: usize) -> Self {
        Self {
            servers,
            jvms: Vec::new(),
            key_length,
            runs: 0,
        }
    }

    pub fn has_jvms(&self) -> bool {
        !self.jvms.is_empty()
    }

    pub fn run(
        &mut self,
        workload: &Workload,
        contender: Contender,
        settings: &Settings,
        window: Duration,
    ) -> Result<Figures> {
        let stays = contender == Contender::Redisson;
        let mut workers = if stays {
            std::mem::take(&mut self.jvms)
        } else {
            Vec::new()
        };
        let needed = workload.processes as usize + usize::from(workload.blocked);
        while workers.len() < needed {
            workers.push(Worker::spawn(contender)?);
        }
        let figures = self.run_on(
            &mut workers[..needed],
            workload,
            contender,
            settings,
            window,
        )?;
        if stays {
            self.jvms = workers;
        }
        Ok(figures)
    }

    fn run_on(
        &mut self,
        workers: &mut [Worker],
        workload: &Workload,
        contender: Contender,
        settings: &Settings,
        window: Duration,
    ) -> Result<Figures> {
        let load = workload.load;
        let store = self.servers.switch_to(workload);
        let file = tempfile::NamedTempFile::with_prefix("lock-bench-")?;
        // New names each time, so that what one run leaves behind cannot slow the next.
        self.runs += 1;
        let stem = format!(
            "{:k<width$}",
            format!("{}:", self.runs),
            width = self.key_length - 1
        );
        for (process, worker) in (0..).zip(workers.iter_mut()) {
            let holder = Load {
                kind: Kind::Hold,
                size: 1,
                ..load
            };
            worker.send(&serde_json::to_string(&Job {
                contender,
                settings: settings.clone(),
                store: store.clone(),
                load: if process == workload.processes {
                    holder
                } else {
                    load
                },
                stem: stem.clone(),
                first_task: process * load.tasks,
                samples: file.path().to_owned(),
            })?)?;
        }
        workers
            .iter()
            .try_for_each(|worker| worker.reply().map(drop))?;
        let connected = crew::usage(workers)?;
        self.servers.strike(workload.minority);
        let mut meter = self.servers.meter(contender)?;

        let (callers, holder) = workers.split_at_mut(workload.processes as usize);
        crew::tell(holder, "start")?;
        crew::tell(callers, "start")?;
        let start_up =
            Duration::from_millis((workload.processes * load.tasks / TASKS_STARTED_PER_MS).into());
        sleep((window / 8).max(start_up));
        let from = Reading::take(workers, &mut meter)?;
        sleep(window);
        let to = Reading::take(workers, &mut meter)?;
        let lost = crew::tell(workers, "stop")?;

        let mut samples = Sample::decode_all(&std::fs::read(file.path())?);
        ensure!(!samples.is_empty(), "no operation finished");
        if let Some(writers) = workload.writers().filter(|_| load.shared) {
            let violations = exclusion::violations(&mut samples, writers);
            ensure!(
                violations == 0,
                "exclusion violated in {violations} of {} holds",
                samples.len()
            );
        }

        let mut figures = figures(workload, &samples, &from, &to);
        figures.insert(
            MibPerProcess,
            to.clients.resident_bytes / workers.len() as f64 / 1024.0 / 1024.0,
        );
        if load.kind == Kind::Hold {
            figures.insert(Lost, lost.into());
            figures.insert(
                BytesPerLock,
                (to.clients.resident_bytes - connected.resident_bytes) / f64::from(load.size),
            );
        }
        figures.retain(|_, value| value.is_finite());
        Ok(figures)
    }
}

fn figures(workload: &Workload, samples: &[Sample], from: &Reading, to: &Reading) -> Figures {
    let seconds = (to.time - from.time) as f64 / 1e9;
    let requests = to.redis.requests - from.redis.requests;
    let redis_cpu = to.redis.cpu_seconds - from.redis.cpu_seconds;
    let client_cpu = to.clients.cpu_seconds - from.clients.cpu_seconds;
    let operations = if workload.load.kind == Kind::Hold {
        f64::from(workload.load.size) * seconds
    } else {
        let finished = samples
            .iter()
            .filter(|sample| (from.time..to.time).contains(&sample.left))
            .count();
        finished as f64 * f64::from(workload.operations_per_sample())
    };
    let mut figures = Figures::from([
        (CpuUsPerOp, (client_cpu + redis_cpu) * 1e6 / operations),
        (RedisCpuPercent, 100.0 * redis_cpu / seconds),
        (ClientCpuPercent, 100.0 * client_cpu / seconds),
    ]);
    if workload.is_idle() {
        figures.insert(RequestsPerSecond, requests / seconds);
        return figures;
    }
    figures.extend([
        (OpsPerSecond, operations / seconds),
        (RequestsPerOp, requests / operations),
    ]);

    // A task that starved through the whole window counts too, with all of its wait.
    let mut waits: Vec<f64> = samples
        .iter()
        .filter(|sample| sample.entered >= from.time && sample.asked < to.time)
        .map(|sample| (sample.entered - sample.asked) as f64 / 1e6)
        .collect();
    for (metric, q) in [(WaitP50Ms, 0.5), (WaitP99Ms, 0.99), (LongestWaitMs, 1.0)] {
        figures.extend(quantile(&mut waits, q).map(|wait| (metric, wait)));
    }
    figures
}
