//! One stream of events, which feeds tracing, metrics and listeners.
//!
//! A call's own events come from its probe, on the caller's thread, and only if anyone is
//! listening. *Incidents* can arise on the keeper, which must never wait for user code: listeners
//! and the tracing subscriber get those through an [`Outlet`] each.

mod event;
pub(crate) mod log;
#[cfg_attr(not(feature = "metrics"), path = "no_meters.rs")]
mod meters;
mod outlet;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Span};

pub(crate) use self::event::Origin;
pub use self::event::{EventKind, LockEvent, Site};
use self::log::Throttle;
#[cfg(feature = "metrics")]
pub use self::meters::HISTOGRAM_BUCKETS;
pub(crate) use self::meters::Meters;
use self::meters::Registry;
use self::outlet::Outlet;
use crate::error::LockError;
use crate::store::Name;

/// How many events can await the listeners.
const LISTENER_QUEUE: usize = 8192;

/// How many throttled warnings can await the subscriber.
const LOG_QUEUE: usize = 1024;

/// How long a shutdown waits for queued events to be delivered.
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub(crate) type EventListener = Arc<dyn Fn(&LockEvent) + Send + Sync>;

pub(crate) struct Telemetry {
    registry: Registry,
    throttle: Throttle,
    /// Carries an incident, and how many like it were suppressed.
    log: Outlet<(LockEvent, u64)>,
    listeners: Option<Outlet<LockEvent>>,
}

impl Telemetry {
    pub(crate) fn new(listeners: &[EventListener]) -> Self {
        let log = Outlet::new("lock-log", LOG_QUEUE, |(event, suppressed), missed| {
            log::write(&event, None, suppressed + missed);
        });
        let listeners = (!listeners.is_empty()).then(|| {
            let listeners = listeners.to_vec();
            Outlet::new("lock-events", LISTENER_QUEUE, move |event, count| {
                if count > 0 {
                    tell(
                        &listeners,
                        &LockEvent::of_client(EventKind::Dropped { count }),
                    );
                }
                tell(&listeners, &event);
            })
        });
        Self {
            registry: Registry::default(),
            throttle: Throttle::default(),
            log,
            listeners,
        }
    }

    pub(crate) fn meters(&self, origin: Origin) -> Option<Arc<Meters>> {
        self.registry.meters(origin.template())
    }

    pub(crate) fn has_listeners(&self) -> bool {
        self.listeners.is_some()
    }

    /// Reports from any thread, and waits for neither a subscriber nor a listener.
    pub(crate) fn incident(&self, event: LockEvent) {
        self.registry.record_incident(&event);
        self.log_later(&event);
        self.tell_listeners(event);
    }

    pub(crate) fn rate_limited(&self, name: &Name, origin: Origin, retry_after: Duration) {
        self.registry.record_rate_limited(origin.template());
        let event = LockEvent::new(name, origin, EventKind::RateLimited { retry_after });
        self.emit(event, &Span::current());
    }

    pub(crate) fn invalid(&self, name: &Name, origin: Origin, error: &LockError) {
        let error = error.clone();
        let event = LockEvent::new(name, origin, EventKind::Failed { error });
        if let Some(meters) = self.meters(origin) {
            meters.record(&event.kind);
        }
        self.emit(event, &Span::current());
    }

    /// Delivers what is queued, for a short while at most, and ends the threads.
    pub(crate) fn close(&self) {
        let give_up = Instant::now() + DRAIN_TIME;
        self.log.close(give_up);
        if let Some(listeners) = &self.listeners {
            listeners.close(give_up);
        }
    }

    /// Logs and passes on an event of the call that is running on this thread.
    pub(crate) fn emit(&self, event: LockEvent, span: &Span) {
        if let Some(suppressed) = self.throttle.admit(&event.kind) {
            // The call's own span may be filtered out while the caller's is not.
            let parent = span.id().or_else(|| Span::current().id());
            log::write(&event, parent, suppressed);
        }
        self.tell_listeners(event);
    }

    fn tell_listeners(&self, event: LockEvent) {
        if let Some(listeners) = &self.listeners
            && listeners.send(event) == outlet::Sent::Dropped
        {
            let dropped = LockEvent::of_client(EventKind::Dropped { count: 1 });
            self.registry.record_incident(&dropped);
            self.log_later(&dropped);
        }
    }

    fn log_later(&self, event: &LockEvent) {
        if warnings_are_logged()
            && let Some(suppressed) = self.throttle.admit(&event.kind)
        {
            self.log.send((event.clone(), suppressed));
        }
    }
}

/// Errs toward yes, and runs none of the subscriber's code.
pub(crate) fn warnings_are_logged() -> bool {
    LevelFilter::current() >= LevelFilter::WARN
}

fn tell(listeners: &[EventListener], event: &LockEvent) {
    for listener in listeners {
        // The panic hook has reported it; the other listeners still get their turn.
        let _ = catch_unwind(AssertUnwindSafe(|| listener(event)));
    }
}

/// This thread's subscriber, for the client's threads: one that was set for the connecting thread
/// alone hears them too. With none they follow the global one, whenever that is set.
pub(crate) fn current_subscriber() -> Option<Dispatch> {
    tracing::dispatcher::get_default(|current| {
        (!current.is::<tracing::subscriber::NoSubscriber>()).then(|| current.clone())
    })
}
