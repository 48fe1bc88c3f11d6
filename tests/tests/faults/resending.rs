//! A request whose reply is lost is sent again, and takes effect once.

use lock_core::{LockRequest, Mode};
use lock_harness::eventually;
use lock_tests::{Body, assert_enters, assert_free, assert_granted, assert_taken, ms, secs};

use crate::scene::{NAME, Scene, is_claim, is_release};

#[tokio::test]
async fn a_resent_claim_holds_once() {
    let kinds: [fn(LockRequest) -> LockRequest; 4] = [
        |lock| lock,
        LockRequest::fair,
        |lock| lock.mode(Mode::Read),
        |lock| lock.permits(2),
    ];
    let scenes = kinds.map(async |kind| {
        let scene = Scene::start().await;
        let claims = scene.proxy.record(is_claim);
        let _swallowed = scene.proxy.hold_reply(is_claim);
        let guard = kind(scene.a.lock(NAME)).acquire().await.unwrap();
        assert!(claims.count() >= 2);
        let info = scene.c.inspect(NAME).await.unwrap();
        assert_eq!((info.holders.len(), info.waiters), (1, 0));
        guard.release().await.unwrap();
        assert_free(scene.b.lock(NAME)).await;
    });
    futures_util::future::join_all(scenes).await;
}

#[tokio::test]
async fn a_resent_claim_queues_once() {
    let scene = Scene::start().await;
    let holder = scene.b.lock(NAME).acquire().await.unwrap();
    let claims = scene.proxy.record(is_claim);
    let _swallowed = scene.proxy.hold_reply(is_claim);
    let waiter = scene.queue(&scene.a).await;
    eventually("the claim is resent and refreshed", async || {
        claims.count() >= 3
    })
    .await;
    assert_eq!(scene.c.inspect(NAME).await.unwrap().waiters, 1);
    holder.release().await.unwrap();
    assert_enters(waiter).await;
    assert_free(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn a_resent_release_does_not_free_the_next_holder() {
    let scene = Scene::start().await;
    let body = Body::enter(scene.a.lock(NAME)).await;
    let next = scene.queue(&scene.b).await;
    let _swallowed = scene.proxy.hold_reply(is_release);
    let second_copy = scene.proxy.hold_request(is_release);
    let finishing = tokio::spawn(body.finish());
    let next = next.await.unwrap().unwrap();
    second_copy.deliver();
    second_copy.answered().await;
    finishing.await.unwrap().unwrap();
    assert_taken(scene.c.lock(NAME)).await;
    next.release().await.unwrap();
}

#[tokio::test]
async fn a_late_release_does_not_free_the_same_clients_next_hold() {
    let scene = Scene::start().await;
    let first_copy = scene.proxy.hold_request(is_release);
    assert_granted(scene.a.lock(NAME)).await;
    let again = scene.a.lock(NAME).acquire().await.unwrap();
    first_copy.deliver();
    first_copy.answered().await;
    assert_taken(scene.b.lock(NAME)).await;
    again.release().await.unwrap();
}

#[tokio::test]
async fn a_resent_release_and_rejoin_takes_effect_once() {
    let scene = Scene::start().await;
    let _swallowed = scene.proxy.hold_reply(is_release);
    let second_copy = scene.proxy.hold_reply(is_release);
    second_copy.deliver();
    // Blocking the thread ends the turn before the second caller has been heard of anywhere but here.
    let first = scene.a.lock(NAME).run(async |_| std::thread::sleep(ms(20)));
    let (first, second) = tokio::join!(biased; first, scene.a.lock(NAME).acquire());
    first.unwrap();
    let second = second.unwrap();
    second_copy.answered().await;

    assert_taken(scene.b.lock(NAME)).await;
    let info = scene.c.inspect(NAME).await.unwrap();
    assert_eq!((info.holders.len(), info.waiters), (1, 0));
    second.release().await.unwrap();
    assert_free(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn a_resent_release_keeps_the_minimum_hold() {
    let scene = Scene::start().await;
    let _swallowed = scene.proxy.hold_reply(is_release);
    let second_copy = scene.proxy.hold_reply(is_release);
    second_copy.deliver();
    assert_granted(scene.a.lock(NAME).hold_at_least(secs(3_600))).await;
    second_copy.answered().await;
    assert_taken(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn a_flushed_script_cache_goes_unnoticed() {
    let scene = Scene::start().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    scene.server.run(&["SCRIPT", "FLUSH"]);
    guard.release().await.unwrap();
    scene.server.run(&["SCRIPT", "FLUSH"]);
    assert_free(scene.b.lock(NAME)).await;
}
