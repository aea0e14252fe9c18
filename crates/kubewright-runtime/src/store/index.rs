use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Change;
use crate::model::{IndexValue, Key, Object};

/// Computes the values that an object is found under. It may be the author's code, so it never runs under a lock.
pub(crate) type Indexer = Arc<dyn Fn(&Object) -> Vec<IndexValue> + Send + Sync>;

/// An index's place among those of its cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IndexId(pub(super) usize);

/// The keys under each value. The values themselves were computed earlier, and travel with each object.
pub(super) struct ValueIndex {
    pub(super) id: IndexId,
    keys: BTreeMap<IndexValue, BTreeSet<Key>>,
}

impl ValueIndex {
    pub(super) fn new(id: IndexId) -> Self {
        Self {
            id,
            keys: BTreeMap::new(),
        }
    }

    fn values<'a>(&self, object: Option<&'a Object>) -> &'a [IndexValue] {
        object
            .and_then(|object| object.index_values.get(self.id.0))
            .map_or(&[], Vec::as_slice)
    }

    /// Returns the values whose lookups the change affects.
    pub(super) fn update(&mut self, change: &Change) -> Vec<IndexValue> {
        let old = self.values(change.old.as_deref());
        let new = self.values(change.new.as_deref());
        for value in old {
            let Some(keys) = self.keys.get_mut(value) else { continue };
            keys.remove(&change.key);
            if keys.is_empty() {
                self.keys.remove(value);
            }
        }
        for value in new {
            self.keys.entry(value.clone()).or_default().insert(change.key.clone());
        }
        [old, new].concat()
    }

    pub(super) fn lookup(&self, value: &IndexValue) -> impl Iterator<Item = &Key> {
        self.keys.get(value).into_iter().flatten()
    }
}
