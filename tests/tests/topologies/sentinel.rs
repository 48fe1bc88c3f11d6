//! Locks follow the primary that the sentinels name.

use std::time::Instant;

use lock_core::{LockError, LossReason};
use lock_harness::{PATIENCE, Proxy, RedisServer, Sentinel, eventually, within};
use lock_tests::{
    as_app, assert_fails, assert_granted, assert_took, documented_user, ms, patient_client, secs,
};

use crate::support::{
    Contest, KEY, NAME, assert_locks_work, assert_misconfigured, connect, prompt_client, shows,
};

async fn assert_all_three_listen_on(primary: &RedisServer) {
    eventually("the subscriptions have moved", async || {
        let channels: Vec<String> = primary.query(&["PUBSUB", "CHANNELS", "lock:*"]);
        channels.len() == 3
    })
    .await;
}

#[tokio::test]
async fn a_held_and_awaited_lock_survives_a_killed_primary() {
    let mut deployment = Sentinel::start();
    let contest = Contest::start(prompt_client(deployment.url())).await;
    let killed = deployment.kill_primary();
    let primary = &deployment.nodes()[deployment.wait_for_failover(killed)];
    assert_all_three_listen_on(primary).await;
    contest.finish_on(primary).await;
}

#[tokio::test]
async fn a_held_and_awaited_lock_survives_a_frozen_primary() {
    let deployment = Sentinel::start();
    let contest = Contest::start(prompt_client(deployment.url())).await;
    let frozen = deployment.primary_index();
    deployment.nodes()[frozen].freeze();
    let primary = &deployment.nodes()[deployment.wait_for_failover(frozen)];
    deployment.nodes()[frozen].thaw();
    contest.finish_on(primary).await;
}

#[tokio::test]
async fn renewal_release_and_wake_up_leave_an_old_primary_that_keeps_running() {
    let deployment = Sentinel::start();
    let contest = Contest::start(prompt_client(deployment.url())).await;
    let primary = &deployment.nodes()[deployment.failover()];
    assert_all_three_listen_on(primary).await;
    primary.run(&["SCRIPT", "FLUSH"]);
    contest.finish_on(primary).await;
}

#[tokio::test]
async fn a_holder_cut_off_with_the_old_primary_is_lost_before_its_successor_enters() {
    let nodes = RedisServer::builder().config(documented_user());
    let deployment = Sentinel::start_with(nodes, RedisServer::builder());
    let proxies = Vec::from_iter(deployment.sentinels().iter().map(Proxy::start));
    let hosts = Vec::from_iter(proxies.iter().map(|proxy| proxy.address().to_string()));
    let url = format!("redis+sentinel://{}/{}", hosts.join(","), Sentinel::SERVICE);
    let timeout = secs(6);
    let a = connect(prompt_client(as_app(&url)).watchdog_timeout(timeout)).await;
    let b = connect(prompt_client(deployment.url())).await;
    let guard = a.lock(NAME).acquire().await.unwrap();

    // Replicas, sentinels and B are the default user, so only A still reaches the old primary.
    let mut old_primary = deployment.primary().connect().unwrap();
    for proxy in &proxies {
        proxy.refuse();
        proxy.cut();
    }
    redis::pipe()
        .cmd("ACL")
        .arg(&["SETUSER", "default", "resetpass", ">changed"])
        .cmd("CLIENT")
        .arg(&["KILL", "USER", "default"])
        .exec(&mut old_primary)
        .unwrap();
    let cut = Instant::now();

    let successor = eventually("B enters", async || {
        let entry = b.lock(NAME).run(async |hold| {
            assert!(!guard.is_held(), "two holders at once");
            assert!(hold.token() > guard.token());
        });
        entry.await.is_ok()
    });
    tokio::join!(successor, async {
        let reason = within("A is lost", guard.lost()).await;
        assert_eq!(reason, LossReason::NotRenewed);
        assert_took(cut, secs(0)..=timeout);
        let attempt = a.lock("another").wait(ms(200)).acquire().await;
        assert_fails!(attempt, LockError::Unavailable { .. });
    });

    proxies.iter().for_each(Proxy::restore);
    assert_granted(a.lock(NAME)).await;
}

#[tokio::test]
async fn a_client_that_connects_during_a_failover_gets_no_lock_from_the_old_primary() {
    let deployment = Sentinel::start();
    let old = deployment.primary_index();
    deployment.nodes()[old].freeze();
    // It hears of the old primary from the sentinels, and counts its replicas once they have left.
    let a = patient_client().url(deployment.url());
    let a = a.response_timeout(PATIENCE * 4).connect();
    let (a, guard) = tokio::join!(biased; a, async {
        let primary = &deployment.nodes()[deployment.wait_for_failover(old)];
        eventually("the other replica follows", async || primary.replicates_with(1)).await;
        let b = connect(prompt_client(deployment.url())).await;
        let guard = b.lock(NAME).acquire().await.unwrap();
        deployment.nodes()[old].thaw();
        guard
    });
    let attempt = a.unwrap().lock(NAME).try_acquire().await;
    assert!(!matches!(attempt, Ok(Some(_))), "a second holder entered");
    assert!(guard.is_held());
}

