//! A client that is shut down or dropped leaves no hold and no connection.

use lock_core::{LockError, LossReason};
use lock_harness::{Request, eventually, within};
use lock_tests::{Body, assert_fails, assert_free, assert_granted, assert_taken, queue_up, secs};

use crate::scene::{NAME, Scene, is_claim};

#[tokio::test]
async fn shutdown_with_a_holder_a_waiter_and_a_claim_in_flight_leaves_nothing() {
    let scene = Scene::start().await;
    let holder = Body::enter(scene.a.lock("held")).await;
    let other = scene.b.lock("awaited").acquire().await.unwrap();
    let waiter = queue_up(&scene.c, "awaited", scene.a.lock("awaited")).await;
    let reply = scene.proxy.hold_reply(is_claim);
    let claiming = tokio::spawn(scene.a.lock(NAME).acquire());
    reply.answered().await;

    within("the client has shut down", scene.a.shutdown()).await;
    assert_fails!(waiter.await.unwrap(), LockError::Shutdown { .. });
    assert_fails!(claiming.await.unwrap(), LockError::Shutdown { .. });
    assert_fails!(
        holder.stopped().await,
        LockError::Lost {
            reason: LossReason::Shutdown,
            ..
        }
    );
    other.release().await.unwrap();
    assert_free(scene.b.lock_all(["held", "awaited", NAME])).await;
    eventually("every connection is closed", async || {
        scene.proxy.open_connections() == 0
    })
    .await;
}

#[tokio::test]
async fn shutdown_lets_a_body_finish() {
    let scene = Scene::with(|client| client.shutdown_grace(secs(20))).await;
    let body = Body::enter(scene.a.lock(NAME)).await;
    let ((), finished) = tokio::join!(biased; scene.a.shutdown(), async {
        assert_fails!(scene.a.lock("another").acquire().await, LockError::Shutdown { .. });
        assert_taken(scene.b.lock(NAME)).await;
        body.finish().await
    });
    finished.unwrap();
    assert_free(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn shutdown_signals_a_body_while_its_lock_is_still_taken() {
    let scene = Scene::start().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    tokio::join!(scene.a.shutdown(), async {
        assert_eq!(guard.lost().await, LossReason::Shutdown);
        assert_taken(scene.b.lock(NAME)).await;
    });
    assert_free(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn shutdown_ends_although_the_server_is_silent() {
    let scene = Scene::start().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    let _unheard = scene.proxy.hold_every_request(Request::is_script);
    drop(guard);
    within("the client has shut down", scene.a.shutdown()).await;
    eventually("every connection is closed", async || {
        scene.proxy.open_connections() == 0
    })
    .await;
}

#[tokio::test]
async fn a_dropped_client_lives_as_long_as_its_guard_and_no_longer() {
    let scene = Scene::start().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    drop(scene.a);
    assert_taken(scene.b.lock(NAME)).await;
    assert!(guard.is_held());
    drop(guard);
    assert_granted(scene.b.lock(NAME)).await;
    eventually("every connection is closed", async || {
        scene.proxy.open_connections() == 0
    })
    .await;
}
