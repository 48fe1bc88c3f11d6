//! Gives back the memory that a burst of names took.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

/// A table this small is not worth shrinking.
const SPARE_SLOTS: usize = 1024;

/// Leaves enough room that a steady load never shrinks and grows by turns.
pub(crate) fn trim<K: Eq + Hash, V, S: BuildHasher>(table: &mut HashMap<K, V, S>) {
    table.shrink_to(SPARE_SLOTS.max(table.len() * 4));
}
