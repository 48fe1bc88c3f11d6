//! The calls that are under way, and those that have yet to be reported.

use lock_core::LockError;
use parking_lot::Mutex;

use crate::history::Call;
use crate::protocol::{Order, Report};
use crate::time::Time;

#[derive(Default)]
pub struct Journal(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    /// When each call that is under way began, in order.
    open: Vec<Time>,
    ended: Vec<Call>,
    done: Option<Order>,
    trouble: Option<String>,
}

impl Journal {
    /// The clock is read under the mutex, so no call begins before a horizon that was reported.
    pub fn begin(&self) -> Time {
        let mut pages = self.0.lock();
        let now = Time::now();
        pages.open.push(now);
        now
    }

    pub fn end(&self, call: Call) {
        let mut pages = self.0.lock();
        let place = pages.open.binary_search(&call.asked);
        pages.open.remove(place.expect("it has begun"));
        pages.ended.push(call);
    }

    pub fn note_done(&self, order: Order) {
        self.0.lock().done = Some(order);
    }

    pub fn note_trouble(&self, error: &LockError) {
        self.0.lock().trouble = Some(error.to_string());
    }

    pub fn take_report(&self) -> Report {
        let mut pages = self.0.lock();
        Report {
            calls: std::mem::take(&mut pages.ended),
            horizon: pages.open.first().copied().unwrap_or_else(Time::now),
            done: pages.done,
            usage: None,
            trouble: pages.trouble.take(),
        }
    }
}
