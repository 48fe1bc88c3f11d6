//! Checks a history as it comes in, keeping only what later holds can still conflict with.
//!
//! - Conflicting holds of a name never overlap, and no more than `permits` share it.
//! - An exclusive hold's token is above that of every hold that entered before it.
//! - A fixed lease is not outlasted, and `hold_at_least` is not cut short.
//! - A call that saw its loss does not return `Ok`.
//!
//! The one exception is a [`DataLoss`]. An overlap may begin during it, but must be over one lease
//! after it, by when the stale holder has to have been told. Tokens granted around it may enter out
//! of order, but they differ, and each is above every token from before it.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use crate::history::{Access, Call, Outcome, Stay};
use crate::time::{PATIENCE, Time, millis};

/// Redis counts in whole milliseconds.
const ROUNDING: Duration = millis(2);

/// A broken promise, and what shows it.
#[derive(Debug)]
pub struct Violation {
    pub what: String,
    pub evidence: Vec<String>,
}

impl Violation {
    pub fn new(what: impl Into<String>, evidence: impl IntoIterator<Item: fmt::Display>) -> Self {
        Self {
            what: what.into(),
            evidence: evidence.into_iter().map(|line| line.to_string()).collect(),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        (self.evidence.iter()).try_for_each(|line| write!(f, "\n  {line}"))
    }
}

/// A span in which the store may have lost data. After it, no server has a state that was lost.
#[derive(Debug)]
pub struct DataLoss {
    pub cause: String,
    pub from: Time,
    pub until: Time,
    /// How many overlaps it has excused.
    pub overlaps: u64,
}

pub struct Checker {
    /// The longest that one reply from the store keeps a hold valid.
    longest_lease: Duration,
    losses: Vec<DataLoss>,
    unchecked: Vec<Held>,
    checked_until: Time,
    names: HashMap<String, Name>,
}

/// A call that has a stay.
#[derive(Clone)]
struct Held(Rc<Call>);

#[derive(Default)]
struct Name {
    last_entry: Time,
    /// The holds that had not ended by the last entry.
    open: Vec<Held>,
    highest: Option<(u64, Held)>,
    /// The highest among those that no data loss came near.
    highest_certain: Option<(u64, Held)>,
}

impl Held {
    fn stay(&self) -> &Stay {
        self.0.stay.as_ref().expect("only such calls are kept")
    }

    /// Until when nobody else may enter. The library counts `hold_at_least` from its own entry,
    /// of which the record knows only that it came after the call began.
    fn end(&self) -> Time {
        let stay = self.stay();
        let least = stay.terms.hold_at_least.unwrap_or_default();
        (stay.until).max(self.0.asked + least.saturating_sub(ROUNDING))
    }
}

impl Checker {
    pub fn new(longest_lease: Duration) -> Self {
        Self {
            longest_lease,
            losses: Vec::new(),
            unchecked: Vec::new(),
            checked_until: Time::default(),
            names: HashMap::new(),
        }
    }

    pub fn allow_for(&mut self, cause: &str, from: Time, until: Time) {
        self.losses.push(DataLoss {
            cause: cause.to_string(),
            from,
            until,
            overlaps: 0,
        });
    }

    pub fn losses(&self) -> &[DataLoss] {
        &self.losses
    }

    /// Checks what one call shows by itself, and keeps it for [`check_until`](Self::check_until).
    pub fn add(&mut self, call: Call) -> Result<(), Violation> {
        if let Some(complaint) = &call.complaint {
            return Err(Violation::new(complaint, [&call]));
        }
        if call.saw_loss && call.outcome == Outcome::Ok {
            return Err(Violation::new(
                "a call saw its loss and returned Ok",
                [call],
            ));
        }
        let Some(stay) = &call.stay else {
            return Ok(());
        };
        if (stay.terms.lease).is_some_and(|lease| stay.until - stay.from > lease) {
            return Err(Violation::new("a hold outlasted its fixed lease", [call]));
        }
        assert!(stay.from >= self.checked_until, "a late record: {call}");
        self.unchecked.push(Held(Rc::new(call)));
        Ok(())
    }

    /// Checks the holds that entered before `horizon`. All of those must have been added, and so
    /// must every data loss that began by then.
    pub fn check_until(&mut self, horizon: Time) -> Result<(), Violation> {
        self.checked_until = self.checked_until.max(horizon);
        let is_due = |held: &mut Held| held.stay().from < horizon;
        let mut due = Vec::from_iter(self.unchecked.extract_if(.., is_due));
        due.sort_by_key(|held| held.stay().from);
        for held in &due {
            for (name, token) in &held.stay().names {
                self.check_exclusion(name, held)?;
                if held.stay().terms.access == Access::Exclusive {
                    self.check_token(name, *token, held)?;
                }
            }
        }
        // No name that is in use is idle this long, even through an outage.
        (self.names).retain(|_, name| horizon - name.last_entry < PATIENCE);
        Ok(())
    }

    fn check_exclusion(&mut self, name: &str, held: &Held) -> Result<(), Violation> {
        let (entry, access) = (held.stay().from, held.stay().terms.access);
        let state = self.names.entry(name.into()).or_default();
        state.last_entry = entry;
        state.open.retain(|other| other.end() > entry);
        state.open.sort_by_key(|other| Reverse(other.end()));

        let room = match access {
            Access::Exclusive => 0,
            Access::Read => usize::MAX,
            Access::Permits(permits) => permits - 1,
        };
        let (alike, unlike): (Vec<_>, Vec<_>) =
            (state.open.iter()).partition(|other| other.stay().terms.access == access);
        // The holder that has to go before this one is within its rights.
        let rivals = unlike.first().into_iter().chain(alike.get(room));
        if let Some(rival_end) = rivals.map(|rival| rival.end()).max() {
            let (end, lease) = (rival_end.min(held.end()), self.longest_lease);
            let mut begun = self.losses.iter_mut().filter(|loss| loss.from <= entry);
            let Some(loss) = begun.find(|loss| end <= loss.until + lease) else {
                let what = format!(
                    "conflicting holds of {name:?} overlap for {:.1?}, which no data loss excuses",
                    end - entry
                );
                let holds = state.open.iter().chain([held]);
                return Err(Violation::new(what, holds.map(|held| &held.0)));
            };
            loss.overlaps += 1;
        }
        state.open.push(held.clone());
        Ok(())
    }

    fn check_token(&mut self, name: &str, token: u64, held: &Held) -> Result<(), Violation> {
        if token == 0 || i64::try_from(token).is_err() {
            let what = format!("the token of {name:?} is not a positive BIGINT");
            return Err(Violation::new(what, [&held.0]));
        }
        // The grant came at some time between these two.
        let (asked, entry) = (held.0.asked, held.stay().from);
        let near_loss = (self.losses.iter())
            .any(|loss| loss.from <= entry && asked <= loss.until + self.longest_lease);
        let state = self.names.entry(name.into()).or_default();
        let floor = match near_loss {
            true => &state.highest_certain,
            false => &state.highest,
        };
        let above = floor.iter().filter(|(other, _)| *other >= token);
        let equal = state.highest.iter().filter(|(other, _)| *other == token);
        if let Some((_, earlier)) = above.chain(equal).next() {
            let what = format!("a token of {name:?} is not above an earlier one");
            return Err(Violation::new(what, [&earlier.0, &held.0]));
        }
        if (state.highest.as_ref()).is_none_or(|(highest, _)| *highest < token) {
            state.highest = Some((token, held.clone()));
        }
        if !near_loss {
            state.highest_certain = Some((token, held.clone()));
        }
        Ok(())
    }
}
