//! Stands in for `meters.rs` without the feature `metrics`.

use std::sync::Arc;
use std::time::Duration;

use super::{EventKind, LockEvent};

#[derive(Default)]
pub(super) struct Registry {}

pub(crate) enum Meters {}

impl Registry {
    pub(super) fn meters(&self, _template: &'static str) -> Option<Arc<Meters>> {
        None
    }

    pub(super) fn record_incident(&self, _: &LockEvent) {}

    pub(super) fn record_rate_limited(&self, _template: &'static str) {}
}

impl Meters {
    pub(crate) fn begin_wait(&self) {}

    pub(crate) fn end_wait(&self, _: Duration) {}

    pub(crate) fn record(&self, _: &EventKind) {}
}
