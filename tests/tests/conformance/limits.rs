//! A request that is out of bounds or contradicts itself is refused at once, with its cause.

use std::time::Duration;

use lock_core::{LockError, LockRequest, Mode};
use lock_tests::{assert_enters, assert_fails, assert_free, assert_taken, ms, secs};

use crate::case::Case;
use crate::kinds::NAME;

const THIRTY_DAYS: Duration = secs(30 * 24 * 3_600);

matrix!(every_kind: leases_have_bounds, the_longest_wait_is_no_overflow);
matrix!([exclusive]: names_have_bounds, the_number_of_names_has_bounds, meaningless_options_are_refused, contradictory_options_are_refused);

/// Asserts that the body does not run, and that the error's short message mentions every one of `causes`.
async fn assert_refused(request: LockRequest, causes: &[&str]) {
    let result = request
        .run(async |_| panic!("the body ran in spite of {causes:?}"))
        .await;
    let explains =
        |message: String| message.len() < 500 && causes.iter().all(|cause| message.contains(cause));
    assert_fails!(result, error @ LockError::InvalidRequest { .. } if explains(error.to_string()));
}

async fn leases_have_bounds(case: &Case) {
    for lease in [Duration::ZERO, ms(99), THIRTY_DAYS + ms(1), Duration::MAX] {
        assert_refused(case.lock(&case.a).lease(lease), &["lease", NAME]).await;
    }
    assert_free(case.lock(&case.a).lease(THIRTY_DAYS)).await;
    // A loaded machine can use up the shortest lease on the way in, so a rival shows that it is accepted.
    let _holder = case.rival(&case.b).acquire().await.unwrap();
    assert_taken(case.lock(&case.a).lease(ms(100))).await;
}

async fn the_longest_wait_is_no_overflow(case: &Case) {
    let holder = case.rival(&case.a).acquire().await.unwrap();
    let request = case
        .lock(&case.b)
        .wait(Duration::MAX)
        .max_waiters(usize::MAX);
    let waiter = case.queue(request).await;
    holder.release().await.unwrap();
    assert_enters(waiter).await;
}

async fn names_have_bounds(case: &Case) {
    assert_free(case.a.lock("x".repeat(4_096))).await;
    assert_refused(case.a.lock(""), &["empty"]).await;
    assert_refused(case.a.lock("").stripes(2), &["empty"]).await;
    assert_refused(case.a.lock_all([NAME, ""]), &["empty"]).await;
    assert_refused(case.a.lock("x".repeat(4_096)).stripes(2), &["4 KiB"]).await;
    let too_long = [
        "x".repeat(4_097),
        "库".repeat(1_366),
        "x".repeat(10_000_000),
    ]
    .map(|name| (name, "4 KiB"));
    for (name, cause) in too_long.into_iter().chain([("~~token".into(), "reserved")]) {
        assert_refused(case.a.lock(&name), &[cause]).await;
        assert_fails!(
            case.a.inspect(&name).await,
            LockError::InvalidRequest { .. }
        );
        assert_fails!(
            case.a.force_unlock(&name).await,
            LockError::InvalidRequest { .. }
        );
    }
}

async fn the_number_of_names_has_bounds(case: &Case) {
    assert_refused(case.a.lock_all(0..0), &["name"]).await;
    assert_refused(case.a.lock_all(0..10_001), &["10,000"]).await;
    assert_refused(case.a.lock_all(0_u64..), &["10,000"]).await;
    assert_refused(case.a.lock(NAME).stripes(u32::MAX), &["stripes"]).await;
}

async fn meaningless_options_are_refused(case: &Case) {
    let lock = || case.lock(&case.a);
    assert_refused(lock().permits(0), &["permits"]).await;
    assert_refused(lock().max_waiters(0), &["max_waiters"]).await;
    assert_refused(lock().stripes(0), &["stripes"]).await;
    assert_refused(lock().hold_at_least(Duration::MAX), &["hold_at_least"]).await;
    assert_refused(lock().retries(1).backoff(secs(2)..secs(1)), &["backoff"]).await;
}

async fn contradictory_options_are_refused(case: &Case) {
    let lock = || case.lock(&case.a);
    assert_refused(lock().permits(2).mode(Mode::Read), &["permits", "mode"]).await;
    assert_refused(lock().permits(2).mode(Mode::Write), &["permits", "mode"]).await;
    assert_refused(lock().permits(2).stripes(2), &["permits", "stripes"]).await;
    assert_refused(lock().stripe_by(1), &["stripe_by", "stripes"]).await;
    assert_refused(lock().backoff(ms(1)..ms(2)), &["backoff", "retries"]).await;
    assert_refused(lock().wait_forever().retries(1), &["retries", "forever"]).await;
    assert_refused(case.a.lock_all(["x", "y"]).stripes(2), &["stripes"]).await;
}
