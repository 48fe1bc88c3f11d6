//! The runner, end to end and briefly. Nothing here judges speed.

use std::process::Command;

use serde_json::Value;

/// Whether the run succeeded, and its results.
fn run(arguments: &str, prepare: impl FnOnce(&mut Command)) -> (bool, Value) {
    let out = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_lock-bench"));
    command.args("--seconds 0.2 --rounds 1 --set threads=1 --set retry_ms=10".split(' '));
    command
        .args(arguments.split(' '))
        .arg("--out")
        .arg(out.path());
    prepare(&mut command);
    let output = command.output().unwrap();
    let results = std::fs::read(out.path().join("results.json"))
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    (
        output.status.success(),
        serde_json::from_slice(&results).unwrap(),
    )
}

#[test]
fn a_contended_run_passes_with_a_lock_and_fails_without() {
    let (succeeded, results) = run("hot-1ms --tasks 2 --only lock-core,set-nx,no-lock", |_| {});
    let entries = &results["rows"][0]["entries"];
    assert!(
        entries[0]["failure"].is_null() && entries[1]["failure"].is_null(),
        "{entries:#}"
    );
    assert!(
        entries[2]["failure"]
            .as_str()
            .unwrap()
            .contains("exclusion violated")
    );
    assert!(!succeeded);
}

#[test]
fn a_peer_without_its_toolchain_is_left_out_by_name() {
    let path = tempfile::tempdir().unwrap();
    let server = std::env::var("REDIS_SERVER").unwrap_or("redis-server".to_owned());
    for program in ["sh", &server] {
        let found = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|directory| directory.join(program))
            .find(|candidate| candidate.exists())
            .unwrap();
        std::os::unix::fs::symlink(&found, path.path().join(found.file_name().unwrap())).unwrap();
    }
    let (succeeded, results) = run("one-loopback --only set-nx,redsync", |command| {
        command.env("PATH", path.path());
    });
    assert!(
        results["conditions"]
            .to_string()
            .contains("Left out redsync: cannot run `go`")
    );
    assert!(succeeded);
}
