//! One owner's requests to the store: numbering, time-outs and back-off, for every stage.

use std::time::Duration;

use crate::clock::Moment;
use crate::engine::context::Context;
use crate::engine::timers::Timer;
use crate::store::{Name, Op, Owner, Request};

/// Routine requests fall due on multiples of this, so that they go out in one batch.
const GRID: Duration = Duration::from_millis(250);
const FIRST_BACKOFF: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) timer: Timer,
    /// The number of the latest request.
    pub(super) attempt: u32,
    /// When the latest request was sent.
    pub(super) sent: Moment,
    pub(super) in_flight: bool,
    /// Something has changed since the request in flight was sent: follow it with another.
    pub(super) again: bool,
    /// In a row.
    pub(super) failures: u8,
}

impl Exchange {
    pub(super) fn new(owner: Owner) -> Self {
        Self {
            timer: Timer::new(owner),
            attempt: 0,
            sent: Moment::default(),
            in_flight: false,
            again: false,
            failures: 0,
        }
    }

    pub(super) fn owner(&self) -> Owner {
        self.timer.id
    }

    /// Sends `op` and sets the timer to its time-out.
    pub(super) fn send(&mut self, name: &Name, op: Op, cx: &mut Context) {
        self.attempt = self.attempt.wrapping_add(1);
        (self.sent, self.in_flight, self.again) = (cx.now, true, false);
        let (owner, attempt) = (self.owner(), self.attempt);
        cx.actions.requests.push(Request {
            name: name.clone(),
            owner,
            attempt,
            sent: cx.now,
            op,
        });
        self.timer.set(name, cx.now + cx.response_timeout, cx);
    }

    /// Whether this is the answer to the request in flight, which it then ends.
    pub(super) fn accept(&mut self, attempt: u32) -> bool {
        attempt == self.attempt && std::mem::take(&mut self.in_flight)
    }

    /// Counts a failure, and says when to try again.
    pub(super) fn back_off(&mut self, at_most: Duration, now: Moment) -> Moment {
        let pause = FIRST_BACKOFF * (1 << self.failures.min(16));
        self.failures = self.failures.saturating_add(1);
        batched(now, pause.min(at_most))
    }
}

/// About `gap` from now, and no later.
pub(super) fn batched(now: Moment, gap: Duration) -> Moment {
    if gap >= GRID * 2 {
        (now + gap).rounded_down(GRID)
    } else {
        now + gap
    }
}
