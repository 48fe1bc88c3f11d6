//! `inspect`, `list`, `force_unlock` and `shutdown`.

use futures_util::TryStreamExt;
use lock_core::{LockClient, LockError, LossReason};
use lock_harness::within;
use lock_tests::{Body, assert_fails, assert_free, assert_taken, secs};

use crate::case::Case;

matrix!(every_kind:
    inspect_shows_the_holder_and_the_waiters,
    force_unlock_says_whether_anything_was_held,
    force_unlock_lets_the_waiter_in,
    shutdown_fails_waiters_and_later_calls,
    shutdown_stops_a_body_before_its_lock_goes,
);

matrix!([exclusive, read, permits, keys]: list_shows_each_held_name_once);
matrix!([exclusive]: list_takes_its_prefix_as_text, list_fails_after_shutdown);

async fn listed(client: &LockClient, prefix: &str) -> Vec<String> {
    let names = client.list(prefix).map_ok(|info| info.name);
    let mut names: Vec<_> = names.try_collect().await.unwrap();
    names.sort();
    names
}

async fn list_shows_each_held_name_once(case: &Case) {
    let holder = case.lock(&case.a).acquire().await.unwrap();
    let mut names = case.kind.names.to_vec();
    names.sort();
    assert_eq!(listed(&case.c, "").await, names);
    holder.release().await.unwrap();
    assert!(listed(&case.c, "").await.is_empty());
}

async fn list_takes_its_prefix_as_text(case: &Case) {
    let names = ["a*1", "a?2", "a[b]3", "a\\4", "a\n5", "ab6", "a{c}7"];
    let holder = case.a.lock_all(names).acquire().await.unwrap();
    for name in names {
        assert_eq!(listed(&case.c, &name[..name.len() - 1]).await, [name]);
    }
    assert_eq!(listed(&case.c, "a").await.len(), names.len());
    holder.release().await.unwrap();
}

async fn list_fails_after_shutdown(case: &Case) {
    let case = case.with(|client| client).await;
    case.a.shutdown().await;
    assert_fails!(case.a.list("").try_next().await, LockError::Shutdown { .. });
}

async fn inspect_shows_the_holder_and_the_waiters(case: &Case) {
    let name = case.kind.names[0];
    let free = case.c.inspect(name).await.unwrap();
    assert!(!free.is_locked() && free.holders.is_empty());
    assert_eq!((free.mode, free.permits, free.waiters), (None, None, 0));

    let _holder = case.lock(&case.a).lease(secs(100)).acquire().await.unwrap();
    let waiter = case.queue(case.rival(&case.b)).await;
    assert_eq!(case.waiters().await, 1);
    let held = case.c.inspect(name).await.unwrap();
    let [holder] = &held.holders[..] else {
        panic!("{held:?}")
    };
    assert!(held.is_locked() && held.name == name);
    assert_eq!(holder.pid, Some(std::process::id()));
    assert!(holder.host.as_ref().is_some_and(|host| !host.is_empty()));
    assert!(
        (secs(80)..secs(103)).contains(&holder.remaining),
        "{holder:?}"
    );
    waiter.abort();
}

async fn force_unlock_says_whether_anything_was_held(case: &Case) {
    let name = case.kind.names[0];
    assert!(!case.c.force_unlock(name).await.unwrap());
    let _holder = case.lock(&case.a).acquire().await.unwrap();
    assert!(case.c.force_unlock(name).await.unwrap());
    assert!(!case.c.force_unlock(name).await.unwrap());
}

async fn force_unlock_lets_the_waiter_in(case: &Case) {
    let holder = case.lock(&case.a).acquire().await.unwrap();
    let waiter = case.queue(case.rival(&case.b)).await;
    case.force().await;
    let successor = waiter.await.unwrap().unwrap();
    within("the holder hears of it", holder.lost()).await;
    drop(holder);
    assert_taken(case.lock(&case.a)).await;
    successor.release().await.unwrap();
}

async fn shutdown_fails_waiters_and_later_calls(case: &Case) {
    let case = case.with(|client| client).await;
    let _holder = case.rival(&case.b).acquire().await.unwrap();
    let waiter = case.queue(case.lock(&case.a).wait_forever()).await;
    case.step_aside();
    within("the client has shut down", case.a.shutdown()).await;
    assert_fails!(waiter.await.unwrap(), LockError::Shutdown { .. });
    assert_fails!(
        case.lock(&case.a).acquire().await,
        LockError::Shutdown { .. }
    );
    within("a second shutdown returns", case.a.shutdown()).await;
}

async fn shutdown_stops_a_body_before_its_lock_goes(case: &Case) {
    let case = case.with(|client| client).await;
    let body = Body::enter(case.lock(&case.a)).await;
    let guard = case.a.lock("another").acquire().await.unwrap();
    case.step_aside();
    within("the client has shut down", case.a.shutdown()).await;
    assert!(!guard.is_held());
    assert_fails!(
        body.stopped().await,
        LockError::Lost {
            reason: LossReason::Shutdown,
            ..
        }
    );
    if !case.is_embedded() {
        assert_free(case.rival(&case.b)).await;
        assert_free(case.b.lock("another")).await;
    }
}
