//! An ordered map for a gate, which nearly always has one entry or none and should not allocate
//! for that.

use std::collections::BTreeMap;

pub(super) struct IdMap<V> {
    /// The entry with the least id.
    first: Option<(u64, V)>,
    /// Never empty. Boxed, since every held lock has several of these maps.
    #[expect(clippy::box_collection)]
    rest: Option<Box<BTreeMap<u64, V>>>,
}

pub(super) type IdSet = IdMap<()>;

impl<V> IdMap<V> {
    pub(super) const fn new() -> Self {
        Self {
            first: None,
            rest: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(super) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.as_ref().map_or(0, |rest| rest.len())
    }

    pub(super) fn first(&self) -> Option<u64> {
        self.first.as_ref().map(|(id, _)| *id)
    }

    pub(super) fn last(&self) -> Option<u64> {
        let rest = self.rest.as_ref().and_then(|rest| rest.keys().next_back());
        rest.copied().or(self.first())
    }

    pub(super) fn contains(&self, id: u64) -> bool {
        self.get(id).is_some()
    }

    pub(super) fn get(&self, id: u64) -> Option<&V> {
        match &self.first {
            Some((first, value)) if *first == id => Some(value),
            _ => self.rest.as_ref()?.get(&id),
        }
    }

    pub(super) fn get_mut(&mut self, id: u64) -> Option<&mut V> {
        match &mut self.first {
            Some((first, value)) if *first == id => Some(value),
            _ => self.rest.as_mut()?.get_mut(&id),
        }
    }

    pub(super) fn insert(&mut self, id: u64, value: V) {
        let (id, value) = match &mut self.first {
            Some(first) if id < first.0 => std::mem::replace(first, (id, value)),
            Some(first) if id > first.0 => (id, value),
            first => return *first = Some((id, value)),
        };
        self.rest.get_or_insert_default().insert(id, value);
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<V> {
        let removed = if self.first()? == id {
            let next = self.rest.as_mut().and_then(|rest| rest.pop_first());
            std::mem::replace(&mut self.first, next).map(|(_, value)| value)
        } else {
            self.rest.as_mut()?.remove(&id)
        };
        self.rest.take_if(|rest| rest.is_empty());
        removed
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = u64> {
        let rest = self.rest.iter().flat_map(|rest| rest.keys().copied());
        self.first().into_iter().chain(rest)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &V> {
        let rest = self.rest.iter().flat_map(|rest| rest.values());
        self.first.iter().map(|(_, value)| value).chain(rest)
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let rest = self.rest.iter_mut().flat_map(|rest| rest.values_mut());
        self.first.iter_mut().map(|(_, value)| value).chain(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_a_btree_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model) = (IdMap::new(), BTreeMap::new());
        for value in 0..10_000 {
            let id = random.u64(..5);
            if random.bool() {
                map.insert(id, value);
                model.insert(id, value);
            } else {
                assert_eq!(map.remove(id), model.remove(&id));
            }
            assert!(map.ids().eq(model.keys().copied()) && map.values().eq(model.values()));
            assert_eq!((map.len(), map.get(id)), (model.len(), model.get(&id)));
            assert_eq!(map.last(), model.keys().next_back().copied());
        }
    }
}
