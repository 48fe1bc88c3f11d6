//! `run`: taking the lock, and what the command gets and gives.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use lock_harness::{RedisServer, Signal, eventually_blocking};

use crate::support::{Run, is_held, job, lockctl};

#[test]
fn the_command_gets_its_arguments_input_and_a_rising_token() {
    let server = RedisServer::start();
    let url = server.url();
    let token = || -> u64 {
        let script = "read line; echo $line $LOCK_NAME $LOCK_TOKEN";
        let mut process = job(&url, &[], script).start();
        process.send("hello");
        let token = process.expect("hello job").parse().unwrap();
        assert!(process.wait().success());
        token
    };
    assert!(token() < token());

    let args = [
        "run", "job", "--", "printf", "%s|", "a b", "*", "--url", "--", "",
    ];
    assert_eq!(lockctl(&url, &args).ran().exits(0).out, "a b|*|--url|--||");
    let mut bytes = job(&url, &[], r#"printf %s "$0" | od -An -tx1"#);
    assert_eq!(bytes.arg(OsStr::from_bytes(b"\xff")).ran().out.trim(), "ff");
}

#[test]
fn every_ending_is_passed_on_and_frees_the_lock() {
    let server = RedisServer::start();
    let url = server.url();
    let directory = server.directory().to_str().unwrap();
    for (command, code) in [
        (&["true"][..], 0),
        (&["sh", "-c", "exit 42"], 42),
        (&["sh", "-c", "kill -KILL $$"], 137),
        (&[directory], 126),
        (&["/no/such/program"], 127),
    ] {
        let mut run = lockctl(&url, &["run", "job", "--"]);
        run.args(command).ran().exits(code);
        assert!(!is_held(&url, "job"));
    }
}

#[test]
fn a_busy_lock_is_refused_or_awaited() {
    let server = RedisServer::start();
    let url = server.url();
    let holder = job(&url, &[], "echo in; read _").start();
    holder.expect("in");
    let refused = job(&url, &["--wait", "100ms"], "echo in").ran();
    assert_eq!(refused.fails(75, "busy").out, "");
    let skipped = job(&url, &["-w0s", "--busy-exit-code", "0"], "echo in").ran();
    let skipped = skipped.exits(0);
    assert_eq!(skipped.out + &skipped.err, "");

    let waiters = || lockctl(&url, &["inspect", "job", "--json"]).ran().json()["waiters"].take();
    let [mut leaving, staying] = [(); 2].map(|()| job(&url, &["-w", "forever"], "echo in").start());
    eventually_blocking("both wait", || waiters() == 2);
    leaving.signal(Signal::TERM);
    assert_eq!(leaving.wait().code(), Some(143));
    assert!(leaving.remaining_lines().is_empty());
    assert_eq!(waiters(), 1);
    holder.send("");
    staying.expect("in");
}

#[test]
fn racing_commands_never_overlap() {
    let server = RedisServer::start();
    let directory = tempfile::tempdir().unwrap();
    let script = "mkdir inside && echo $LOCK_TOKEN >> tokens && sleep 0.05 && rmdir inside";
    let mut racer = job(&server.url(), &["--wait", "forever"], script);
    racer.current_dir(&directory);
    for mut process in [(); 8].map(|()| racer.start()) {
        assert!(process.wait().success());
    }
    let tokens = std::fs::read_to_string(directory.path().join("tokens")).unwrap();
    let tokens = Vec::from_iter(tokens.lines().map(|line| line.parse::<u64>().unwrap()));
    assert!(tokens.len() == 8 && tokens.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_minimum_hold_outlasts_the_command() {
    let server = RedisServer::start();
    let mut nightly = job(&server.url(), &["-w0s", "--hold-at-least", "5m"], "exit 3");
    nightly.ran().exits(3);
    nightly.ran().exits(75);
}

#[test]
fn readers_and_permits_share_and_get_no_token() {
    let server = RedisServer::start();
    let url = server.url();
    for options in [["--mode", "read"], ["--permits", "2"]] {
        let mut sharer = job(&url, &options, "echo in ${LOCK_TOKEN-none}; read _");
        let sharers = [(); 2].map(|()| sharer.env("LOCK_TOKEN", "7").start());
        assert!(sharers.iter().all(|sharer| sharer.expect("in") == "none"));
        job(&url, &["-w0s"], "true").ran().exits(75);
        for mut sharer in sharers {
            sharer.send("");
            assert!(sharer.wait().success());
        }
    }
}
