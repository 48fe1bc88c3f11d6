//! The timers of all gates.
//!
//! Nearly every timer is cleared within a round trip. So a new one only takes a slot, and is
//! sorted among the others if it is still set when the keeper next looks.

use std::collections::BTreeMap;

use slab::Slab;

use super::context::Context;
use crate::clock::Moment;
use crate::store::Name;

/// When it is due, and the id of a ticket, an owner or a call.
type Key = (Moment, u64);

#[derive(Default)]
pub(super) struct Timers {
    sorted: BTreeMap<Key, Name>,
    recent: Slab<(Key, Name)>,
    /// While there are recent timers, none of them is due before this.
    recent_from: Moment,
}

impl Timers {
    /// No timer is due before this.
    pub(super) fn next_due(&self) -> Moment {
        let recent = (!self.recent.is_empty()).then_some(self.recent_from);
        let sorted = self.sorted.keys().next().map(|(due, _)| *due);
        (recent.unwrap_or(Moment::NEVER)).min(sorted.unwrap_or(Moment::NEVER))
    }

    pub(super) fn pop_due(&mut self, now: Moment) -> Option<(u64, Name)> {
        if !self.recent.is_empty() {
            let recent = std::mem::take(&mut self.recent);
            self.sorted
                .extend(recent.into_iter().map(|(_, timer)| timer));
        }
        let timer = self.sorted.first_entry()?;
        let ((_, id), name) = (timer.key().0 <= now).then(|| timer.remove_entry())?;
        Some((id, name))
    }
}

/// One place in [`Timers`]. Its holder clears it before letting go of it.
#[derive(Debug)]
pub(super) struct Timer {
    pub(super) id: u64,
    due: Moment,
    slot: usize,
}

impl Timer {
    pub(super) fn new(id: u64) -> Self {
        Self {
            id,
            due: Moment::NEVER,
            slot: 0,
        }
    }

    pub(super) fn set(&mut self, name: &Name, due: Moment, cx: &mut Context) {
        self.clear(cx);
        self.due = due;
        if due != Moment::NEVER {
            let timers = &mut cx.timers;
            if timers.recent.is_empty() || due < timers.recent_from {
                timers.recent_from = due;
            }
            self.slot = timers.recent.insert(((due, self.id), name.clone()));
        }
    }

    pub(super) fn clear(&mut self, cx: &mut Context) {
        let key = (std::mem::replace(&mut self.due, Moment::NEVER), self.id);
        let timers = &mut cx.timers;
        if key.0 == Moment::NEVER {
            return;
        }
        match timers.recent.get(self.slot) {
            Some((occupant, _)) if *occupant == key => drop(timers.recent.remove(self.slot)),
            _ => drop(timers.sorted.remove(&key)),
        }
    }
}