#[tokio::test]
async fn a_new_client_does_without_a_replica_only_once_most_sentinels_confirm_the_primary() {
    let mut deployment = Sentinel::start();
    (1..3).for_each(|index| deployment.sentinel_mut(index).kill());
    assert_locks_work(patient_client().url(deployment.url())).await;

    // For all that the client can tell, the other sentinels have promoted this replica.
    deployment.node_mut(2).kill();
    eventually("the primary has one replica", async || {
        deployment.nodes()[0].info("connected_slaves").unwrap() == "1"
    })
    .await;
    let client = connect(prompt_client(deployment.url())).await;
    let attempt = client.lock(NAME).wait(ms(200)).acquire().await;
    assert_fails!(attempt, LockError::Unavailable { .. });

    deployment.sentinel_mut(1).restart();
    assert_granted(client.lock(NAME)).await;
}

#[tokio::test]
async fn sentinels_that_do_not_hear_from_the_primary_do_not_confirm_it() {
    let mut deployment = Sentinel::start();
    let client = connect(prompt_client(deployment.url())).await;
    for sentinel in deployment.sentinels() {
        let service = Sentinel::SERVICE;
        sentinel.run(&[
            "SENTINEL",
            "SET",
            service,
            "down-after-milliseconds",
            "600000",
        ]);
    }
    deployment.nodes()[0].run(&["ACL", "SETUSER", "default", "-ping"]);
    eventually("the sentinels have missed some pings", async || {
        deployment.sentinels().iter().all(|sentinel| {
            let state = Sentinel::state_on(sentinel);
            state["last-ok-ping-reply"].parse::<u32>().unwrap() > 3_000
        })
    })
    .await;
    (1..3).for_each(|index| deployment.node_mut(index).kill());
    let attempt = client.lock(NAME).wait(secs(3)).acquire().await;
    assert_fails!(attempt, LockError::Unavailable { .. });

    deployment.nodes()[0].run(&["ACL", "SETUSER", "default", "+ping"]);
    assert_granted(client.lock(NAME)).await;
}

#[tokio::test]
async fn a_client_that_has_lost_sight_of_the_primary_needs_it_confirmed_again() {
    let mut deployment = Sentinel::start();
    (1..3).for_each(|index| deployment.node_mut(index).kill());
    let client = connect(prompt_client(deployment.url())).await;
    assert_granted(client.lock(NAME)).await;

    // In this time a replica could have come back, and been promoted.
    (1..3).for_each(|index| deployment.sentinel_mut(index).kill());
    deployment.nodes()[0].freeze();
    let attempt = client.lock(NAME).wait(secs(6)).acquire().await;
    assert_fails!(attempt, LockError::Unavailable { .. });
    deployment.nodes()[0].thaw();
    let attempt = client.lock("another").wait(secs(2)).acquire().await;
    assert_fails!(attempt, LockError::Unavailable { .. });

    deployment.sentinel_mut(1).restart();
    assert_granted(client.lock("another")).await;
}

#[tokio::test]
async fn locks_go_on_without_a_replica_and_a_sentinel_and_then_without_any_sentinel() {
    let mut deployment = Sentinel::start();
    deployment.sentinel_mut(0).kill();
    let client = connect(prompt_client(deployment.url())).await;
    deployment.node_mut(2).kill();
    assert_granted(client.lock(NAME)).await;

    (1..3).for_each(|index| deployment.sentinel_mut(index).kill());
    let _guard = client.lock(NAME).acquire().await.unwrap();
    assert_eq!(deployment.nodes()[1].keys(KEY), [KEY]);
    let newcomer = prompt_client(deployment.url()).connect().await;
    assert_fails!(newcomer, error @ LockError::Unavailable { .. } if shows(&error, "no sentinel"));
}

#[tokio::test]
async fn sentinels_have_credentials_of_their_own() {
    let deployment = Sentinel::start_with(
        RedisServer::builder().password("d@ta/,"),
        RedisServer::builder()
            .password("w@tch")
            .config("user asker on >4sk -@all +sentinel|master +sentinel|get-master-addr-by-name"),
    );
    let client = || patient_client().url(deployment.url());
    assert_locks_work(client().sentinel_password("w@tch")).await;
    assert_locks_work(client().sentinel_username("asker").sentinel_password("4sk")).await;

    for refused in [client(), client().sentinel_password("wr0ng")] {
        assert_fails!(refused.connect().await, error @ LockError::Denied { .. }
            if shows(&error, "sentinel_password") && !shows(&error, "wr0ng"));
    }
    let wrong_for_data = deployment.url().replace("d%40ta", "wr0ng");
    let refused = client().url(wrong_for_data).sentinel_password("w@tch");
    assert_fails!(refused.connect().await, error @ LockError::Denied { .. }
        if !shows(&error, "sentinel") && !shows(&error, "wr0ng"));
}

#[tokio::test]
async fn a_mistaken_sentinel_url_is_explained() {
    let server = RedisServer::start();
    let monitor = format!("sentinel monitor locks 127.0.0.1 {} 1", server.port());
    let sentinel = RedisServer::builder().sentinel().config(monitor).start();
    let (data, watcher) = (server.address(), sentinel.address());
    for (url, cause) in [
        (format!("redis://{watcher}"), "this is a sentinel"),
        (format!("redis+sentinel://{data}/locks"), "not a sentinel"),
        (format!("redis+sentinel://{watcher}/other"), "service name"),
    ] {
        assert_misconfigured(patient_client().url(url), cause).await;
    }
    assert_locks_work(patient_client().url(format!("redis+sentinel://{watcher}/locks/2"))).await;
    assert!(server.info("db2").is_some() && server.info("db0").is_none());
}
