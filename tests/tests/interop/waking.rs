//! A release wakes the other language's waiter.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lock_core::LockClient;
use lock_harness::{Cluster, Proxy, RedisServer, Sentinel, eventually};
use lock_tests::{assert_granted, assert_taken, ms, secs};

use crate::java::Java;
use crate::site::{LASTING, Site, await_waiters, name, names, request};

on_every_topology!(
    rust_wakes_java,
    java_wakes_rust,
    rust_wakes_a_multi_lock_through_any_member,
    a_java_waiter_goes_before_rusts_queue,
    a_java_writer_holds_back_new_rust_readers,
    java_enters_when_hold_at_least_ends,
);

/// What is held, and what waits for it.
const PAIRS: [(&str, &str); 4] = [
    ("plain", "plain"),
    ("write", "write"),
    ("write", "read"),
    ("read", "write"),
];

/// Far below both the lease, for which Java would sleep, and the second after which Rust asks again.
#[track_caller]
fn assert_prompt(what: &str, mut delays: Vec<Duration>) {
    delays.sort();
    let median = delays[delays.len() / 2];
    println!("{what} in {median:.1?}");
    assert!(median < ms(400), "{what} in {delays:?}");
}

/// The time from Rust's release of one kind and name until Java has another.
async fn java_wakes_in(
    rust: &LockClient,
    java: &Java,
    (held, name): (&str, &str),
    (wanted, wanted_name): (&str, &str),
) -> Duration {
    let guard = request(rust, held, name).acquire().await.unwrap();
    java.begin(&format!("lock {wanted} {wanted_name}"));
    await_waiters(rust, name, 1).await;
    // Java tries once more after it subscribes, and that must not be what lets it in.
    assert_eq!(java.process().line_within(ms(50)), None);
    let released = Instant::now();
    guard.release().await.unwrap();
    assert!(java.answer());
    let delay = released.elapsed();
    java.unlock(wanted, wanted_name);
    delay
}

async fn assert_rust_wakes_java(rust: &LockClient, java: &Java) {
    let mut delays = Vec::new();
    for (held, wanted) in PAIRS
        .into_iter()
        .chain([("plain", "fair"), ("plain", "fenced")])
    {
        for name in names() {
            delays.push(java_wakes_in(rust, java, (held, &name), (wanted, &name)).await);
        }
    }
    assert_prompt("Rust wakes Java", delays);
}

async fn assert_java_wakes_rust(
    site: &Site,
    rust: &LockClient,
    java: &Java,
    (held, wanted): (&str, &str),
    name: &str,
) {
    let (server, mut delays) = (site.server_of(name), Vec::new());
    let kind = match site {
        Site::Cluster(_) if has_sharded_channels(server) => "SHARDCHANNELS",
        _ => "CHANNELS",
    };
    for _ in 0..5 {
        java.lock(held, name);
        let waiter = tokio::spawn(request(rust, wanted, name).acquire());
        eventually("Rust is queued and listens", async || {
            let twin = format!("redisson_lock__rust:*{name}*");
            let channels: Vec<String> = server.query(&["PUBSUB", kind, &twin]);
            !channels.is_empty() && !server.keys(&format!("~~*queue:{name}")).is_empty()
        })
        .await;
        let released = Instant::now();
        java.unlock(held, name);
        let guard = waiter.await.unwrap().unwrap();
        delays.push(released.elapsed());
        guard.release().await.unwrap();
    }
    assert_prompt(&format!("Java's {held} wakes Rust's {wanted}"), delays);
}

fn has_sharded_channels(server: &RedisServer) -> bool {
    server.try_query::<()>(&["PUBSUB", "SHARDCHANNELS"]).is_ok()
}

async fn rust_wakes_java(site: &Site) {
    assert_rust_wakes_java(&site.rust(LASTING).await, &site.java(LASTING)).await;
}

async fn rust_wakes_a_multi_lock_through_any_member(site: &Site) {
    let (rust, java) = (site.rust(LASTING).await, site.java(LASTING));
    let members = [names(), names()].concat();
    let (all, mut delays) = (members.join(","), Vec::new());
    for member in &members {
        delays.push(java_wakes_in(&rust, &java, ("plain", member), ("multi", &all)).await);
    }
    assert_prompt("Rust wakes a MultiLock", delays);
}

