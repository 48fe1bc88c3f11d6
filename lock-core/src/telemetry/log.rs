//! Events as log lines: `DEBUG` when all is well, else a warning that says what to do.

use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tracing::field::Empty;
use tracing::{Id, Level, Span};

use super::{EventKind, LockEvent, Origin};
use crate::clock::Moment;
use crate::error::{LockError, LossReason};
use crate::store::Name;

const TARGET: &str = "lock_core";

/// An outage hits every held lock at once, and overload every caller.
const WARNINGS_PER_WINDOW: u32 = 10;
const WINDOW: Duration = Duration::from_secs(1);

pub(crate) fn span(names: &[Name], origin: Origin) -> Span {
    tracing::info_span!(
        target: TARGET,
        "lock",
        lock = names.first().map(|name| &**name),
        names = (names.len() > 1).then_some(names.len()),
        function = origin.function(),
        wait_ms = Empty,
        token = Empty,
        hold_ms = Empty,
    )
}

/// Whether the locked function has a span of its own from `#[instrument]`. Its body then stays in
/// that one, or `Span::current().record(..)` there would miss the fields that it declares.
pub(crate) fn is_instrumented(origin: Origin) -> bool {
    let Some((module, name)) = origin.function().and_then(|path| path.rsplit_once("::")) else {
        return false;
    };
    let current = Span::current().metadata();
    current.is_some_and(|span| span.name() == name && span.module_path() == Some(module))
}

/// To the microsecond.
pub(crate) fn millis(span: Duration) -> f64 {
    span.as_micros() as f64 / 1000.0
}

pub(super) fn write(event: &LockEvent, parent: Option<Id>, suppressed: u64) {
    macro_rules! line {
        ($level:ident, $($fields_and_message:tt)+) => {
            tracing::event!(
                target: TARGET,
                parent: parent,
                Level::$level,
                lock = (&*event.name != "*").then_some(&*event.name),
                function = event.function,
                suppressed = (suppressed > 0).then_some(suppressed),
                $($fields_and_message)+
            )
        };
    }
    match &event.kind {
        EventKind::Acquired { handed_over, .. } => line!(DEBUG, handed_over, "lock acquired"),
        EventKind::Released { .. } => line!(DEBUG, "lock released"),
        EventKind::Busy { .. } => line!(DEBUG, "lock busy"),
        EventKind::Cancelled { .. } => line!(DEBUG, "wait for lock cancelled"),
        EventKind::RateLimited { retry_after } => {
            line!(DEBUG, retry_after_ms = millis(*retry_after), "rate limited");
        }
        EventKind::Failed {
            error: LockError::Shutdown { .. },
        } => line!(DEBUG, "lock refused: the client is shut down"),
        EventKind::Failed {
            error: error @ LockError::Unavailable { .. },
        } => line!(
            WARN,
            %error,
            "lock not acquired; check the store and the way to it with `lockctl doctor`"
        ),
        EventKind::Failed { error } => line!(WARN, %error, "lock not acquired"),
        EventKind::Shed => line!(
            WARN,
            "call shed, because too many wait for this lock; \
             shorten the work under it, stripe it, or raise max_waiters"
        ),
        EventKind::Lost { reason, held } => line!(
            WARN,
            hold_ms = millis(*held),
            "lock lost: {reason}; {}",
            remedy(*reason)
        ),
        EventKind::HeldTooLong { held } => line!(
            WARN,
            hold_ms = millis(*held),
            "lock held longer than warn_after, and still held; \
             look for a stuck call under it, or cap the hold with a fixed lease"
        ),
        EventKind::RenewalFailed { cause } => line!(
            WARN,
            %cause,
            "renewal failed; retrying until the lease ends, check the store with `lockctl doctor`"
        ),
        EventKind::ReleaseFailed { cause } => line!(
            WARN,
            %cause,
            "release failed; retrying in the background, at worst the lock frees when its lease ends"
        ),
        EventKind::Reconnected => line!(INFO, "reconnected to the store; checking every hold"),
        EventKind::Dropped { .. } => line!(
            WARN,
            "an on_event listener is too slow and misses events; move its work elsewhere"
        ),
    }
}

fn remedy(reason: LossReason) -> &'static str {
    match reason {
        LossReason::LeaseEnded => "give the work a longer lease, or an automatic one",
        LossReason::NotRenewed => "look for an outage of the store, or a pause of this process",
        LossReason::Forced => "check what the interrupted work left undone",
        LossReason::Vanished => "check eviction, persistence and failovers with `lockctl doctor`",
        LossReason::Shutdown => "raise shutdown_grace to let the work finish",
    }
}

/// Limits the lines of each kind that a production log would show.
#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<Discriminant<EventKind>, Window>>);

#[derive(Default)]
struct Window {
    ends: Moment,
    admitted: u32,
    suppressed: u64,
}

impl Throttle {
    /// If the event is to be logged, how many of its kind were suppressed since the last that was.
    pub(super) fn admit(&self, kind: &EventKind) -> Option<u64> {
        use EventKind::{Acquired, Busy, Cancelled, RateLimited, Released};
        if let Acquired { .. }
        | Released { .. }
        | Busy { .. }
        | Cancelled { .. }
        | RateLimited { .. } = kind
        {
            return Some(0);
        }
        let (now, mut windows) = (Moment::now(), self.0.lock());
        let window = windows.entry(discriminant(kind)).or_default();
        if window.ends <= now {
            (window.ends, window.admitted) = (now + WINDOW, 0);
        }
        if window.admitted == WARNINGS_PER_WINDOW {
            window.suppressed += 1;
            return None;
        }
        window.admitted += 1;
        Some(std::mem::take(&mut window.suppressed))
    }
}
