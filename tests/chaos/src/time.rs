//! The one clock that every process on the machine shares.

use std::fmt;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// How long anything may take on an idle machine before it counts as never happening.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// What is left of [`PATIENCE`]. It runs out more slowly the more threads compete for each core,
/// and not at all while the whole machine is paused.
pub struct Patience(Duration);

impl Patience {
    pub fn new() -> Self {
        Self(PATIENCE)
    }

    /// Sleeps a little, and returns whether any is left.
    pub fn pause(&mut self) -> bool {
        let pause = millis(25);
        std::thread::sleep(pause);
        self.0 = self
            .0
            .saturating_sub(pause.div_f64(threads_per_core().max(1.0)));
        !self.0.is_zero()
    }
}

fn threads_per_core() -> f64 {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| available_parallelism().map_or(1, usize::from));
    let averages = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let last_minute = averages
        .split(' ')
        .next()
        .and_then(|load| load.parse().ok());
    last_minute.unwrap_or(0.0) / *CORES as f64
}

/// Nanoseconds on `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub fn now() -> Self {
        Self(0) + read(ClockId::Monotonic)
    }

    /// How long it is until the next multiple of `period`, which is one instant for all processes.
    pub fn until_beat(self, period: Duration) -> Duration {
        period - Duration::from_nanos(self.0 % period.as_nanos() as u64)
    }
}

/// How far the wall clock, by which Redis expires keys, is ahead. It changes when that clock is set.
pub fn wall_clock_lead() -> Duration {
    // A pause between the two readings only makes a sample too small.
    let sample = |_| read(ClockId::Realtime).saturating_sub(read(ClockId::Monotonic));
    (0..5).map(sample).max().unwrap_or_default()
}

fn read(clock: ClockId) -> Duration {
    (clock_gettime(clock).try_into()).expect("the clock is not negative")
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + span.as_nanos() as u64)
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", Duration::from_nanos(self.0).as_secs_f64())
    }
}
