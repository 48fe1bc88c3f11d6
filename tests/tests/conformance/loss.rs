//! A holder learns that its lock is gone, and its call does not return `Ok`.

use std::time::Instant;

use lock_core::{LockError, LossReason, OnLost};
use lock_harness::within;
use lock_tests::{BRIEF, Body, assert_fails, assert_taken, assert_took, ms};
use tokio::task::yield_now;

use crate::case::Case;

matrix!(every_kind:
    a_forced_guard_is_lost_for_good,
    a_forced_body_is_dropped,
    a_body_may_ask_to_finish,
    a_bodys_own_error_is_kept,
    a_fixed_lease_stops_a_hung_body,
    a_body_takes_no_step_past_its_deadline,
    a_body_that_ends_past_its_deadline_is_not_ok,
    an_overrun_holder_cannot_release_its_successor,
    a_hold_is_invalid_before_its_successor_enters,
    loss_stops_a_nested_call_too,
);

async fn a_forced_guard_is_lost_for_good(case: &Case) {
    let guard = case.lock(&case.a).acquire().await.unwrap();
    case.force().await;
    let first = within("the holder hears of it", guard.lost()).await;
    assert!(case.is_forced(first), "{first}");

    let successor = case.lock(&case.a).acquire().await.unwrap();
    assert!(!guard.is_held());
    assert_eq!(guard.lost().await, first);
    assert_fails!(guard.release().await, LockError::Lost { reason, .. } if reason == first);
    assert!(successor.is_held());
    assert_taken(case.rival(&case.b)).await;
}

async fn a_forced_body_is_dropped(case: &Case) {
    let body = Body::enter(case.lock(&case.a)).await;
    case.force().await;
    assert_fails!(
        body.stopped().await,
        LockError::Lost { reason, finished: false, .. } if case.is_forced(reason)
    );
}

async fn a_body_may_ask_to_finish(case: &Case) {
    let mut finished = false;
    let result = case
        .lock(&case.a)
        .on_lost(OnLost::Finish)
        .run(async |hold| {
            case.force().await;
            hold.lost().await;
            yield_now().await;
            finished = true;
        });
    assert_fails!(result.await, LockError::Lost { finished: true, .. });
    assert!(finished);
}

async fn a_bodys_own_error_is_kept(case: &Case) {
    let result = case.lock(&case.a).on_lost(OnLost::Finish).run_fallible(
        async |hold| -> anyhow::Result<()> {
            case.force().await;
            hold.lost().await;
            anyhow::bail!("sold out")
        },
    );
    assert_eq!(result.await.unwrap_err().to_string(), "sold out");
}

async fn a_fixed_lease_stops_a_hung_body(case: &Case) {
    let started = Instant::now();
    let body = Body::enter(case.lock(&case.a).lease(case.brief())).await;
    assert_fails!(
        body.stopped().await,
        LockError::Lost {
            reason: LossReason::LeaseEnded,
            finished: false,
            ..
        }
    );
    assert_took(started, BRIEF - ms(100)..=BRIEF);
}

async fn a_body_takes_no_step_past_its_deadline(case: &Case) {
    let result = case.lock(&case.a).lease(case.brief()).run(async |_| {
        std::thread::sleep(BRIEF + ms(10));
        yield_now().await;
        panic!("the body went on without its lock");
    });
    assert_fails!(
        result.await,
        LockError::Lost {
            finished: false,
            ..
        }
    );
}

async fn a_body_that_ends_past_its_deadline_is_not_ok(case: &Case) {
    let result = case
        .lock(&case.a)
        .lease(case.brief())
        .run(async |_| std::thread::sleep(BRIEF + ms(10)));
    assert_fails!(
        result.await,
        LockError::Lost {
            reason: LossReason::LeaseEnded,
            finished: true,
            ..
        }
    );
}

async fn an_overrun_holder_cannot_release_its_successor(case: &Case) {
    let overrun = case
        .lock(&case.a)
        .lease(case.brief())
        .acquire()
        .await
        .unwrap();
    let successor = case.rival(&case.b).acquire().await.unwrap();
    assert_fails!(
        overrun.release().await,
        LockError::Lost {
            reason: LossReason::LeaseEnded,
            ..
        }
    );
    assert_taken(case.lock(&case.c)).await;
    successor.release().await.unwrap();
}

async fn a_hold_is_invalid_before_its_successor_enters(case: &Case) {
    for successor in [&case.a, &case.b] {
        let expiring = case
            .lock(&case.a)
            .lease(case.brief())
            .acquire()
            .await
            .unwrap();
        assert!(
            !case
                .rival(successor)
                .run(async |_| expiring.is_held())
                .await
                .unwrap()
        );
    }
}

async fn loss_stops_a_nested_call_too(case: &Case) {
    let outer = case.lock(&case.a).acquire().await.unwrap();
    let inner = case.lock(&case.a).run(async |_| {
        case.force().await;
        std::future::pending::<()>().await;
    });
    assert_fails!(
        within("the nested body is stopped", outer.scope(inner)).await,
        LockError::Lost { .. }
    );
    let late = case
        .lock(&case.a)
        .run(async |_| panic!("re-entered a lost lock"));
    assert_fails!(outer.scope(late).await, LockError::Lost { .. });
}
