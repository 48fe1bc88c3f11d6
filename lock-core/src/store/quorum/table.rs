//! Which round stands for which of the engine's owners.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};

use super::round::Round;
use crate::room;
use crate::store::{Name, Owner};

#[derive(Default)]
pub(super) struct Table {
    /// Each engine owner's latest round.
    rounds: HashMap<Owner, Arc<Round>>,
    owners_by_alias: HashMap<Owner, Owner>,
    /// Names whose last release here woke another process.
    pub(super) wanted_elsewhere: HashSet<Name>,
}

impl Table {
    pub(super) fn round(&self, owner: Owner) -> Option<&Arc<Round>> {
        self.rounds.get(&owner)
    }

    pub(super) fn owner_of(&self, alias: Owner) -> Option<Owner> {
        self.owners_by_alias.get(&alias).copied()
    }

    pub(super) fn insert(&mut self, owner: Owner, round: &Arc<Round>) {
        self.rounds.insert(owner, round.clone());
        self.owners_by_alias.insert(round.alias, owner);
    }

    pub(super) fn remove(&mut self, owner: Owner) -> Option<Arc<Round>> {
        let round = self.rounds.remove(&owner)?;
        self.owners_by_alias.remove(&round.alias);
        room::trim(&mut self.rounds);
        room::trim(&mut self.owners_by_alias);
        Some(round)
    }

    /// The owner to wake, unless it has been woken for this round.
    pub(super) fn wake(&self, alias: Owner) -> Option<Owner> {
        let owner = self.owner_of(alias)?;
        (!self.round(owner)?.woken.swap(true, Relaxed)).then_some(owner)
    }
}
