//! A rate limiter admits at most its count in any window, across clients.

use std::time::Instant;

use futures_util::future::join_all;
use lock_core::LockError;
use lock_tests::{assert_fails, assert_free, assert_took, ms, secs};

use crate::case::Case;
use crate::kinds::NAME;

matrix!([rate_limit]:
    clients_share_one_allowance,
    the_error_says_when_to_retry,
    waiting_callers_are_spread_over_windows,
    a_limit_and_a_lock_may_share_a_name,
    a_meaningless_rate_is_refused,
);

async fn clients_share_one_allowance(case: &Case) {
    case.step_aside();
    let callers = [&case.a, &case.b, &case.c].repeat(10);
    let results = join_all(
        callers
            .iter()
            .map(async |client| client.rate_limiter(NAME, 7, secs(8)).acquire().await),
    )
    .await;
    let (admitted, refused): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    assert_eq!(admitted.len(), 7);
    for result in refused {
        assert_fails!(result, LockError::RateLimited { .. });
    }
    assert!(
        case.is_embedded() || case.keys().len() == 1,
        "{:?}",
        case.keys()
    );
    case.a
        .rate_limiter("another", 1, secs(1))
        .acquire()
        .await
        .unwrap();
}

async fn the_error_says_when_to_retry(case: &Case) {
    case.step_aside();
    let acquire = async || case.a.rate_limiter(NAME, 1, secs(4)).acquire().await;
    let started = Instant::now();
    acquire().await.unwrap();
    let Err(LockError::RateLimited { retry_after, .. }) = acquire().await else {
        panic!("admitted twice")
    };
    assert!(retry_after <= ms(4_001), "{retry_after:?}");
    let too_short = case
        .b
        .rate_limiter(NAME, 1, secs(4))
        .wait(ms(10))
        .acquire()
        .await;
    assert_fails!(too_short, LockError::RateLimited { .. });
    tokio::time::sleep(retry_after).await;
    acquire().await.unwrap();
    assert_took(started, ms(3_999)..=secs(4));
}

async fn waiting_callers_are_spread_over_windows(case: &Case) {
    case.step_aside();
    let started = Instant::now();
    let callers = [&case.a, &case.b, &case.c]
        .repeat(3)
        .into_iter()
        .map(async |client| {
            client
                .rate_limiter(NAME, 3, ms(300))
                .wait(secs(20))
                .acquire()
                .await
                .unwrap();
            started.elapsed()
        });
    let mut admitted = join_all(callers).await;
    admitted.sort();
    assert!(
        admitted[3] >= ms(299) && admitted[6] >= ms(598),
        "{admitted:?}"
    );
}

async fn a_limit_and_a_lock_may_share_a_name(case: &Case) {
    case.a
        .rate_limiter(NAME, 2, secs(1))
        .acquire()
        .await
        .unwrap();
    assert_free(case.lock(&case.b)).await;
    let _holder = case.lock(&case.b).acquire().await.unwrap();
    case.a
        .rate_limiter(NAME, 2, secs(1))
        .acquire()
        .await
        .unwrap();
}

async fn a_meaningless_rate_is_refused(case: &Case) {
    for (name, count, per) in [
        (NAME, 0, secs(1)),
        (NAME, 1, secs(0)),
        (NAME, 1, std::time::Duration::MAX),
        ("", 1, secs(1)),
    ] {
        assert_fails!(
            case.a.rate_limiter(name, count, per).acquire().await,
            LockError::InvalidRequest { .. }
        );
    }
}
