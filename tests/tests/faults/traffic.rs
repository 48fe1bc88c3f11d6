//! What each operation costs in requests.

use lock_core::LockError;
use lock_tests::{assert_fails, assert_free, assert_taken, ms, secs};
use tokio::task::JoinSet;

use crate::scene::{NAME, Scene, about_the_lock, is_claim, is_release};

#[tokio::test]
async fn a_zero_wait_is_exactly_one_request() {
    let scene = Scene::patient().await;
    let _holder = scene.b.lock(NAME).acquire().await.unwrap();
    let traffic = scene.proxy.record(about_the_lock);
    assert_taken(scene.a.lock(NAME)).await;
    scene.assert_a_falls_silent().await;
    assert_eq!(traffic.count(), 1);
}

#[tokio::test]
async fn each_retry_is_one_more_attempt() {
    let scene = Scene::patient().await;
    let _holder = scene.b.lock(NAME).acquire().await.unwrap();
    let claims = scene.proxy.record(is_claim);
    let result = scene
        .a
        .lock(NAME)
        .wait(ms(0))
        .retries(4)
        .backoff(ms(1)..ms(5))
        .acquire()
        .await;
    assert_fails!(result, LockError::Busy { .. });
    assert_eq!(claims.count(), 5);
}

#[tokio::test]
async fn reentry_needs_no_server() {
    let scene = Scene::patient().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    scene.proxy.silence();
    let traffic = scene
        .proxy
        .record(|request| is_claim(request) || is_release(request));
    guard.scope(assert_free(scene.a.lock(NAME))).await;
    assert_eq!(traffic.count(), 0);
    scene.proxy.restore();
}

#[tokio::test]
async fn several_free_names_take_one_request_each_way() {
    let scene = Scene::patient().await;
    let (claims, releases) = (scene.proxy.record(is_claim), scene.proxy.record(is_release));
    assert_free(
        scene
            .a
            .lock_all((0..20).map(|index| format!("{NAME}:{index}"))),
    )
    .await;
    assert_eq!((claims.count(), releases.count()), (1, 1));
}

#[tokio::test]
async fn a_thousand_waiters_ask_as_seldom_as_one() {
    let scene = Scene::patient().await;
    let _holder = scene.b.lock(NAME).acquire().await.unwrap();
    let traffic = scene.proxy.record(about_the_lock);
    let mut waiters = JoinSet::new();
    for _ in 0..1_000 {
        waiters.spawn(scene.a.lock(NAME).wait(secs(2)).acquire());
    }
    for result in waiters.join_all().await {
        assert_fails!(result, LockError::Busy { .. });
    }
    assert!(traffic.count() <= 8, "{} requests", traffic.count());
    assert!(scene.proxy.open_connections() <= 5);
}

#[tokio::test]
async fn renewals_of_many_locks_go_out_together() {
    let scene = Scene::patient().await;
    let mut guards = Vec::new();
    for index in 0..100 {
        guards.push(
            scene
                .a
                .lock(format!("{NAME}:{index}"))
                .acquire()
                .await
                .unwrap(),
        );
    }
    let traffic = scene.proxy.record(about_the_lock);
    let last_is_renewed = async || {
        traffic
            .requests()
            .iter()
            .any(|request| request.mentions("stock:99"))
    };
    lock_harness::eventually("a heartbeat has passed", last_is_renewed).await;
    assert!(traffic.count() <= 10, "{} requests", traffic.count());
}

#[tokio::test]
async fn a_forced_unlock_shares_no_call_and_so_no_token_with_a_claim() {
    let scene = Scene::patient().await;
    let calls = scene.proxy.record(about_the_lock);
    let (_guard, forced) = tokio::join!(scene.a.lock(NAME).acquire(), scene.a.force_unlock(NAME));
    forced.unwrap();
    let forces = |call: &&lock_harness::Request| {
        call.arguments.iter().any(|text| text.starts_with("force "))
    };
    let calls = calls.requests();
    assert!(!crate::scene::is_claim(calls.iter().find(forces).unwrap()));
}
