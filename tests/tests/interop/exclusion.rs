//! Who keeps whom out.

use lock_tests::{assert_free, assert_granted, assert_taken, secs};

use crate::site::{LASTING, Site, await_waiters, name, names, request};

on_every_topology!(
    only_two_readers_share_a_name,
    a_multi_lock_and_its_members_exclude_each_other,
    a_reader_outlasts_one_of_the_other_language,
    a_downgrade_on_either_side_admits_readers_and_no_writer,
);

const RUST_KINDS: [&str; 3] = ["plain", "read", "write"];
const JAVA_KINDS: [&str; 6] = ["plain", "read", "write", "fair", "fenced", "spin"];

async fn only_two_readers_share_a_name(site: &Site) {
    let (rust, java) = (site.rust(LASTING).await, site.java(LASTING));
    for name in names() {
        for (ours, theirs) in RUST_KINDS
            .into_iter()
            .flat_map(|ours| JAVA_KINDS.map(|theirs| (ours, theirs)))
        {
            let share = ours == "read" && theirs == "read";
            let guard = request(&rust, ours, &name).acquire().await.unwrap();
            assert_eq!(java.can_take(theirs, &name), share, "{theirs} in {ours}");
            guard.release().await.unwrap();

            java.lock(theirs, &name);
            let guard = request(&rust, ours, &name).try_acquire().await.unwrap();
            assert_eq!(guard.is_some(), share, "{ours} in {theirs}");
            java.unlock(theirs, &name);
        }
    }
}

async fn a_multi_lock_and_its_members_exclude_each_other(site: &Site) {
    let (rust, java) = (site.rust(LASTING).await, site.java(LASTING));
    let members = [names(), names()].concat();
    let all = members.join(",");
    for member in &members {
        let guard = rust.lock(member).acquire().await.unwrap();
        assert!(!java.can_take("multi", &all));
        guard.release().await.unwrap();
    }
    java.lock("multi", &all);
    for member in &members {
        assert_taken(rust.lock(member)).await;
    }
    let waiter = tokio::spawn(rust.lock_all(&members).acquire());
    java.unlock("multi", &all);
    let _guard = waiter.await.unwrap().unwrap();
    assert!(members.iter().all(|member| !java.can_take("plain", member)));
}

async fn a_reader_outlasts_one_of_the_other_language(site: &Site) {
    let (rust, java) = (site.rust(LASTING).await, site.java(secs(60)));
    for name in names() {
        let read = || request(&rust, "read", &name);
        let guard = read().acquire().await.unwrap();
        assert!(java.can_take("read", &name));
        assert!(!java.can_take("write", &name));

        // Re-entered, it has two timers.
        java.lock("read", &name);
        java.lock("read", &name);
        guard.release().await.unwrap();
        let info = rust.inspect(&name).await.unwrap();
        let left: u64 = site.server_of(&name).query(&["TTL", &name]);
        assert!(info.holders.len() == 1 && left <= 60, "{left} s: {info:?}");
        for _ in 0..2 {
            assert_taken(request(&rust, "write", &name)).await;
            java.unlock("read", &name);
        }
        assert_free(request(&rust, "write", &name)).await;
    }
}

async fn a_downgrade_on_either_side_admits_readers_and_no_writer(site: &Site) {
    let (rust, java, name) = (site.rust(LASTING).await, site.java(LASTING), name());
    let mut guard = request(&rust, "write", &name).acquire().await.unwrap();
    java.begin(&format!("lock read {name}"));
    await_waiters(&rust, &name, 1).await;
    guard.downgrade().await.unwrap();
    assert!(java.answer());
    java.unlock("read", &name);
    assert!(!java.can_take("write", &name));
    guard.release().await.unwrap();

    java.lock("write", &name);
    java.lock("read", &name);
    assert_taken(request(&rust, "read", &name)).await;
    java.unlock("write", &name);
    assert_granted(request(&rust, "read", &name)).await;
    assert_taken(request(&rust, "write", &name)).await;
    java.unlock("read", &name);
}
