//! Re-entry follows the call tree, not threads or tasks.

use std::cell::Cell;

use lock_core::{LockError, LockRequest};
use lock_tests::{assert_fails, assert_free, assert_taken, ms};
use tokio::time::sleep;

use crate::case::Case;

matrix!(every_kind:
    a_nested_call_reenters_with_the_same_token,
    a_nested_lease_cannot_shorten_the_outer_hold,
    a_spawned_task_is_a_stranger,
    a_retained_guard_keeps_the_lock_past_the_call,
);
matrix!(exclusive_kinds:
    a_guard_is_reentered_only_in_its_scope,
    joined_futures_exclude_each_other,
    joined_reentries_exclude_each_other,
    a_cancelled_reentry_lets_its_sibling_in,
);
matrix!([exclusive]: reentry_reaches_through_other_locks, a_retained_guard_lets_a_spawned_task_reenter);

async fn a_nested_call_reenters_with_the_same_token(case: &Case) {
    let again = || case.lock(&case.a).wait(ms(0));
    let call = case.lock(&case.a).run(async |outer| {
        let nested = again().run(async |middle| {
            let inner = again()
                .run(async |inner| (inner.depth(), inner.token()))
                .await
                .unwrap();
            [(middle.depth(), middle.token()), inner]
        });
        assert_eq!(
            nested.await.unwrap(),
            [(2, outer.token()), (3, outer.token())]
        );
        assert_eq!(outer.depth(), 1);
        tokio::spawn(assert_taken(case.rival(&case.b)))
            .await
            .unwrap();
    });
    call.await.unwrap();
    assert_free(case.rival(&case.b)).await;
}

async fn a_nested_lease_cannot_shorten_the_outer_hold(case: &Case) {
    let outer = case.lock(&case.a).acquire().await.unwrap();
    case.step_aside();
    // Whether the nested call's own lease stops it is its own affair.
    let _ = outer
        .scope(
            case.lock(&case.a)
                .lease(ms(100))
                .run(async |_| sleep(ms(150)).await),
        )
        .await;
    assert_fails!(
        case.rival(&case.b).wait(ms(150)).acquire().await,
        LockError::Busy { .. }
    );
    outer.release().await.unwrap();
}

async fn a_spawned_task_is_a_stranger(case: &Case) {
    let call = case.lock(&case.a).run(async |_| {
        tokio::spawn(assert_taken(case.rival(&case.a)))
            .await
            .unwrap()
    });
    call.await.unwrap();
}

async fn a_retained_guard_keeps_the_lock_past_the_call(case: &Case) {
    let retained = case
        .lock(&case.a)
        .run(async |hold| hold.retain())
        .await
        .unwrap();
    assert!(retained.is_held());
    assert_taken(case.rival(&case.b)).await;
    tokio::spawn(retained.release()).await.unwrap().unwrap();
    assert_free(case.rival(&case.b)).await;
}

async fn a_guard_is_reentered_only_in_its_scope(case: &Case) {
    let guard = case.lock(&case.a).acquire().await.unwrap();
    guard.scope(assert_free(case.lock(&case.a))).await;
    assert_taken(case.lock(&case.a)).await;
    assert_taken(case.rival(&case.b)).await;
}

/// Joins three calls in one task, asserts that they never overlap, and returns their depths.
async fn join_three(request: LockRequest) -> [u32; 3] {
    let occupied = Cell::new(false);
    let call = || {
        request.clone().run(async |hold| {
            assert!(!occupied.replace(true), "two joined futures are inside");
            sleep(ms(5)).await;
            // Going deeper must not wait for the siblings, which wait for this call.
            request.clone().run(async |_| ()).await.unwrap();
            occupied.set(false);
            hold.depth()
        })
    };
    tokio::try_join!(call(), call(), call()).unwrap().into()
}

async fn joined_futures_exclude_each_other(case: &Case) {
    assert_eq!(join_three(case.lock(&case.a)).await, [1; 3]);
}

async fn joined_reentries_exclude_each_other(case: &Case) {
    let depths = case
        .lock(&case.a)
        .run(async |_| join_three(case.lock(&case.a)).await)
        .await;
    assert_eq!(depths.unwrap(), [2; 3]);
}

async fn a_cancelled_reentry_lets_its_sibling_in(case: &Case) {
    let call = case.lock(&case.a).run(async |_| {
        let hung = case
            .lock(&case.a)
            .run(async |_| std::future::pending::<()>().await);
        let sibling = case.lock(&case.a).run(async |hold| hold.depth());
        tokio::join!(tokio::time::timeout(ms(20), hung), sibling).1
    });
    assert_eq!(call.await.unwrap().unwrap(), 2);
}

async fn reentry_reaches_through_other_locks(case: &Case) {
    let innermost = case
        .lock(&case.a)
        .wait(ms(0))
        .run(async |hold| hold.depth());
    let between = case
        .a
        .lock("another")
        .run(async |hold| (hold.depth(), innermost.await.unwrap()));
    assert_eq!(
        case.lock(&case.a)
            .run(async |_| between.await.unwrap())
            .await
            .unwrap(),
        (1, 2)
    );
}

async fn a_retained_guard_lets_a_spawned_task_reenter(case: &Case) {
    let (token, retained) = case
        .lock(&case.a)
        .run(async |hold| (hold.token(), hold.retain()))
        .await
        .unwrap();
    let nested = case
        .lock(&case.a)
        .wait(ms(0))
        .run(async |hold| hold.token());
    let task = tokio::spawn(async move { retained.scope(nested).await });
    assert_eq!(task.await.unwrap().unwrap(), token);
}
