//! `run`: a command under a lock.
//!
//! ```text
//! lockctl run (holds the lock) -> lockctl supervise -> the command -> its children
//! ```
//!
//! Each `lockctl` stops the command if the other is killed, so it does not run on unlocked. All
//! stay in the caller's process group, which leaves the terminal and job control as they were.

mod family;
mod signals;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;
use std::time::Duration;

use lock_core::{ClientBuilder, EventKind, Hold, LockClient, LockEvent, LockRequest, Mode};

use self::family::Family;
use self::signals::Signals;
use crate::args::duration;
use crate::failure::{Exit, Failure, warn};
use crate::text;

const PARENT_POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Job {
    /// The lock's name, without the prefix
    name: String,
    /// How long to wait for the lock: 0s for one attempt, or forever
    #[arg(short, long, value_name = "DURATION", default_value = "3s", value_parser = endless_if("forever"))]
    wait: Duration,
    /// Stop the command after this long; auto holds the lock for as long as it runs
    #[arg(long, value_name = "DURATION", default_value = "auto", value_parser = endless_if("auto"))]
    lease: Duration,
    /// Keep the name taken this long from the start, so that a late cron skips the job
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    hold_at_least: Duration,
    /// Share the lock with other readers, or not
    #[arg(long, value_parser = ["read", "write"])]
    mode: Option<String>,
    /// Let this many commands hold the lock at once
    #[arg(long, value_name = "COUNT", conflicts_with = "mode")]
    permits: Option<u32>,
    /// The exit code when the lock is busy; 0 also silences the message
    #[arg(long, value_name = "CODE", default_value_t = Exit::BUSY.0)]
    busy_exit_code: u8,
    /// How long the lock outlasts a crash of this machine, and the command an outage of the store
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    watchdog_timeout: Duration,
    /// The fewest replicas that must acknowledge the lock
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    min_replicas: u32,
    #[command(flatten)]
    task: Task,
}

#[derive(clap::Args)]
struct Task {
    /// When the command must stop, the time between SIGTERM and SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration)]
    kill_after: Duration,
    /// The program and its arguments; no shell reads them
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// What `run` tells its supervisor.
#[derive(clap::Args)]
pub struct Ward {
    /// The process that holds the lock
    holder: u32,
    #[command(flatten)]
    task: Task,
}

fn endless_if(word: &'static str) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match text == word {
        true => Ok(Duration::MAX),
        false => duration(text).map_err(|why| format!("{why}; or write {word}")),
    }
}

pub async fn run(client: ClientBuilder, job: Job) -> Result<Exit, Failure> {
    let client = client
        .watchdog_timeout(job.watchdog_timeout)
        .min_replicas(job.min_replicas)
        .on_event(warn_of_trouble)
        .connect()
        .await?;
    let outcome = run_locked(&client, &job).await;
    // Waits for what is released in the background, such as a place in the queue.
    client.shutdown().await;
    outcome
}

async fn run_locked(client: &LockClient, job: &Job) -> Result<Exit, Failure> {
    let mut signals = Signals::catch()?;
    let guard = tokio::select! {
        biased;
        signal = signals.next_to_stop() => return Ok(Exit::by_signal(signal)),
        guard = job.request(client).acquire() => guard.map_err(|error| match error.is_busy() {
            true => Failure::new(Exit(job.busy_exit_code), error),
            false => error.into(),
        })?,
    };
    let mut family = Family::start(&mut job.supervisor(&guard)?, job.task.kill_after)?;
    let ending = tokio::select! {
        biased;
        ending = family.attend(&mut signals, None) => ending?,
        reason = guard.lost() => {
            family.stop_sparing_child().await;
            let name = text::word(&job.name);
            let message = format!("lock {name} was lost: {reason}; the command was stopped");
            return Err(Failure::new(Exit::LOST, message));
        }
    };
    if ending.killed {
        family.stop().await;
    }
    match guard.release().await {
        Err(lost) if ending.exit == Exit::DONE => return Err(lost.into()),
        Err(lost) => warn(lost),
        Ok(()) => {}
    }
    Ok(ending.exit)
}

pub async fn supervise(Ward { holder, task }: Ward) -> Result<Exit, Failure> {
    let mut signals = Signals::catch()?;
    let (program, arguments) = (&task.command[0], &task.command[1..]);
    let started = Family::start(Command::new(program).args(arguments), task.kill_after);
    let mut family = started.map_err(|error| {
        let exit = match error.kind() {
            ErrorKind::NotFound => Exit::NOT_FOUND,
            _ => Exit::CANNOT_START,
        };
        let program = text::word(&program.to_string_lossy());
        Failure::new(exit, format_args!("cannot run {program}: {error}"))
    })?;
    let orphaned = async {
        while parent_id() == holder {
            tokio::time::sleep(PARENT_POLL).await;
        }
    };
    let ending = tokio::select! {
        ending = family.attend(&mut signals, Some(holder)) => ending?,
        () = orphaned => {
            family.stop().await;
            let message = "the process that held the lock has died; the command was stopped";
            return Err(Failure::new(Exit::LOST, message));
        }
    };
    // A shell that is told to stop leaves its running step behind, which must not outlast the lock.
    if ending.killed || ending.interrupted {
        family.stop().await;
    }
    Ok(ending.exit)
}

impl Job {
    fn request(&self, client: &LockClient) -> LockRequest {
        let mut request =
            (client.lock(&self.name).wait(self.wait)).hold_at_least(self.hold_at_least);
        if self.lease != Duration::MAX {
            request = request.lease(self.lease);
        }
        match (self.mode.as_deref(), self.permits) {
            (Some("read"), _) => request.mode(Mode::Read),
            (Some(_), _) => request.mode(Mode::Write),
            (None, Some(permits)) => request.permits(permits),
            (None, None) => request,
        }
    }

    fn supervisor(&self, hold: &Hold) -> std::io::Result<Command> {
        // On Linux this still works after an upgrade has replaced the file during the wait.
        let mut command = match cfg!(target_os = "linux") {
            true => Command::new("/proc/self/exe"),
            false => Command::new(std::env::current_exe()?),
        };
        let kill_after = self.task.kill_after.as_millis().min(u32::MAX.into());
        command
            .arg0("lockctl")
            .args(["supervise", &std::process::id().to_string()])
            .args([&format!("--kill-after={kill_after}ms"), "--"])
            .args(&self.task.command)
            .env("LOCK_NAME", &self.name);
        match hold.token() {
            0 => command.env_remove("LOCK_TOKEN"),
            token => command.env("LOCK_TOKEN", token.to_string()),
        };
        Ok(command)
    }
}

fn warn_of_trouble(event: &LockEvent) {
    match &event.kind {
        EventKind::RenewalFailed { cause, .. } => {
            warn(format_args!("cannot renew the lock, still trying: {cause}"));
        }
        EventKind::ReleaseFailed { cause, .. } => warn(format_args!(
            "cannot release the lock, which at worst frees when its lease ends: {cause}"
        )),
        _ => {}
    }
}
