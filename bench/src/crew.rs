//! The worker processes of one contender, as the runner sees them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use lock_harness::Process;

use crate::contender::Contender;

/// Longer than the 60 s that a task of this library waits for a lock, so that its error is heard.
const REPLY_TIMEOUT: Duration = Duration::from_secs(70);

pub struct Worker(Process);

/// Running totals over some workers.
#[derive(Default)]
pub struct ClientUsage {
    pub cpu_seconds: f64,
    pub resident_bytes: f64,
}

impl Worker {
    pub fn spawn(contender: Contender) -> Result<Self> {
        Ok(Self(Process::spawn(&mut contender.command()?)))
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        if self.0.exit_status().is_some() {
            self.reply()?;
            bail!("a worker ended early");
        }
        self.0.send(line);
        Ok(())
    }

    /// Waits for `ok`, and returns the number after it, or 0.
    pub fn reply(&self) -> Result<u32> {
        let line = self
            .0
            .line_within(REPLY_TIMEOUT)
            .context("a worker hangs or has crashed")?;
        match line.strip_prefix("ok").map(str::trim) {
            Some("") => Ok(0),
            Some(count) => Ok(count.parse()?),
            None => bail!("{}", line.trim_start_matches("error ")),
        }
    }
}

/// Sends `line` to all the workers before waiting for any, and adds up their replies.
pub fn tell(workers: &mut [Worker], line: &str) -> Result<u32> {
    workers
        .iter_mut()
        .try_for_each(|worker| worker.send(line))?;
    workers.iter().map(Worker::reply).sum()
}

pub fn usage(workers: &[Worker]) -> Result<ClientUsage> {
    let mut usage = ClientUsage::default();
    for Worker(process) in workers {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
        let after_name: Vec<&str> = stat
            .rsplit(") ")
            .take(1)
            .flat_map(str::split_whitespace)
            .collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| -> Result<f64> {
            Ok(after_name.get(number - 3).context("short stat")?.parse()?)
        };
        usage.cpu_seconds +=
            (field(14)? + field(15)?) / rustix::param::clock_ticks_per_second() as f64;
        usage.resident_bytes += field(24)? * rustix::param::page_size() as f64;
    }
    Ok(usage)
}
