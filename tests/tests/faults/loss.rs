//! A holder keeps its lock through a hiccup, and learns in time when it cannot.

use std::cell::Cell;
use std::time::Instant;

use lock_core::{LockError, LossReason};
use lock_harness::{Proxy, within};
use lock_tests::{Body, assert_fails, assert_free, assert_granted, assert_took, ms, secs};

use crate::scene::{KEY, NAME, Scene};

#[tokio::test]
async fn a_silenced_holder_stops_before_its_successor_enters() {
    let scene = Scene::with(|client| client.watchdog_timeout(secs(3))).await;
    let successor_entered = Cell::new(false);
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    let working = guard.scope(scene.a.lock(NAME).run(async |_| {
        loop {
            assert!(!successor_entered.get(), "two bodies run at once");
            tokio::time::sleep(ms(1)).await;
        }
    }));
    scene.proxy.silence();
    let silenced = Instant::now();
    let (stopped, entered) = tokio::join!(
        working,
        scene.b.lock(NAME).run(async |_| {
            assert!(!guard.is_held());
            successor_entered.set(true);
        })
    );
    assert_fails!(
        stopped,
        LockError::Lost {
            reason: LossReason::NotRenewed,
            finished: false,
            ..
        }
    );
    entered.unwrap();
    assert_took(silenced, ms(500)..=secs(3));

    scene.proxy.restore();
    scene.assert_a_falls_silent().await;
    assert!(!guard.is_held());
    assert_free(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn a_lease_counts_from_when_its_request_was_sent() {
    let scene = Scene::with(|client| client.watchdog_timeout(secs(3))).await;
    scene.proxy.delay_replies(ms(500));
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    scene.proxy.silence();
    assert!(
        !scene
            .b
            .lock(NAME)
            .run(async |_| guard.is_held())
            .await
            .unwrap()
    );
}

async fn assert_the_lock_survives(fault: fn(&Proxy)) {
    let timeout = secs(6);
    let scene = Scene::with(|client| client.watchdog_timeout(timeout)).await;
    let body = Body::enter(scene.a.lock(NAME)).await;
    fault(&scene.proxy);
    assert_fails!(
        scene.b.lock(NAME).wait(timeout + ms(500)).acquire().await,
        LockError::Busy { .. }
    );
    body.finish().await.unwrap();
    assert_granted(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn a_holder_survives_a_cut_connection() {
    assert_the_lock_survives(Proxy::cut).await;
}

#[tokio::test]
async fn a_holder_survives_connections_that_die_without_closing() {
    assert_the_lock_survives(Proxy::silence_open_connections).await;
}

#[tokio::test]
async fn a_holder_notices_an_outside_delete_and_does_not_recreate_the_key() {
    let scene = Scene::start().await;
    let body = Body::enter(scene.a.lock(NAME)).await;
    scene.server.run(&["DEL", KEY]);
    let deleted = Instant::now();
    assert_fails!(
        body.stopped().await,
        LockError::Lost {
            reason: LossReason::Vanished,
            ..
        }
    );
    assert_took(deleted, secs(0)..=secs(1));
    scene.assert_nothing_is_left().await;
}

#[tokio::test]
async fn a_release_that_finds_the_key_gone_reports_the_loss() {
    let scene = Scene::patient().await;
    let result = scene
        .a
        .lock(NAME)
        .run(async |_| scene.server.run(&["DEL", KEY]))
        .await;
    assert_fails!(
        result,
        LockError::Lost {
            reason: LossReason::Vanished,
            finished: true,
            ..
        }
    );
}

#[tokio::test]
async fn a_key_overwritten_with_data_is_lost_and_left_alone() {
    let scene = Scene::start().await;
    let body = Body::enter(scene.a.lock(NAME)).await;
    scene.server.run(&["SET", KEY, "precious"]);
    assert_fails!(
        body.stopped().await,
        LockError::Lost {
            reason: LossReason::Vanished,
            ..
        }
    );
    scene.assert_a_falls_silent().await;
    assert_eq!(scene.server.query::<String>(&["GET", KEY]), "precious");
    assert_eq!(scene.server.query::<i64>(&["PTTL", KEY]), -1);
}

#[tokio::test]
async fn a_restart_without_data_loses_the_hold_and_tokens_still_rise() {
    let mut scene = Scene::start().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    let waiter = scene.queue(&scene.b).await;
    scene.server.restart();
    assert_eq!(
        within("A hears of it", guard.lost()).await,
        LossReason::Vanished
    );
    assert!(waiter.await.unwrap().unwrap().token() > guard.token());
}

#[tokio::test]
async fn work_finished_during_an_outage_is_ok_and_released_afterwards() {
    let outages: [fn(&Proxy); 2] = [Proxy::cut, Proxy::silence_open_connections];
    for outage in outages {
        let scene = Scene::start().await;
        let body = Body::enter(scene.a.lock(NAME)).await;
        scene.proxy.refuse();
        outage(&scene.proxy);
        let finished = Instant::now();
        body.finish().await.unwrap();
        assert_took(finished, secs(0)..=secs(1));
        assert_eq!(scene.server.keys(KEY), [KEY]);
        scene.proxy.restore();
        assert_granted(scene.b.lock(NAME)).await;
    }
}
