//! Follows one call from its first wait to its release.

use std::sync::Arc;
use std::time::Duration;

use tracing::Span;
use tracing::span::Entered;

use crate::clock::Moment;
use crate::error::LockError;
use crate::link::Links;
use crate::request::LockRequest;
use crate::store::Name;
use crate::telemetry::log::{self, millis};
use crate::telemetry::{EventKind, LockEvent, Meters, Origin, Telemetry, warnings_are_logged};

/// Empty if nobody listens. Dropping it reports the end of the wait, or of the hold.
#[derive(Default)]
pub(crate) struct Probe(Option<Box<Call>>);

struct Call {
    telemetry: Arc<Telemetry>,
    meters: Option<Arc<Meters>>,
    span: Span,
    encloses_body: bool,
    name: Name,
    origin: Origin,
    stage: Stage,
    since: Moment,
}

enum Stage {
    Waiting,
    Holding,
    Refused,
}

impl Probe {
    pub(crate) fn begin(telemetry: &Arc<Telemetry>, request: &LockRequest) -> Self {
        let span = log::span(&request.names, request.origin);
        let meters = telemetry.meters(request.origin);
        if span.is_disabled() && meters.is_none() && !telemetry.has_listeners() {
            return Self(None);
        }
        if let Some(meters) = &meters {
            meters.begin_wait();
        }
        Self(request.names.first().map(|name| {
            Box::new(Call {
                telemetry: telemetry.clone(),
                meters,
                encloses_body: !span.is_disabled() && !log::is_instrumented(request.origin),
                span,
                name: name.clone(),
                origin: request.origin,
                stage: Stage::Waiting,
                since: Moment::now(),
            })
        }))
    }

    pub(crate) fn acquired(mut self, links: &Links) -> Self {
        if let Some(call) = &mut self.0 {
            let waited = call.end_wait(Stage::Holding);
            let first = links.iter().find(|link| link.ticket().name == call.name);
            let token = first.map_or(0, |link| link.ticket().token());
            let handed_over = links
                .iter()
                .all(|link| link.depth == 1 && link.ticket().was_handed_over());
            call.span.record("token", (token != 0).then_some(token));
            call.emit(EventKind::Acquired {
                waited,
                token,
                handed_over,
            });
        }
        self
    }

    /// An empty probe reports too: a subscriber that takes no spans may still take warnings.
    pub(crate) fn refused(self, telemetry: &Telemetry, request: &LockRequest, error: &LockError) {
        let kind = |waited| match error {
            LockError::Busy { .. } => EventKind::Busy { waited },
            LockError::Overloaded { .. } => EventKind::Shed,
            _ => EventKind::Failed {
                error: error.clone(),
            },
        };
        if let Some(mut call) = self.0 {
            let waited = call.end_wait(Stage::Refused);
            call.emit(kind(waited));
        } else if !error.is_busy()
            && warnings_are_logged()
            && let Some(name) = request.names.first()
        {
            let event = LockEvent::new(name, request.origin, kind(Duration::ZERO));
            telemetry.emit(event, &Span::current());
        }
    }

    /// Puts what the body logs inside the call's span.
    pub(crate) fn enter(&self) -> Option<Entered<'_>> {
        let call = self.0.as_ref().filter(|call| call.encloses_body)?;
        Some(call.span.enter())
    }
}

impl Call {
    fn end_wait(&mut self, next: Stage) -> Duration {
        let now = Moment::now();
        let waited = now - self.since;
        (self.stage, self.since) = (next, now);
        self.span.record("wait_ms", millis(waited));
        if let Some(meters) = &self.meters {
            meters.end_wait(waited);
        }
        waited
    }

    fn emit(&self, kind: EventKind) {
        if let Some(meters) = &self.meters {
            meters.record(&kind);
        }
        let event = LockEvent::new(&self.name, self.origin, kind);
        self.telemetry.emit(event, &self.span);
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        match self.stage {
            Stage::Waiting => {
                let waited = self.end_wait(Stage::Refused);
                self.emit(EventKind::Cancelled { waited });
            }
            Stage::Holding => {
                let held = Moment::now() - self.since;
                self.span.record("hold_ms", millis(held));
                self.emit(EventKind::Released { held });
            }
            Stage::Refused => {}
        }
    }
}
