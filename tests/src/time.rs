use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// What a loaded machine may add to any promised time.
pub const SLACK: Duration = Duration::from_secs(3);

/// The lease or watchdog timeout for a test that waits until one is over.
///
/// Even a fixed lease is renewed once, after a third of its time. What is left outlasts a stall of over a second; with
/// less, a loaded machine ends the hold early, as `NotRenewed`, or before its caller has entered.
pub const BRIEF: Duration = Duration::from_millis(2_500);

/// So many milliseconds.
pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// So many seconds.
pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Asserts that the time since `started` is as promised. Only the upper end gets [`SLACK`].
#[track_caller]
pub fn assert_took(started: Instant, promised: RangeInclusive<Duration>) {
    let took = started.elapsed();
    assert!(
        took >= *promised.start() && took <= *promised.end() + SLACK,
        "took {took:?}, not {promised:?}"
    );
}
