//! A program that is set up wrongly gets a prompt error that names the cause, and its body never runs.

use std::time::Instant;

use lock_harness::{Port, Process, RedisServer};
use lock_tests::{assert_took, secs};

use crate::site::worker;

#[track_caller]
fn assert_refused(options: &[&str], cause: &str) {
    let started = Instant::now();
    let mut worker = Process::spawn(worker().args(options).arg("hold"));
    worker.close_input();
    let said = worker.remaining_lines();
    assert_took(started, secs(0)..=secs(0));
    let said: Vec<_> = said
        .iter()
        .filter(|line| !line.starts_with("ready"))
        .collect();
    let explains =
        |line: &str| line.starts_with("failed") && line.contains(cause) && !line.contains("s3cret");
    assert!(matches!(said[..], [line] if explains(line)), "{said:?}");
}

#[test]
fn no_client_is_installed() {
    assert_refused(&[], "install");
}

#[test]
fn redis_is_down() {
    let unused = Port::reserve();
    assert_refused(
        &["--url", &format!("redis://:s3cret@{}", unused.address())],
        "refused",
    );
}

#[test]
fn the_password_is_wrong() {
    let server = RedisServer::builder().password("right").start();
    assert_refused(
        &["--url", &format!("redis://:s3cret@{}", server.address())],
        "credentials",
    );
}

#[test]
fn the_url_is_bad() {
    assert_refused(&["--url", "redis://:s3cret@127.0.0.1:port"], "URL");
}

#[test]
fn the_name_is_empty_or_huge() {
    let server = RedisServer::start();
    assert_refused(&["--url", &server.url(), "--name", ""], "empty");
    assert_refused(
        &["--url", &server.url(), "--name", &"x".repeat(100_000)],
        "4 KiB",
    );
}

#[test]
fn the_key_holds_application_data() {
    let server = RedisServer::start();
    server.run(&["SET", "lock:stock", "42"]);
    assert_refused(&["--url", &server.url()], "string");
    assert_eq!(server.query::<String>(&["GET", "lock:stock"]), "42");
}
