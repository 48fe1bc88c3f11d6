//! `doctor`.

use std::time::Duration;

use lock_harness::{Cluster, Proxy, RedisServer, Sentinel};
use serde_json::Value;

use crate::support::{Run, lockctl};

#[track_caller]
fn examine(url: &str, code: i32) -> Vec<Value> {
    let report = lockctl(url, &["doctor", "--json"]).ran().exits(code).json();
    assert_eq!(report["fit"], code == 0);
    report["servers"].as_array().unwrap().clone()
}

/// Returns the fix, which every verdict but `ok` has.
#[track_caller]
fn expect(server: &Value, name: &str, verdict: &str, found: &str) -> String {
    let mut checks = server["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["check"] == name).expect(name);
    assert_eq!(check["verdict"], verdict, "{check}");
    assert!(check["found"].as_str().unwrap().contains(found), "{check}");
    assert_eq!(check["fix"].is_null(), verdict == "ok");
    check["fix"].as_str().unwrap_or_default().into()
}

#[test]
fn the_verdicts_follow_the_settings() {
    let server = RedisServer::start();
    let plain = &examine(&server.url(), 0)[0];
    assert_eq!(plain["address"], server.address().to_string());
    expect(plain, "version", "ok", ".");
    expect(plain, "topology", "ok", "single");
    expect(plain, "eviction", "ok", "noeviction");
    expect(plain, "persistence", "warn", "no append-only file");
    expect(plain, "replicas", "warn", "none");
    expect(plain, "rights", "ok", "allowed");
    assert!(server.keys("*").is_empty());

    server.run(&["CONFIG", "SET", "appendonly", "yes"]);
    server.run(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    let unlimited = &examine(&server.url(), 0)[0];
    expect(unlimited, "persistence", "ok", "append-only");
    expect(unlimited, "eviction", "ok", "no maxmemory");

    server.run(&["CONFIG", "SET", "maxmemory", "1gb"]);
    let text = lockctl(&server.url(), &["doctor"]).ran().exits(1).lines();
    let failed = text
        .iter()
        .position(|line| line.starts_with("fail eviction volatile-lru"));
    assert!(text[failed.unwrap() + 1].starts_with("fix: CONFIG SET maxmemory-policy noeviction"));
}

#[test]
fn a_slow_link_is_noticed() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    proxy.delay_replies(Duration::from_millis(25));
    expect(&examine(&proxy.url(), 0)[0], "round trip", "warn", "ms");
}

#[test]
fn missing_rights_are_named_and_the_fix_works() {
    let server = RedisServer::start();
    let allow = |rules: &str| {
        let words = ["ACL", "SETUSER", "app"]
            .into_iter()
            .chain(rules.split(' '));
        server.run(&Vec::from_iter(words));
    };
    let url = format!("redis://app:pw@{}", server.address());
    allow("on >pw ~lock:* resetchannels +@all -@dangerous");
    let limited = &examine(&url, 0)[0];
    expect(limited, "rights", "warn", "PUBLISH, SUBSCRIBE, INFO denied");
    expect(limited, "eviction", "unknown", "does not say");

    allow("-hset");
    let fix = expect(&examine(&url, 1)[0], "rights", "fail", "HSET");
    let rules = fix.strip_prefix("ACL SETUSER <user> ").unwrap();
    allow(&rules.replace("<prefix>", "lock:"));
    expect(&examine(&url, 0)[0], "rights", "ok", "allowed");

    allow("-@scripting");
    expect(&examine(&url, 77)[0], "connection", "fail", "denied");
}

#[test]
fn a_primary_under_sentinel_passes_and_its_replica_fails() {
    let sentinel = Sentinel::start();
    let primary = &examine(&sentinel.url(), 0)[0];
    expect(primary, "topology", "ok", "Sentinel");
    expect(primary, "replicas", "ok", "online");
    let replica = sentinel.nodes().iter().find(|node| !node.is_primary());
    let replica = &examine(&replica.unwrap().url(), 1)[0];
    expect(replica, "topology", "fail", "replica");
}

#[test]
fn every_primary_of_a_cluster_is_examined() {
    let cluster = Cluster::start();
    let servers = examine(&cluster.url(), 0);
    assert_eq!(servers.len(), 3);
    for server in &servers {
        expect(server, "topology", "ok", "cluster");
        expect(server, "rights", "ok", "allowed");
    }
}

#[test]
fn a_member_of_a_quorum_that_is_down_fails() {
    let mut servers = [(); 3].map(|()| RedisServer::start());
    let urls = servers.each_ref().map(RedisServer::url).join(" ");
    servers[1].kill();
    let found = examine(&urls, 1);
    expect(&found[0], "replicas", "ok", "quorum");
    expect(
        &found[1],
        "connection",
        "fail",
        &servers[1].address().to_string(),
    );
    expect(&found[2], "topology", "ok", "quorum");
}
