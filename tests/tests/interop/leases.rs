//! A lock lasts as long as its holder's process, in either language.

use std::time::{Duration, Instant};

use lock_harness::{Proxy, eventually};
use lock_tests::{assert_enters, assert_taken, assert_took, ms, secs};

use crate::site::{LASTING, Site, name, request, rust_at};

on_every_topology!(
    rusts_watchdog_keeps_java_out_until_rust_is_killed,
    javas_watchdog_keeps_rust_out_until_java_is_killed,
);

const WATCHDOG: Duration = secs(2);

/// What is held, what waits for it, and the name.
fn locks() -> [(&'static str, &'static str, String); 3] {
    [("plain", "plain"), ("write", "read"), ("read", "write")]
        .map(|(held, rival)| (held, rival, name()))
}

async fn rusts_watchdog_keeps_java_out_until_rust_is_killed(site: &Site) {
    let (java, mut holder, locks) = (site.java(LASTING), site.rust_process(WATCHDOG), locks());
    for (held, _, name) in &locks {
        holder.send(&format!("lock {held} {name}"));
        holder.expect("= true");
    }
    let started = Instant::now();
    while started.elapsed() < 3 * WATCHDOG {
        // A Java reader that leaves erases every reader whose timer has run out.
        assert!(java.can_take("read", &locks[2].2));
        assert!(
            locks
                .iter()
                .all(|(_, rival, name)| !java.can_take(rival, name))
        );
        tokio::time::sleep(ms(100)).await;
    }
    holder.kill();
    let killed = Instant::now();
    for (_, rival, name) in &locks {
        java.lock(rival, name);
        java.unlock(rival, name);
    }
    assert_took(killed, Duration::ZERO..=WATCHDOG);
}

async fn javas_watchdog_keeps_rust_out_until_java_is_killed(site: &Site) {
    let (rust, holder, locks) = (site.rust(LASTING).await, site.java(WATCHDOG), locks());
    for (held, _, name) in &locks {
        holder.lock(held, name);
    }
    let waiters = Vec::from_iter(
        locks
            .iter()
            .map(|(_, rival, name)| tokio::spawn(request(&rust, rival, name).acquire())),
    );
    tokio::time::sleep(3 * WATCHDOG).await;
    assert!(waiters.iter().all(|waiter| !waiter.is_finished()));
    for (_, rival, name) in &locks {
        assert_taken(request(&rust, rival, name)).await;
    }
    holder.kill();
    let killed = Instant::now();
    for waiter in waiters {
        assert_enters(waiter).await;
    }
    assert_took(killed, Duration::ZERO..=WATCHDOG);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_cut_off_reader_whose_lease_java_has_shortened_stops_in_time() {
    let (site, name) = (Site::single(), name());
    let (server, java) = (site.server_of(&name), site.java(WATCHDOG));
    let proxy = Proxy::start(server);
    let rust = rust_at(&proxy.url(), WATCHDOG).await;
    let read = request(&rust, "read", &name).lease(LASTING);
    let guard = read.acquire().await.unwrap();
    java.lock("read", &name);
    proxy.silence();
    eventually("Java's renewal has shortened the lease", async || {
        ms(server.query(&["PTTL", &name])) <= WATCHDOG
    })
    .await;
    java.kill();
    let _writer = site
        .rust(LASTING)
        .await
        .lock(&name)
        .acquire()
        .await
        .unwrap();
    assert!(!guard.is_held());
}
