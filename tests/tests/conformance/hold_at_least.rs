//! A name stays taken for a minimum time from entry, however its call ends.

use std::time::Instant;

use lock_core::LockError;
use lock_tests::{
    BRIEF, Body, assert_enters, assert_fails, assert_free, assert_granted, assert_taken,
    assert_took, ms, secs,
};

use crate::case::Case;

matrix!(exclusive_kinds:
    the_call_returns_and_the_name_stays_taken,
    the_name_comes_free_when_the_minimum_is_over,
    a_body_that_outlasts_the_minimum_releases_at_once,
);
matrix!([exclusive]: a_failed_or_aborted_body_keeps_the_minimum, replicas_with_different_timers_run_a_job_once, the_minimum_outlasts_a_shorter_lease);

async fn the_call_returns_and_the_name_stays_taken(case: &Case) {
    assert_granted(case.lock(&case.a).hold_at_least(secs(3_600))).await;
    assert_taken(case.lock(&case.a)).await;
    assert_taken(case.lock(&case.b)).await;
    case.force().await;
    assert_free(case.lock(&case.a)).await;
}

async fn the_name_comes_free_when_the_minimum_is_over(case: &Case) {
    case.step_aside();
    for next in [&case.a, &case.b] {
        let started = Instant::now();
        let job = case
            .lock(&case.a)
            .hold_at_least(ms(400))
            .acquire()
            .await
            .unwrap();
        let waiter = tokio::spawn(case.lock(next).acquire());
        job.release().await.unwrap();
        assert_enters(waiter).await;
        assert_took(started, ms(400)..=ms(1_400));
    }
}

async fn a_body_that_outlasts_the_minimum_releases_at_once(case: &Case) {
    let body = Body::enter(case.lock(&case.a).hold_at_least(ms(100))).await;
    assert_fails!(
        case.lock(&case.b).wait(ms(200)).acquire().await,
        LockError::Busy { .. }
    );
    body.finish().await.unwrap();
    assert_free(case.lock(&case.b)).await;
}

async fn a_failed_or_aborted_body_keeps_the_minimum(case: &Case) {
    let job = case.lock(&case.a).hold_at_least(secs(3_600));
    job.clone()
        .run_fallible(async |_| -> anyhow::Result<()> { anyhow::bail!("failed") })
        .await
        .unwrap_err();
    assert_taken(case.lock(&case.b)).await;
    case.force().await;

    Body::enter(job).await.abort().await;
    assert_fails!(
        case.lock(&case.b).wait(ms(200)).acquire().await,
        LockError::Busy { .. }
    );
    case.force().await;
}

async fn replicas_with_different_timers_run_a_job_once(case: &Case) {
    let ticks =
        [(&case.a, 0), (&case.b, 0), (&case.c, 50), (&case.a, 100)].map(async |(replica, late)| {
            tokio::time::sleep(ms(late)).await;
            case.lock(replica)
                .wait(ms(0))
                .hold_at_least(secs(3_600))
                .run(async |_| ())
                .await
        });
    let results = futures_util::future::join_all(ticks).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert_eq!(
        results
            .iter()
            .filter(|result| result.as_ref().is_err_and(LockError::is_busy))
            .count(),
        3
    );
    case.force().await;
}

async fn the_minimum_outlasts_a_shorter_lease(case: &Case) {
    let case = case.with(|client| client.watchdog_timeout(BRIEF)).await;
    case.step_aside();
    assert_granted(case.lock(&case.a).hold_at_least(secs(3_600))).await;
    assert_fails!(
        case.lock(&case.b).wait(BRIEF + ms(500)).acquire().await,
        LockError::Busy { .. }
    );
    case.force().await;
}
