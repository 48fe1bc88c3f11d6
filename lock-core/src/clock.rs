//! The one clock that decides anything here: monotonic, and running through a suspend.

use std::ops::{Add, Sub};
use std::time::Duration;

use once_cell::sync::Lazy;

/// A point in time, in nanoseconds since this process first asked. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) u64);

impl Moment {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(crate) fn now() -> Self {
        static EPOCH: Lazy<boot_time::Instant> = Lazy::new(boot_time::Instant::now);
        Self(0) + EPOCH.elapsed()
    }

    pub(crate) fn rounded_down(self, step: Duration) -> Self {
        Self(self.0 - self.0 % nanos(step))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(nanos(span)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

fn nanos(span: Duration) -> u64 {
    u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)
}
