//! A server, and the worker processes that use it.

use std::process::Command;
use std::time::SystemTime;

use lock_core::{LockClient, LockInfo};
use lock_harness::{Process, RedisServer, eventually_blocking};
use tokio::runtime::Runtime;

const WORKER: &str = env!("CARGO_BIN_EXE_worker");
pub const HOUR: i64 = 3_600;

pub fn worker() -> Command {
    Command::new(WORKER)
}

pub struct Site {
    observer: LockClient,
    runtime: Runtime,
    pub server: RedisServer,
}

impl Site {
    pub fn start() -> Self {
        let server = RedisServer::start();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let observer = runtime
            .block_on(lock_tests::patient_client().url(server.url()).connect())
            .unwrap();
        Self {
            observer,
            runtime,
            server,
        }
    }

    /// A worker that has connected and awaits [`go`]. `arguments` are split at spaces.
    pub fn ready(&self, arguments: &str) -> Process {
        self.ready_with_clock(0, arguments)
    }

    /// As [`ready`](Self::ready), with the worker's wall clock off by `skew` seconds.
    pub fn ready_with_clock(&self, skew: i64, arguments: &str) -> Process {
        let mut command = worker();
        if skew != 0 {
            command = Command::new("faketime");
            command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").args([
                "-f",
                &format!("{skew:+}"),
                WORKER,
            ]);
        }
        let worker = Process::spawn(
            command
                .args(["--url", &self.server.url()])
                .args(arguments.split(' ')),
        );
        let clock: i64 = worker.expect("ready").parse().unwrap();
        let off_by =
            clock - i64::try_from(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()).unwrap();
        assert!(
            off_by.abs_diff(skew) < 60,
            "the worker's clock is off by {off_by} s, not {skew} s"
        );
        worker
    }

    /// A worker that is inside the lock, and its token.
    pub fn holder(&self, options: &str) -> (Process, u64) {
        let holder = self.ready(&format!("{options} hold"));
        go(&holder);
        let token = entered(&holder);
        (holder, token)
    }

    /// Lets a ready worker go, and returns once it is in the queue.
    pub fn queue(&self, worker: Process) -> Process {
        let before = self.inspect().waiters;
        go(&worker);
        eventually_blocking("the worker is queued", || self.inspect().waiters > before);
        worker
    }

    pub fn inspect(&self) -> LockInfo {
        self.runtime
            .block_on(self.observer.inspect("stock"))
            .unwrap()
    }
}

pub fn go(worker: &Process) {
    worker.send("go");
}

/// Waits until the worker is inside, and returns its token.
#[track_caller]
pub fn entered(worker: &Process) -> u64 {
    worker.expect("entered").parse().unwrap()
}

/// Lets a holder's body end, and asserts that its call succeeds.
#[track_caller]
pub fn finish(holder: &Process) {
    holder.send("finish");
    assert_eq!(holder.remaining_lines(), ["ok"]);
}