async fn java_wakes_rust(site: &Site) {
    let (rust, java) = (site.rust(LASTING).await, site.java(LASTING));
    for pair in PAIRS.into_iter().chain([("fenced", "plain")]) {
        for name in names() {
            assert_java_wakes_rust(site, &rust, &java, pair, &name).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn java_with_classic_channels_on_a_cluster() {
    let site = Site::cluster();
    let java = Java::connect(LASTING, &format!("unsharded {}", site.url()));
    let rust = site.rust(LASTING).await;
    assert_rust_wakes_java(&rust, &java).await;
    assert_java_wakes_rust(&site, &rust, &java, PAIRS[0], &name()).await;
}

/// A classic message goes to every node.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_cluster_is_woken_through_sharded_channels_also_after_a_slot_has_moved() {
    let cluster = Arc::new(Cluster::start());
    let (site, name) = (Site::Cluster(cluster.clone()), name());
    let sharded = has_sharded_channels(cluster.node(0));
    let channels = if sharded { "sharded" } else { "unsharded" };
    let java = Java::connect(LASTING, &format!("{channels} {}", site.url()));
    let rust = site.rust(LASTING).await;
    assert_rust_wakes_java(&rust, &java).await;
    assert_java_wakes_rust(&site, &rust, &java, PAIRS[0], &name).await;
    cluster.migrate(&name);
    assert_java_wakes_rust(&site, &rust, &java, PAIRS[0], &name).await;
    let broadcast = cluster
        .nodes()
        .iter()
        .any(|node| node.info("cmdstat_publish").is_some());
    assert_eq!(broadcast, !sharded);
    java.disconnect();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn rust_listens_on_the_new_primary_after_a_failover() {
    let sentinel = Arc::new(Sentinel::start());
    let (site, name) = (Site::Sentinel(sentinel.clone()), name());
    let (rust, java) = (site.rust(LASTING).await, site.java(LASTING));
    assert_java_wakes_rust(&site, &rust, &java, PAIRS[0], &name).await;
    java.disconnect();

    let old = sentinel.primary_index();
    sentinel.nodes()[old].freeze();
    let new = sentinel.wait_for_failover(old);
    let java = Java::connect(LASTING, &format!("single {}", sentinel.nodes()[new].url()));
    assert_granted(rust.lock(&name)).await;
    assert_java_wakes_rust(&site, &rust, &java, PAIRS[0], &name).await;
    java.disconnect();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_release_that_overtakes_javas_refusal_still_wakes_it() {
    let site = Site::single();
    let proxy = Proxy::start(site.server_of(""));
    let java = Java::connect(LASTING, &format!("single {}", proxy.url()));
    let rust = site.rust(LASTING).await;
    for (held, wanted) in PAIRS {
        let name = name();
        // From now on Redis has the script, so the request that is caught is the one that runs.
        assert!(java.can_take(wanted, &name));
        let guard = request(&rust, held, &name).acquire().await.unwrap();
        let mut subscribed = false;
        let refusal = proxy.hold_reply(move |request| {
            subscribed |= request.is_subscribe();
            subscribed && request.is_script()
        });
        java.begin(&format!("lock {wanted} {name}"));
        refusal.answered().await;
        guard.release().await.unwrap();
        // Time for the messages to reach Java first.
        assert_eq!(java.process().line_within(ms(200)), None);
        refusal.deliver();
        assert!(java.answer());
        java.unlock(wanted, &name);
    }
    java.disconnect();
}

/// Java may be too slow for its turn now and then, but without one it would never be first.
async fn a_java_waiter_goes_before_rusts_queue(site: &Site) {
    let (rust, java) = (site.rust(LASTING).await, site.java(LASTING));
    let rival = site.rust(LASTING).await;
    eventually("Java has been first", async || {
        let name = name();
        let guard = rust.lock(&name).acquire().await.unwrap();
        let waiter = tokio::spawn(rival.lock(&name).acquire());
        await_waiters(&rust, &name, 1).await;
        java.begin(&format!("lock plain {name}"));
        await_waiters(&rust, &name, 2).await;
        guard.release().await.unwrap();
        let java_was_first = java.process().line_within(secs(1)).is_some();
        if java_was_first {
            assert!(!waiter.is_finished());
            java.unlock("plain", &name);
        }
        waiter.await.unwrap().unwrap().release().await.unwrap();
        if !java_was_first {
            assert!(java.answer());
            java.unlock("plain", &name);
        }
        java_was_first
    })
    .await;
}

async fn a_java_writer_holds_back_new_rust_readers(site: &Site) {
    let (rust, java, name) = (site.rust(LASTING).await, site.java(LASTING), name());
    let reader = request(&rust, "read", &name).acquire().await.unwrap();
    java.begin(&format!("lock write {name}"));
    await_waiters(&rust, &name, 1).await;
    assert_taken(request(&site.rust(LASTING).await, "read", &name)).await;
    reader.release().await.unwrap();
    assert!(java.answer());
    java.unlock("write", &name);
}

async fn java_enters_when_hold_at_least_ends(site: &Site) {
    let (rust, java, name) = (site.rust(LASTING).await, site.java(LASTING), name());
    let started = Instant::now();
    let guard = rust
        .lock(&name)
        .hold_at_least(secs(1))
        .acquire()
        .await
        .unwrap();
    java.begin(&format!("lock plain {name}"));
    await_waiters(&rust, &name, 1).await;
    guard.release().await.unwrap();
    assert!(java.answer() && started.elapsed() >= secs(1));
    java.unlock("plain", &name);
}
