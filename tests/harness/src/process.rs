//! A child process that reports events as lines and never outlives the test.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tempfile::TempDir;

use crate::{PATIENCE, eventually_blocking};

/// A child process, killed on drop together with its own children.
///
/// Its standard output is read as lines, its standard input takes lines, and its standard error is left as the command set it.
#[derive(Debug)]
pub struct Process {
    child: Child,
    /// Leads the child's process group, and kills the group when its input closes, as it does if this process is killed.
    reaper: Child,
    lines: Mutex<Receiver<String>>,
    running: AtomicBool,
}

impl Process {
    /// Starts `command`.
    pub fn spawn(command: &mut Command) -> Self {
        Self::start(command, None)
    }

    /// Starts `command` in `scratch`, which is removed if the test ends with the process still running, as it does
    /// when the test is killed or keeps the process in a static.
    pub fn spawn_in(command: &mut Command, scratch: &TempDir) -> Self {
        Self::start(command.current_dir(scratch), Some(scratch.path()))
    }

    fn start(command: &mut Command, scratch: Option<&Path>) -> Self {
        // A group that is orphaned while a member is frozen gets SIGHUP, which the reaper has to survive.
        let reaper = Command::new("sh")
            .args([
                "-c",
                r#"trap '' HUP; read _; rm -rf -- "$@"; kill -KILL 0"#,
                "reaper",
            ])
            .args(scratch)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("cannot start sh");
        let mut child = command
            .process_group(Pid::from_child(&reaper).as_raw_nonzero().get())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| {
                panic!(
                    "cannot start {:?} (tests/run installs what the tests need): {error}",
                    command.get_program()
                )
            });
        let output = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            child,
            reaper,
            lines: Mutex::new(lines),
            running: AtomicBool::new(true),
        }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next line of output, or `None` if the output ends or `timeout` passes first.
    pub fn line_within(&self, timeout: Duration) -> Option<String> {
        self.receive(timeout).ok()
    }

    /// The next line of output. Panics if none comes within [`PATIENCE`].
    #[track_caller]
    pub fn line(&self) -> String {
        self.expect("")
    }

    /// Skips to the next line that starts with `prefix` and returns the rest of it, trimmed.
    #[track_caller]
    pub fn expect(&self, prefix: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        let mut skipped = Vec::new();
        loop {
            match self.receive(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => match line.strip_prefix(prefix) {
                    Some(rest) => return rest.trim().to_owned(),
                    None => skipped.push(line),
                },
                Err(error) => panic!(
                    "process {} never said {prefix:?} ({error}); it said {skipped:#?}",
                    self.id()
                ),
            }
        }
    }

    /// Every line not yet read, up to the end of the output. Panics if the process is silent for [`PATIENCE`].
    #[track_caller]
    pub fn remaining_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        loop {
            match self.receive(PATIENCE) {
                Ok(line) => lines.push(line),
                Err(RecvTimeoutError::Disconnected) => return lines,
                Err(RecvTimeoutError::Timeout) => {
                    panic!("process {} hangs after saying {lines:#?}", self.id())
                }
            }
        }
    }

    fn receive(&self, timeout: Duration) -> Result<String, RecvTimeoutError> {
        self.lines
            .lock()
            .expect("a reader panicked")
            .recv_timeout(timeout)
    }

    /// Writes a line to the process's input.
    #[track_caller]
    pub fn send(&self, line: &str) {
        let mut input = self.child.stdin.as_ref().expect("the input is closed");
        input
            .write_all(format!("{line}\n").as_bytes())
            .expect("the process has ended");
    }

    /// Closes the process's input.
    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Stops the process with `SIGSTOP`, as a long pause of its machine would.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        // Its threads run on until one of them has been scheduled to take the signal.
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        retry_on_intr(|| waitid(WaitId::Pid(Pid::from_child(&self.child)), stopped))
            .expect("cannot wait for the process");
        self.running.store(false, SeqCst);
    }

    /// Continues a frozen process.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
        self.running.store(true, SeqCst);
    }

    /// Whether the test has neither killed nor frozen the process.
    pub(crate) fn is_running(&self) -> bool {
        self.running.load(SeqCst)
    }

    /// Sends `signal` to the process alone.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal)
            .expect("the process has ended");
    }

    /// Kills the process and its children with `SIGKILL`, and waits until it is gone.
    pub fn kill(&mut self) {
        // The reaper is only waited for on drop, so the group's id cannot have been reused.
        let _ = kill_process_group(Pid::from_child(&self.reaper), Signal::KILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.running.store(false, SeqCst);
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("cannot wait for the process")
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually_blocking("the process ends", || self.exit_status().is_some());
        self.exit_status().expect("it has ended")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.reaper.wait();
    }
}
