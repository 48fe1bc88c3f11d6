//! Runs the binary, and takes locks for it to find.

use std::process::{Command, Stdio};
use std::time::Duration;

use lock_core::{ClientBuilder, LockClient};
use lock_harness::{PATIENCE, Process};
use serde_json::Value;

pub const LOCKCTL: &str = env!("CARGO_BIN_EXE_lockctl");

/// Each is a trap for a glob, a shell, a table or a terminal.
pub const ODD_NAMES: [&str; 10] = [
    "a*",
    "a?",
    "a[bc]",
    "a\\b",
    "a b's $HOME",
    "a\tb\nc\r",
    "a\x1b[2J\x07\x7f",
    "a\u{9b}2J\u{202e}",
    "a{tag}",
    "a库存é",
];

/// `lockctl` with no server.
pub fn bare(args: &[&str]) -> Command {
    let mut command = Command::new(LOCKCTL);
    command.env_remove("REDIS_URL").args(args);
    command
}

/// `lockctl` for `url`, patient with a loaded machine.
pub fn lockctl(url: &str, args: &[&str]) -> Command {
    let mut command = bare(&["--timeout", "20s"]);
    command.env("REDIS_URL", url).args(args);
    command
}

/// `lockctl run job OPTIONS -- sh -c SCRIPT`.
pub fn job(url: &str, options: &[&str], script: &str) -> Command {
    let mut command = lockctl(url, &["run", "job"]);
    command.args(options).args(["--", "sh", "-c", script]);
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub trait Run {
    /// Runs to the end, with no input.
    fn ran(&mut self) -> Ran;

    /// Starts it in the background.
    fn start(&mut self) -> Process;
}

impl Run for Command {
    fn ran(&mut self) -> Ran {
        let output = self.stdin(Stdio::null()).output().unwrap();
        Ran {
            code: output.status.code().expect("it was killed"),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn start(&mut self) -> Process {
        Process::spawn(self)
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(self, code: i32, message: &str) -> Self {
        assert!(self.err.contains(message), "no {message:?} in {self:#?}");
        self.exits(code)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The names in the output of `list --json`.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        let locks = self.json()["locks"].take();
        let names = locks.as_array().unwrap().iter().map(|lock| &lock["name"]);
        names.map(|name| name.as_str().unwrap().into()).collect()
    }

    /// The output, with the padding of its columns taken out.
    pub fn lines(&self) -> Vec<String> {
        let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        self.out.lines().map(squeeze).collect()
    }

    #[track_caller]
    pub fn assert_harmless_to_a_terminal(&self) {
        let acts = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        assert!(
            !self.out.contains(acts) && !self.err.contains(acts),
            "{self:?}"
        );
    }
}

pub fn patient() -> ClientBuilder {
    LockClient::builder()
        .response_timeout(PATIENCE)
        .default_wait(PATIENCE)
        .watchdog_timeout(Duration::from_secs(600))
        .shutdown_grace(Duration::ZERO)
}

pub async fn client(url: &str) -> LockClient {
    patient().url(url).connect().await.unwrap()
}

pub fn is_held(url: &str, name: &str) -> bool {
    let ran = lockctl(url, &["inspect", name]).ran();
    assert!(ran.code <= 1, "{ran:#?}");
    ran.code == 0
}
