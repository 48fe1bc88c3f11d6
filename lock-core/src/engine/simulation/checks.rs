//! The promises, checked after every event.

use std::time::Duration;

use proptest::prelude::*;

use super::steps::NAMES;
use super::world::{Checked, RESPONSE_TIMEOUT, World};
use crate::error::LockError;

impl World {
    pub(super) fn check(&mut self) -> Checked {
        for name in 0..NAMES.len() {
            if !self.holders(name).is_empty() {
                self.histories[name].taken_at = Some(self.now);
            } else {
                prop_assert!(
                    self.histories[name].kept_until <= self.now,
                    "a minimum hold was cut short"
                );
            }
        }
        self.hear_verdicts()?;
        (0..NAMES.len()).try_for_each(|name| self.check_exclusion(name))
    }

    /// Nobody outstays both its `wait` and its first attempt.
    pub(super) fn check_waits(&self, client: usize) -> Checked {
        for caller in self
            .callers
            .iter()
            .filter(|caller| caller.wish.client == client && caller.waiting.is_some())
        {
            let limit = Duration::from_millis(caller.wish.wait_ms).max(RESPONSE_TIMEOUT);
            prop_assert!(
                self.clock(client) - caller.arrived.1 < limit,
                "{:?} waits too long",
                caller.wish
            );
        }
        Ok(())
    }

    fn hear_verdicts(&mut self) -> Checked {
        let mut index = 0;
        while let Some(caller) = self.callers.get_mut(index) {
            let (wish, ticket, arrived) = (caller.wish, caller.ticket.clone(), caller.arrived);
            let history = &mut self.histories[wish.name];
            let was_forced = history.forced.contains(&(wish.client, ticket.owner()));
            if let Some((verdict, until)) = &mut caller.keeping
                && let Ok(Ok(())) = verdict.try_recv()
                && !was_forced
            {
                let until = *until;
                if ticket.valid_until(self.clock(wish.client)).is_ok() {
                    let kept_until = &mut self.histories[wish.name].kept_until;
                    *kept_until = until.max(*kept_until);
                }
                continue;
            }
            match caller
                .waiting
                .as_mut()
                .and_then(|verdict| verdict.try_recv().ok())
            {
                None => index += 1,
                Some(Ok(())) => {
                    caller.waiting = None;
                    if wish.access.is_exclusive() && !was_forced {
                        prop_assert!(ticket.token() > history.last_token, "a token did not rise");
                        history.last_token = ticket.token();
                    }
                    self.entries += 1;
                    let now = self.clock(wish.client);
                    let proved = ticket
                        .valid_until(now)
                        .map_or(Duration::ZERO, |until| until - now);
                    let least = Duration::from_millis((wish.ttl_ms / 2).min(1000));
                    prop_assert!(
                        proved >= least,
                        "{wish:?} entered with only {proved:?} proved"
                    );
                    if wish.fixed {
                        self.act(wish.client, |gates| {
                            gates.with(&ticket.name, |gate, cx| gate.start_lease(&ticket, cx))
                        });
                    }
                }
                Some(Err(error)) => {
                    self.callers.remove(index);
                    let was_taken =
                        history.taken_at >= Some(arrived.0) || !history.forced.is_empty();
                    prop_assert!(
                        was_taken || !error.is_busy(),
                        "{wish:?} was told that a free name is busy"
                    );
                    let timed_out = matches!(
                        error,
                        LockError::Busy { .. } | LockError::Unavailable { .. }
                    );
                    let waited = self.clock(wish.client) - arrived.1;
                    prop_assert!(
                        !timed_out || waited >= Duration::from_millis(wish.wait_ms),
                        "{wish:?} gave up early"
                    );
                }
            }
        }
        Ok(())
    }

    /// Every valid hold is backed by the store, and none conflicts with another.
    fn check_exclusion(&mut self, name: usize) -> Checked {
        let in_store = self.holders(name);
        let mut inside = Vec::new();
        for caller in self
            .callers
            .iter()
            .filter(|caller| caller.wish.name == name && caller.waiting.is_none())
        {
            let party = (caller.wish.client, caller.ticket.owner());
            if caller.ticket.valid_until(self.clock(party.0)).is_ok()
                && !self.histories[name].forced.contains(&party)
            {
                prop_assert!(
                    in_store.contains(&party),
                    "{:?} believes in a hold that the store lacks",
                    caller.wish
                );
                let fits = inside.first().is_none_or(|first: &crate::store::Access| {
                    first.admits(inside.len(), caller.wish.access)
                });
                prop_assert!(fits, "{:?} is inside together with {inside:?}", caller.wish);
                inside.push(caller.wish.access);
            }
        }
        Ok(())
    }
}
