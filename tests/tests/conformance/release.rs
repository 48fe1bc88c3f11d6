//! Every way out of a locked call releases the lock.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use lock_core::{LockError, LockRequest};
use lock_tests::{Body, assert_free, assert_granted, drop_after_polls, ms};
use tokio::task::yield_now;

use crate::case::Case;

matrix!(every_kind:
    the_lock_is_free_when_a_call_returns,
    a_panic_releases,
    an_abort_releases,
    a_call_dropped_at_any_await_releases,
    a_release_dropped_at_any_await_releases,
    a_client_does_not_meet_its_own_dropped_guard,
    a_guard_dropped_outside_a_runtime_releases,
    the_body_is_dropped_before_the_lock_is_released,
);

async fn the_lock_is_free_when_a_call_returns(case: &Case) {
    assert_eq!(case.lock(&case.a).run(async |_| 7).await.unwrap(), 7);
    assert_free(case.rival(&case.b)).await;

    let failed = case
        .lock(&case.a)
        .run_fallible(async |_| anyhow::Ok("many".parse::<u32>()?))
        .await;
    assert!(failed.unwrap_err().is::<std::num::ParseIntError>());
    assert_free(case.rival(&case.b)).await;
}

async fn a_panic_releases(case: &Case) {
    let call = case
        .lock(&case.a)
        .run(async |_| std::panic::resume_unwind(Box::new("boom")));
    let panic = AssertUnwindSafe(call).catch_unwind().await.err().unwrap();
    assert_eq!(panic.downcast_ref(), Some(&"boom"));
    assert_granted(case.rival(&case.b)).await;
}

async fn an_abort_releases(case: &Case) {
    Body::enter(case.lock(&case.a)).await.abort().await;
    assert_granted(case.rival(&case.b)).await;
}

async fn a_call_dropped_at_any_await_releases(case: &Case) {
    for polls in 0.. {
        let outcome =
            drop_after_polls(polls, case.lock(&case.a).run(async |_| yield_now().await)).await;
        assert_granted(case.rival(&case.b)).await;
        if let Some(result) = outcome {
            return result.unwrap();
        }
    }
}

async fn a_release_dropped_at_any_await_releases(case: &Case) {
    for polls in 0.. {
        let guard = case.lock(&case.a).acquire().await.unwrap();
        let outcome = drop_after_polls(polls, guard.release()).await;
        assert_granted(case.rival(&case.b)).await;
        if let Some(result) = outcome {
            return result.unwrap();
        }
    }
}

async fn a_client_does_not_meet_its_own_dropped_guard(case: &Case) {
    for _ in 0..25 {
        drop(
            case.lock(&case.a)
                .try_acquire()
                .await
                .unwrap()
                .expect("the dropped rival still holds"),
        );
        drop(
            case.rival(&case.a)
                .try_acquire()
                .await
                .unwrap()
                .expect("the dropped guard still holds"),
        );
    }
}

async fn a_guard_dropped_outside_a_runtime_releases(case: &Case) {
    let guard = case.lock(&case.a).acquire().await.unwrap();
    std::thread::spawn(|| drop(guard)).join().unwrap();
    assert_granted(case.rival(&case.b)).await;
}

/// Panics on drop if its request can be granted, even after a release in the background has had time to land.
struct ExpectsTaken(LockRequest);

impl Drop for ExpectsTaken {
    fn drop(&mut self) {
        let request = self.0.clone().wait(ms(50));
        let attempt = std::thread::spawn(|| request.acquire_blocking())
            .join()
            .unwrap();
        assert!(
            matches!(attempt, Err(LockError::Busy { .. })),
            "released before the body was dropped"
        );
    }
}

async fn the_body_is_dropped_before_the_lock_is_released(case: &Case) {
    case.step_aside();
    let witness = ExpectsTaken(case.rival(&case.b));
    let returning = case.lock(&case.a).run(async move |_| {
        let _captured = &witness;
    });
    returning.await.unwrap();

    let (enter, entered) = tokio::sync::oneshot::channel();
    let cancelled = case.lock(&case.a).run(async |_| {
        let _witness = ExpectsTaken(case.rival(&case.b));
        enter.send(()).unwrap();
        std::future::pending::<()>().await;
    });
    tokio::select! {
        result = cancelled => panic!("the body ended: {result:?}"),
        _ = entered => {}
    }
}
