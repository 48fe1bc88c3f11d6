//! `run`: signals, and stopping a command that no longer has its lock.
//!
//! Every process of a command holds its output open, so the end of that shows that all have gone.

use std::process::Command;

use lock_harness::{Process, RedisServer, Signal};
use rustix::process::{Pid, kill_process};

use crate::support::{LOCKCTL, Run, is_held, job, lockctl};

/// A child, an orphan, and one in a process group of its own; all deaf to `SIGTERM`.
const STUBBORN: &str = "trap '' TERM; sleep 100 & (sleep 100 &); \
                        bash -c 'set -m; sleep 100 & echo in $0; wait' $PPID; wait";

#[track_caller]
fn assert_all_stopped(mut process: Process, code: i32) {
    assert_eq!(process.wait().code(), Some(code));
    process.remaining_lines();
}

#[test]
fn signals_reach_the_command_which_keeps_the_lock_until_it_ends() {
    let server = RedisServer::start();
    let script = r#"for s in HUP INT QUIT TERM USR1 USR2; do trap "echo $s" $s; done
                    trap 'echo USR2; exit 9' USR2; echo in; while :; do sleep 0.02; done"#;
    let process = job(&server.url(), &[], script).start();
    process.expect("in");
    let mut signals = vec![(Signal::TERM, "TERM"), (Signal::USR1, "USR1")];
    // A suite that runs in the background or under nohup inherits these as ignored.
    let inherited = Command::new("bash").args(["-c", "trap -p"]).ran().out;
    let others = [
        (Signal::HUP, "HUP"),
        (Signal::INT, "INT"),
        (Signal::QUIT, "QUIT"),
    ];
    signals.extend(others.iter().filter(|(_, name)| !inherited.contains(name)));
    for (signal, name) in signals {
        process.signal(signal);
        assert_eq!(process.line(), name);
    }
    assert!(is_held(&server.url(), "job"));
    process.signal(Signal::USR2);
    assert_all_stopped(process, 9);
    assert!(!is_held(&server.url(), "job"));
}

#[test]
fn a_stopped_shell_leaves_no_step_running() {
    let server = RedisServer::start();
    let process = job(&server.url(), &[], "sh -c 'echo in; sleep 100'; true").start();
    process.expect("in");
    process.signal(Signal::TERM);
    assert_all_stopped(process, 143);
}

#[test]
fn a_command_that_ends_by_itself_may_leave_a_daemon() {
    let server = RedisServer::start();
    let script = "exec 3<&0; (read _ <&3; echo alive) &";
    let mut process = job(&server.url(), &[], script).start();
    assert!(process.wait().success());
    process.send("");
    process.expect("alive");
}

#[test]
fn a_lost_lock_asks_the_command_to_stop() {
    let server = RedisServer::start();
    let script = "trap 'echo tidied; exit 0' TERM; echo in; while :; do sleep 0.02; done";
    let process = job(&server.url(), &["--kill-after", "100s"], script).start();
    process.expect("in");
    let force = ["force-unlock", "job", "--yes"];
    lockctl(&server.url(), &force).ran().exits(0);
    process.expect("tidied");
    assert_all_stopped(process, 76);
}

#[test]
fn a_lease_that_ends_stops_the_command() {
    let server = RedisServer::start();
    let ran = job(&server.url(), &["--lease", "3s"], "sleep 100").ran();
    let ran = ran.fails(76, "its fixed lease ended");
    assert_eq!(ran.err.lines().count(), 1, "{ran:#?}");
}

#[test]
fn an_outage_stops_the_command() {
    let mut server = RedisServer::start();
    let options = [
        "--watchdog-timeout",
        "3s",
        "--timeout",
        "1s",
        "-w",
        "forever",
    ];
    let process = job(&server.url(), &options, "echo in; sleep 100").start();
    process.expect("in");
    server.kill();
    assert_all_stopped(process, 76);
}

#[cfg(target_os = "linux")]
mod with_orphans {
    use super::*;

    fn stubborn(server: &RedisServer) -> (Process, Pid) {
        let process = job(&server.url(), &["--kill-after", "50ms"], STUBBORN).start();
        let supervisor = Pid::from_raw(process.expect("in").parse().unwrap());
        (process, supervisor.unwrap())
    }

    #[test]
    fn a_lost_lock_kills_what_does_not_stop() {
        let server = RedisServer::start();
        let (process, _) = stubborn(&server);
        server.run(&["DEL", "lock:job"]);
        assert_all_stopped(process, 76);
    }

    #[test]
    fn killing_the_holder_stops_the_command() {
        let server = RedisServer::start();
        let (process, _) = stubborn(&server);
        process.signal(Signal::KILL);
        process.remaining_lines();
    }

    #[test]
    fn killing_the_supervisor_stops_the_command() {
        let server = RedisServer::start();
        let (process, supervisor) = stubborn(&server);
        kill_process(supervisor, Signal::KILL).unwrap();
        assert_all_stopped(process, 137);
    }

    fn from_shell(server: &RedisServer, first: &str, script: &str) -> Process {
        let launch = format!(r#"{first} exec "$0" run job --timeout 20s -- sh -c "$1""#);
        let mut shell = Command::new("sh");
        shell.args(["-c", &launch, LOCKCTL, script]);
        let process = shell.env("REDIS_URL", server.url()).start();
        process.expect("in");
        process
    }

    #[test]
    fn an_ignored_hangup_stays_ignored() {
        let server = RedisServer::start();
        let script = "echo in; read _; kill -HUP $$";
        let process = from_shell(&server, "trap '' HUP;", script);
        process.signal(Signal::HUP);
        process.send("");
        assert_all_stopped(process, 0);
    }

    #[test]
    fn an_earlier_job_of_the_calling_shell_is_spared() {
        let server = RedisServer::start();
        let earlier = "exec 3<&0; (read _ <&3; echo alive) &";
        let mut process = from_shell(&server, earlier, "echo in; sleep 100");
        server.run(&["DEL", "lock:job"]);
        assert_eq!(process.wait().code(), Some(76));
        process.send("");
        process.expect("alive");
    }
}
