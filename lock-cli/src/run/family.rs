//! A child process and everything below it.

use std::collections::HashMap;
use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::signals::Signals;
use crate::failure::Exit;

const POLL: Duration = Duration::from_millis(20);

pub struct Family {
    child: Pid,
    kill_after: Duration,
    /// What was below this process before the child: a shell that `exec`s leaves its jobs here.
    strangers: Vec<Pid>,
}

pub struct Ending {
    pub exit: Exit,
    /// The child died of a signal.
    pub killed: bool,
    /// This process was asked to stop while the child ran.
    pub interrupted: bool,
}

impl Family {
    pub fn start(command: &mut Command, kill_after: Duration) -> io::Result<Self> {
        // Orphans then come to this process instead of init, so none slips out of reach.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(getpid()))?;
        let strangers = match wait(WaitOptions::NOHANG) {
            Ok(_) => descendants(&[]),
            Err(_no_children) => Vec::new(),
        };
        Ok(Self {
            child: Pid::from_child(&command.spawn()?),
            kill_after,
            strangers,
        })
    }

    /// Passes signals on to the child until it ends. With `only_from`, those of that process alone.
    pub async fn attend(
        &mut self,
        signals: &mut Signals,
        only_from: Option<u32>,
    ) -> io::Result<Ending> {
        let mut interrupted = false;
        loop {
            let caught = signals.next().await;
            interrupted |= caught.asks_to_stop();
            if let Some(signal) = caught
                .to_pass_on(only_from)
                .and_then(Signal::from_named_raw)
            {
                let _ = kill_process(self.child, signal);
            }
            while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
                if pid == self.child {
                    let signal = status.terminating_signal();
                    let code = Exit(status.exit_status().unwrap_or_default() as u8);
                    return Ok(Ending {
                        exit: signal.map_or(code, Exit::by_signal),
                        killed: signal.is_some(),
                        interrupted,
                    });
                }
            }
        }
    }

    /// Sends `SIGTERM`, after a while `SIGKILL`, and returns when all have ended.
    pub async fn stop(&self) {
        self.stop_all_but(None).await;
    }

    /// As [`stop`](Self::stop), with no `SIGTERM` for a child that would only pass it on.
    pub async fn stop_sparing_child(&self) {
        self.stop_all_but(Some(self.child)).await;
    }

    async fn stop_all_but(&self, spared: Option<Pid>) {
        let started = Instant::now();
        let mut alive = descendants(&self.strangers);
        for pid in alive.iter().filter(|pid| Some(**pid) != spared) {
            let _ = kill_process(*pid, Signal::TERM);
        }
        while !alive.is_empty() {
            tokio::time::sleep(POLL).await;
            alive = descendants(&self.strangers);
            if started.elapsed() >= self.kill_after {
                for pid in &alive {
                    let _ = kill_process(*pid, Signal::KILL);
                }
            }
        }
    }
}

/// The living processes below this one, parents first, less `strangers` and theirs.
fn descendants(strangers: &[Pid]) -> Vec<Pid> {
    let mut system = System::new();
    let nothing_more = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, nothing_more);
    let convert = |pid: sysinfo::Pid| Pid::from_raw(pid.as_u32() as i32);
    let mut children = HashMap::<Pid, Vec<_>>::new();
    for process in system.processes().values() {
        if let Some((parent, pid)) = process
            .parent()
            .and_then(convert)
            .zip(convert(process.pid()))
            && !strangers.contains(&pid)
        {
            let is_alive = process.status() != ProcessStatus::Zombie;
            children.entry(parent).or_default().push((pid, is_alive));
        }
    }
    let (mut found, mut parents) = (Vec::new(), vec![getpid()]);
    while let Some(parent) = parents.pop() {
        for (pid, is_alive) in children.remove(&parent).unwrap_or_default() {
            found.extend(is_alive.then_some(pid));
            parents.push(pid);
        }
    }
    found
}
