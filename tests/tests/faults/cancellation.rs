//! A caller that goes away at the worst moment leaves no hold behind.

use lock_core::LossReason;
use lock_harness::{eventually, within};
use lock_tests::{Body, assert_enters, assert_free, assert_granted, drop_after_polls, ms, secs};
use tokio::time::timeout;

use crate::scene::{KEY, NAME, Scene, is_claim, is_release};

#[tokio::test]
async fn an_acquire_dropped_at_each_await_of_a_slow_link_leaves_nothing() {
    let scene = Scene::start().await;
    scene.proxy.delay_replies(ms(200));
    for polls in 0.. {
        let outcome = drop_after_polls(polls, scene.a.lock(NAME).acquire())
            .await
            .map(Result::unwrap)
            .map(drop);
        assert_granted(scene.b.lock(NAME)).await;
        if outcome.is_some() {
            break;
        }
    }
    scene.assert_a_falls_silent().await;
    scene.assert_nothing_is_left().await;
}

#[tokio::test]
async fn an_acquire_dropped_between_its_grant_and_the_reply_leaves_nothing() {
    for reply_arrives in [true, false] {
        let scene = Scene::start().await;
        let reply = scene.proxy.hold_reply(is_claim);
        let acquiring = tokio::spawn(scene.a.lock(NAME).acquire());
        reply.answered().await;
        assert_eq!(scene.server.keys(KEY), [KEY]);
        acquiring.abort();
        assert!(acquiring.await.is_err());
        if reply_arrives {
            reply.deliver();
        }
        assert_granted(scene.b.lock(NAME)).await;
        scene.assert_a_falls_silent().await;
    }
}

#[tokio::test]
async fn a_waiter_dropped_as_its_grant_is_pushed_passes_it_on() {
    let scene = Scene::start().await;
    let holder = scene.b.lock(NAME).acquire().await.unwrap();
    let first = scene.queue(&scene.a).await;
    let second = scene.queue(&scene.c).await;
    let withdrawal = scene.proxy.record(is_release);
    scene.proxy.hold_messages();
    holder.release().await.unwrap();
    eventually("the grant is on its way", async || {
        scene.proxy.messages() > 0
    })
    .await;
    first.abort();
    drop(first.await);
    scene.proxy.deliver_messages();
    assert_enters(second).await;
    assert!(withdrawal.count() > 0, "the grant was left to expire");
    scene.assert_a_falls_silent().await;
}

#[tokio::test]
async fn a_release_dropped_in_flight_and_never_delivered_is_sent_again() {
    let scene = Scene::start().await;
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    let release = scene.proxy.hold_request(is_release);
    let releasing = tokio::spawn(guard.release());
    release.caught().await;
    releasing.abort();
    assert_granted(scene.b.lock(NAME)).await;
}

#[tokio::test]
async fn a_connection_cut_during_the_release_does_not_fail_finished_work() {
    for release_has_run in [false, true] {
        let scene = Scene::start().await;
        let body = Body::enter(scene.a.lock(NAME)).await;
        let release = if release_has_run {
            scene.proxy.hold_reply(is_release)
        } else {
            scene.proxy.hold_request(is_release)
        };
        let finishing = tokio::spawn(body.finish());
        release.caught().await;
        if release_has_run {
            release.answered().await;
        }
        scene.proxy.cut();
        finishing.await.unwrap().unwrap();
        assert_granted(scene.b.lock(NAME)).await;
    }
}

#[tokio::test]
async fn a_claim_overtaken_by_its_cancellation_makes_no_ghost() {
    let scene = Scene::start().await;
    let claim = scene.proxy.hold_request(is_claim);
    let cancellation = scene.proxy.hold_reply(is_release);
    cancellation.deliver();
    let acquiring = tokio::spawn(scene.a.lock(NAME).acquire());
    claim.caught().await;
    acquiring.abort();
    cancellation.answered().await;

    // A is gone for good, so only the server can stop the claim.
    scene.proxy.refuse();
    scene.proxy.cut();
    claim.deliver();
    claim.answered().await;
    assert_free(scene.b.lock(NAME)).await;
    scene.assert_nothing_is_left().await;
}

#[tokio::test]
async fn a_claim_that_lands_after_a_forced_unlock_revives_nothing() {
    let scene = Scene::start().await;
    let first_copy = scene.proxy.hold_request(is_claim);
    let guard = scene.a.lock(NAME).acquire().await.unwrap();
    assert!(scene.c.force_unlock(NAME).await.unwrap());
    assert_free(scene.b.lock(NAME)).await;
    // The reply to a renewal can overtake the notice.
    let reason = within("A hears of it", guard.lost()).await;
    assert!(matches!(reason, LossReason::Forced | LossReason::Vanished));

    scene.proxy.refuse();
    scene.proxy.cut();
    first_copy.deliver();
    first_copy.answered().await;
    assert_free(scene.b.lock(NAME)).await;
    assert!(!guard.is_held());
}

#[tokio::test]
async fn a_refresh_that_lands_after_the_grant_does_not_shorten_the_lease() {
    let scene = Scene::start().await;
    let is_renewed = || scene.server.query::<i64>(&["PTTL", KEY]) > 500_000;
    let holder = scene.b.lock(NAME).acquire().await.unwrap();
    let waiter = scene.queue(&scene.a).await;
    let refresh = scene.proxy.hold_request(is_claim);
    refresh.caught().await;
    holder.release().await.unwrap();
    let guard = waiter.await.unwrap().unwrap();
    eventually("the grant is renewed", async || is_renewed()).await;

    let _renewals = scene
        .proxy
        .hold_every_request(lock_harness::Request::is_script);
    refresh.deliver();
    refresh.answered().await;
    assert!(is_renewed() && guard.is_held());
    let info = scene.c.inspect(NAME).await.unwrap();
    assert!(
        info.waiters == 0 && info.holders[0].remaining > secs(500),
        "{info:?}"
    );
}

#[tokio::test]
async fn a_notice_that_arrives_after_its_grant_expired_admits_nobody() {
    let scene = Scene::start().await;
    let holder = scene.c.lock(NAME).acquire().await.unwrap();
    let mut late = scene.queue(&scene.a).await;
    scene.proxy.hold_messages();
    let refreshes = scene.proxy.hold_every_request(is_claim);
    holder.release().await.unwrap();
    let successor = scene.b.lock(NAME).acquire().await.unwrap();
    assert_eq!(
        scene.proxy.messages(),
        1,
        "A should have been granted the lock first"
    );

    scene.proxy.deliver_messages();
    assert!(
        timeout(ms(300), &mut late).await.is_err(),
        "A entered on a stale notice"
    );
    refreshes.deliver();
    assert!(
        timeout(ms(300), &mut late).await.is_err(),
        "A entered on a stale refresh"
    );
    let token = successor.token();
    successor.release().await.unwrap();
    assert!(late.await.unwrap().unwrap().token() > token);
}
