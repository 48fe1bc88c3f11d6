//! Waiting is bounded, starves nobody and leaves nothing behind.

use std::time::Instant;

use futures_util::poll;
use lock_core::LockError;
use lock_harness::eventually;
use lock_tests::{
    assert_enters, assert_fails, assert_free, assert_granted, assert_taken, assert_took, ms, secs,
};
use tokio::sync::watch;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use crate::case::Case;

matrix!(every_kind:
    a_wait_ends_as_busy_when_its_time_is_up,
    a_release_lets_the_waiter_in,
    a_waiter_that_gave_up_is_not_in_the_way,
    a_waiter_dropped_after_its_grant_passes_it_on,
    a_waiter_gets_its_full_lease_however_long_it_waited,
    a_busy_client_does_not_starve_another,
    retries_outlast_a_holder,
    retries_run_out,
    waiters_past_the_limit_are_shed,
);
matrix!([exclusive]:
    the_client_supplies_the_default_wait_and_limit,
    each_local_waiter_keeps_its_own_deadline,
    the_body_is_never_retried,
    a_handed_over_lock_has_the_lease_that_its_taker_asked_for,
    a_crowd_of_waiters_all_get_in,
);

async fn a_wait_ends_as_busy_when_its_time_is_up(case: &Case) {
    let _holder = case.rival(&case.a).acquire().await.unwrap();
    case.step_aside();
    for client in [&case.a, &case.b] {
        let started = Instant::now();
        assert_fails!(case.lock(client).wait(ms(150)).acquire().await, LockError::Busy { waited, .. } if waited >= ms(150));
        assert_took(started, ms(150)..=ms(150));
    }
}

async fn a_release_lets_the_waiter_in(case: &Case) {
    let holder = case.rival(&case.a).acquire().await.unwrap();
    let waiter = case.queue(case.lock(&case.b).wait_forever()).await;
    assert!(!waiter.is_finished());
    holder.release().await.unwrap();
    // Where there is no order of arrival, a newcomer can get in before the waiter.
    if case.offers("fair") {
        assert_taken(case.rival(&case.c)).await;
    }
    assert!(waiter.await.unwrap().unwrap().is_held());
}

async fn a_waiter_that_gave_up_is_not_in_the_way(case: &Case) {
    let holder = case.rival(&case.a).acquire().await.unwrap();
    case.queue(case.lock(&case.b)).await.abort();
    assert_fails!(
        case.lock(&case.c).wait(ms(20)).acquire().await,
        LockError::Busy { .. }
    );
    eventually("both have left the queue", async || {
        case.waiters().await == 0
    })
    .await;
    holder.release().await.unwrap();
    assert_free(case.rival(&case.a)).await;
}

async fn a_waiter_dropped_after_its_grant_passes_it_on(case: &Case) {
    let holder = case.rival(&case.a).acquire().await.unwrap();
    let mut first = Box::pin(case.lock(&case.b).acquire());
    eventually("the first is queued", async || {
        poll!(&mut first).is_pending() && case.waiters().await == 1
    })
    .await;
    let second = case.queue(case.rival(&case.c)).await;
    holder.release().await.unwrap();
    drop(first);
    assert_enters(second).await;
}

async fn a_waiter_gets_its_full_lease_however_long_it_waited(case: &Case) {
    let lease = case.brief();
    let holder = case.rival(&case.a).acquire().await.unwrap();
    let waiter = case.queue(case.lock(&case.b).lease(lease)).await;
    sleep(lease + ms(100)).await;
    let released = Instant::now();
    holder.release().await.unwrap();
    waiter.await.unwrap().unwrap().lost().await;
    assert_took(released, lease - ms(100)..=lease);
}

async fn a_busy_client_does_not_starve_another(case: &Case) {
    let entries = watch::Sender::new(0);
    let mut hogs = JoinSet::new();
    for _ in 0..4 {
        let (request, entries) = (case.lock(&case.a), entries.clone());
        hogs.spawn(async move {
            loop {
                let guard = request.clone().acquire().await.unwrap();
                entries.send_modify(|count| *count += 1);
                yield_now().await;
                guard.release().await.unwrap();
            }
        });
    }
    for _ in 0..3 {
        let before = *entries.borrow();
        entries
            .subscribe()
            .wait_for(|&count| count > before + 8)
            .await
            .unwrap();
        assert_granted(case.rival(&case.b)).await;
    }
    assert!(
        hogs.try_join_next().is_none(),
        "one of the busy tasks failed"
    );
}

