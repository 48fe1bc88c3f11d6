//! A JVM that runs `tests/interop/Driver.java`. They are slow to start, so tests hand them on.

use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use lock_harness::Process;

/// Each with the `connect` command that it last obeyed.
static IDLE: Mutex<Vec<(Process, String)>> = Mutex::new(Vec::new());

pub struct Java(Option<(Process, String)>);

fn start() -> Process {
    let classpath =
        std::env::var("REDISSON_CLASSPATH").expect("run these with `tests/run interop`");
    Process::spawn(Command::new("java").args([
        "-Xmx96m",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Dslf4j.internal.verbosity=ERROR",
        "-cp",
        &classpath,
        "Driver",
    ]))
}

impl Java {
    /// `place` is a topology and its URLs.
    pub fn connect(watchdog: Duration, place: &str) -> Self {
        let command = format!("connect {} {place}", watchdog.as_millis());
        let mut idle = IDLE.lock().unwrap();
        let suited = idle.iter().position(|(_, last)| *last == command);
        let reused = suited
            .map(|index| idle.remove(index))
            .or_else(|| idle.pop());
        drop(idle);
        let process = reused.map_or_else(start, |(process, _)| process);
        let java = Self(Some((process, command.clone())));
        if suited.is_none() {
            assert!(java.ask(&command));
        }
        java
    }

    pub fn process(&self) -> &Process {
        &self.0.as_ref().unwrap().0
    }

    /// Sends a command whose [`answer`](Self::answer) may take a while.
    pub fn begin(&self, command: &str) {
        self.process().send(command);
    }

    #[track_caller]
    pub fn answer(&self) -> bool {
        let answer = self.process().expect("=");
        answer.parse().expect(&answer)
    }

    #[track_caller]
    pub fn ask(&self, command: &str) -> bool {
        self.begin(command);
        self.answer()
    }

    #[track_caller]
    pub fn lock(&self, kind: &str, name: &str) {
        assert!(self.ask(&format!("lock {kind} {name}")));
    }

    #[track_caller]
    pub fn unlock(&self, kind: &str, name: &str) {
        assert!(self.ask(&format!("unlock {kind} {name}")));
    }

    /// Makes one attempt, and releases what it gets.
    #[track_caller]
    pub fn can_take(&self, kind: &str, name: &str) -> bool {
        let taken = self.ask(&format!("try {kind} {name}"));
        if taken {
            self.unlock(kind, name);
        }
        taken
    }

    /// For a client of servers that end with the test, which it would keep dialling.
    pub fn disconnect(mut self) {
        assert!(self.ask("disconnect"));
        self.0.as_mut().unwrap().1.clear();
    }

    pub fn kill(mut self) {
        self.0 = None;
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            IDLE.lock().unwrap().extend(self.0.take());
        }
    }
}
