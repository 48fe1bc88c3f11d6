//! Waiting for something to happen, with a limit that turns a hang into a failure.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long a test waits for something that should happen at once. Generous, so that a loaded machine passes.
pub const PATIENCE: Duration = Duration::from_secs(30);

const POLL: Duration = Duration::from_millis(10);

static STRETCH: AtomicU32 = AtomicU32::new(1);

/// Multiplies how long this process waits for servers, for a long run that one bad minute must not end.
pub fn stretch_patience(factor: u32) {
    STRETCH.store(factor, Relaxed);
}

pub(crate) fn stretched(limit: Duration) -> Duration {
    limit * STRETCH.load(Relaxed)
}

/// Polls `check` until it is true, and panics with `what` after [`PATIENCE`].
pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    within(what, async {
        while !check().await {
            tokio::time::sleep(POLL).await;
        }
    })
    .await;
}

/// [`eventually`] for code outside a runtime.
#[track_caller]
pub fn eventually_blocking(what: &str, mut check: impl FnMut() -> bool) {
    let started = Instant::now();
    while !check() {
        assert!(
            started.elapsed() < stretched(PATIENCE),
            "timed out waiting until {what}"
        );
        std::thread::sleep(POLL);
    }
}

/// Awaits `future`, and panics with `what` after [`PATIENCE`].
pub async fn within<F: IntoFuture>(what: &str, future: F) -> F::Output {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("timed out waiting until {what}"))
}