async fn retries_outlast_a_holder(case: &Case) {
    let _holder = case
        .rival(&case.a)
        .lease(case.brief())
        .acquire()
        .await
        .unwrap();
    assert_granted(
        case.lock(&case.b)
            .wait(ms(0))
            .retries(1_000)
            .backoff(ms(10)..ms(100)),
    )
    .await;
}

async fn retries_run_out(case: &Case) {
    let _holder = case.rival(&case.a).acquire().await.unwrap();
    case.step_aside();
    let started = Instant::now();
    let result = case
        .lock(&case.b)
        .wait(ms(50))
        .retries(2)
        .backoff(ms(40)..ms(80))
        .acquire()
        .await;
    assert_fails!(result, LockError::Busy { .. });
    assert_took(started, ms(3 * 50 + 2 * 40)..=ms(3 * 50 + 2 * 80));
}

async fn waiters_past_the_limit_are_shed(case: &Case) {
    let holder = case.rival(&case.a).acquire().await.unwrap();
    let request = case.lock(&case.b).max_waiters(2);
    let mut callers = JoinSet::new();
    for _ in 0..5 {
        callers.spawn(request.clone().run(async |_| ()));
    }
    for _ in 0..3 {
        assert_fails!(
            callers.join_next().await.unwrap().unwrap(),
            LockError::Overloaded { limit: 2, .. }
        );
    }
    holder.release().await.unwrap();
    assert!(callers.join_all().await.iter().all(Result::is_ok));
    assert_free(request).await;
}

async fn the_client_supplies_the_default_wait_and_limit(case: &Case) {
    let case = case
        .with(|client| client.default_wait(ms(200)).max_waiters(1))
        .await;
    let _holder = case.lock(&case.a).acquire().await.unwrap();
    let started = Instant::now();
    let (first, second) =
        tokio::join!(biased; case.lock(&case.a).acquire(), case.lock(&case.a).acquire());
    assert_fails!(first, LockError::Busy { .. });
    assert_fails!(second, LockError::Overloaded { limit: 1, .. });
    assert_took(started, ms(200)..=ms(200));
}

async fn each_local_waiter_keeps_its_own_deadline(case: &Case) {
    let holder = case.lock(&case.a).acquire().await.unwrap();
    let impatient = || case.lock(&case.b).wait(ms(100)).acquire();
    let (patient, started) = (case.lock(&case.b).acquire(), Instant::now());
    let (ahead, patient, ()) = tokio::join!(biased; impatient(), patient, async {
        assert_fails!(impatient().await, LockError::Busy { .. });
        assert_taken(case.lock(&case.b)).await;
        assert_took(started, ms(100)..=ms(100));
        holder.release().await.unwrap();
    });
    assert_fails!(ahead, LockError::Busy { .. });
    assert!(patient.unwrap().is_held());
}

async fn the_body_is_never_retried(case: &Case) {
    let _holder = case.a.lock("another").acquire().await.unwrap();
    let mut runs = 0;
    let result = case.lock(&case.a).retries(3).run_fallible(async |_| {
        runs += 1;
        case.b.lock("another").wait(ms(0)).acquire().await
    });
    assert_fails!(result.await, LockError::Busy { .. });
    assert_eq!(runs, 1);
}

async fn a_handed_over_lock_has_the_lease_that_its_taker_asked_for(case: &Case) {
    let lease = case.brief();
    let cycle = case
        .lock(&case.a)
        .lease(lease)
        .run(async |_| yield_now().await);
    let (first, second) = tokio::join!(biased; cycle, case.lock(&case.a).acquire());
    first.unwrap();
    let automatic = second.unwrap();
    assert_fails!(
        case.lock(&case.b).wait(lease + ms(500)).acquire().await,
        LockError::Busy { .. }
    );

    let (fixed, released) =
        tokio::join!(biased; case.lock(&case.a).lease(lease).acquire(), automatic.release());
    released.unwrap();
    let _fixed = fixed.unwrap();
    assert_granted(case.lock(&case.b)).await;
}

async fn a_crowd_of_waiters_all_get_in(case: &Case) {
    let holder = case.lock(&case.a).acquire().await.unwrap();
    let mut waiters = JoinSet::new();
    for _ in 0..case.crowd {
        waiters.spawn(
            case.lock(&case.b)
                .wait(secs(100))
                .run(async |hold| hold.token()),
        );
    }
    eventually("they wait", async || case.waiters().await > 0).await;
    holder.release().await.unwrap();
    let tokens: std::collections::HashSet<_> = waiters
        .join_all()
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert_eq!(tokens.len(), case.crowd);
}
