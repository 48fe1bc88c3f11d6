//! Events as metrics. Labels hold only text that is fixed in the program, so series are bounded.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use metrics::{Counter, Gauge, Histogram, Unit};
use parking_lot::RwLock;

use super::{EventKind, LockEvent};
use crate::error::{LockError, LossReason};

/// Bucket bounds, in seconds, that suit `lock_wait_seconds` and `lock_hold_seconds`. Give them to
/// an exporter that would otherwise publish summaries, which cannot be added up across processes.
pub const HISTOGRAM_BUCKETS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0, 300.0, 1800.0,
];

/// One client's handles. Callers register them; the keeper only ever counts on existing ones.
#[derive(Default)]
pub(super) struct Registry {
    by_template: RwLock<HashMap<&'static str, Arc<Meters>>>,
    of_client: OnceLock<ClientMeters>,
}

struct ClientMeters {
    release_failures: Counter,
    reconnects: Counter,
    events_dropped: Counter,
}

/// All are registered at once, so that a rare event shows as a rise from zero.
pub(crate) struct Meters {
    acquired: Counter,
    busy: Counter,
    shed: Counter,
    unavailable: Counter,
    failed: Counter,
    cancelled: Counter,
    waiting: Gauge,
    held: Gauge,
    wait_seconds: Histogram,
    hold_seconds: Histogram,
    handovers: Counter,
    long_holds: Counter,
    renewal_failures: Counter,
    losses: [(LossReason, Counter); 5],
}

impl Registry {
    /// `None` while no recorder is installed.
    pub(super) fn meters(&self, template: &'static str) -> Option<Arc<Meters>> {
        if !has_recorder() {
            return None;
        }
        self.existing(template).or_else(|| {
            self.of_client.get_or_init(ClientMeters::register);
            let new = Arc::new(Meters::register(template));
            self.by_template.write().insert(template, new.clone());
            Some(new)
        })
    }

    pub(super) fn record_incident(&self, event: &LockEvent) {
        let Some(client) = self.of_client.get() else {
            return;
        };
        match &event.kind {
            EventKind::ReleaseFailed { .. } => client.release_failures.increment(1),
            EventKind::Reconnected => client.reconnects.increment(1),
            EventKind::Dropped { count } => client.events_dropped.increment(*count),
            kind => {
                if let Some(meters) = self.existing(event.template) {
                    meters.record(kind);
                }
            }
        }
    }

    pub(super) fn record_rate_limited(&self, template: &'static str) {
        if has_recorder() {
            let help = "Calls that a rate limiter refused";
            counter("lock_rate_limited_total", help, &[("template", template)]).increment(1);
        }
    }

    fn existing(&self, template: &str) -> Option<Arc<Meters>> {
        self.by_template.read().get(template).cloned()
    }
}

impl ClientMeters {
    fn register() -> Self {
        Self {
            release_failures: counter(
                "lock_release_failures_total",
                "Releases that had to be retried",
                &[],
            ),
            reconnects: counter("lock_reconnects_total", "Reconnections to the store", &[]),
            events_dropped: counter(
                "lock_events_dropped_total",
                "Events that slow listeners missed",
                &[],
            ),
        }
    }
}

impl Meters {
    fn register(template: &'static str) -> Self {
        let label = ("template", template);
        let count = |name, help| counter(name, help, &[label]);
        let outcome = |outcome| {
            let help = "Calls for a lock, by how their wait ended";
            counter("lock_calls_total", help, &[label, ("outcome", outcome)])
        };
        let gauge = |name: &'static str, help: &'static str| {
            metrics::describe_gauge!(name, help);
            metrics::gauge!(name, &[label])
        };
        let seconds = |name: &'static str, help: &'static str| {
            metrics::describe_histogram!(name, Unit::Seconds, help);
            metrics::histogram!(name, &[label])
        };
        let losses = [
            (LossReason::LeaseEnded, "lease_ended"),
            (LossReason::NotRenewed, "not_renewed"),
            (LossReason::Forced, "forced"),
            (LossReason::Vanished, "vanished"),
            (LossReason::Shutdown, "shutdown"),
        ];
        Self {
            acquired: outcome("acquired"),
            busy: outcome("busy"),
            shed: outcome("shed"),
            unavailable: outcome("unavailable"),
            failed: outcome("failed"),
            cancelled: outcome("cancelled"),
            waiting: gauge("lock_waiting", "Calls that wait for a lock now"),
            held: gauge("lock_held", "Calls that hold a lock now"),
            wait_seconds: seconds("lock_wait_seconds", "How long calls waited, to any outcome"),
            hold_seconds: seconds("lock_hold_seconds", "How long calls held their locks"),
            handovers: count(
                "lock_handovers_total",
                "Calls that got their lock within the process, with no round trip",
            ),
            long_holds: count("lock_long_holds_total", "Holds that reached warn_after"),
            renewal_failures: count("lock_renewal_failures_total", "Runs of failed renewals"),
            losses: losses.map(|(reason, text)| {
                let help = "Holds that ended before their release";
                let labels = [label, ("reason", text)];
                (reason, counter("lock_losses_total", help, &labels))
            }),
        }
    }

    pub(crate) fn begin_wait(&self) {
        self.waiting.increment(1);
    }

    pub(crate) fn end_wait(&self, waited: Duration) {
        self.waiting.decrement(1);
        self.wait_seconds.record(waited);
    }

    pub(crate) fn record(&self, kind: &EventKind) {
        match kind {
            EventKind::Acquired { handed_over, .. } => {
                self.acquired.increment(1);
                self.held.increment(1);
                if *handed_over {
                    self.handovers.increment(1);
                }
            }
            EventKind::Released { held } => {
                self.held.decrement(1);
                self.hold_seconds.record(*held);
            }
            EventKind::Busy { .. } => self.busy.increment(1),
            EventKind::Shed => self.shed.increment(1),
            EventKind::Failed {
                error: LockError::Unavailable { .. },
            } => self.unavailable.increment(1),
            EventKind::Failed { .. } => self.failed.increment(1),
            EventKind::Cancelled { .. } => self.cancelled.increment(1),
            EventKind::Lost { reason, .. } => {
                if let Some((_, losses)) = self.losses.iter().find(|(of, _)| of == reason) {
                    losses.increment(1);
                }
            }
            EventKind::HeldTooLong { .. } => self.long_holds.increment(1),
            EventKind::RenewalFailed { .. } => self.renewal_failures.increment(1),
            EventKind::ReleaseFailed { .. }
            | EventKind::RateLimited { .. }
            | EventKind::Reconnected
            | EventKind::Dropped { .. } => {}
        }
    }
}

fn counter(
    name: &'static str,
    help: &'static str,
    labels: &[(&'static str, &'static str)],
) -> Counter {
    metrics::describe_counter!(name, help);
    metrics::counter!(name, labels)
}

/// The facade cannot be asked this. Its stand-in for a missing recorder is a static of no size,
/// whereas an installed recorder of no size is boxed, which puts it at its alignment.
fn has_recorder() -> bool {
    metrics::with_recorder(|recorder| {
        size_of_val(recorder) > 0 || std::ptr::from_ref(recorder).addr() == align_of_val(recorder)
    })
}

#[cfg(test)]
mod tests {
    use metrics::{NoopRecorder, with_local_recorder};

    use super::has_recorder;

    #[test]
    fn only_the_stand_in_counts_as_no_recorder() {
        assert!(!has_recorder());
        let of_no_size = Box::new(NoopRecorder);
        assert!(with_local_recorder(&*of_no_size, has_recorder));
        assert!(with_local_recorder(&of_no_size, has_recorder));
    }
}
