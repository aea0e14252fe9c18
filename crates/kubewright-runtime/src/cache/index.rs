use std::collections::{BTreeMap, BTreeSet};

use super::{Change, Object};
use crate::key::Key;

/// The values that an object is found under, or `None` if that cannot be told.
pub(crate) type Indexer = Box<dyn Fn(&Object) -> Option<Vec<String>> + Send + Sync>;

pub(super) struct Index {
    indexer: Indexer,
    /// `None` holds the objects that could be under any value.
    keys: BTreeMap<Option<String>, BTreeSet<Key>>,
    /// What each object is under now, so that the indexer runs once for each version.
    values: BTreeMap<Key, Vec<Option<String>>>,
}

impl Index {
    pub(super) fn new(indexer: Indexer) -> Self {
        Self { indexer, keys: BTreeMap::new(), values: BTreeMap::new() }
    }

    /// Returns the values whose lookups the change affects.
    pub(super) fn record(&mut self, change: &Change) -> Vec<Option<String>> {
        let old = self.values.remove(&change.key).unwrap_or_default();
        for value in &old {
            if self.keys.get_mut(value).is_some_and(|keys| keys.remove(&change.key) && keys.is_empty()) {
                self.keys.remove(value);
            }
        }
        let new: Vec<Option<String>> = match change.new.as_deref().map(&self.indexer) {
            Some(Some(values)) => values.into_iter().map(Some).collect(),
            Some(None) => vec![None],
            None => Vec::new(),
        };
        for value in &new {
            self.keys.entry(value.clone()).or_default().insert(change.key.clone());
        }
        if !new.is_empty() {
            self.values.insert(change.key.clone(), new.clone());
        }
        [old, new].concat()
    }

    pub(super) fn lookup(&self, value: &Option<String>) -> impl Iterator<Item = &Key> {
        self.keys.get(value).into_iter().flatten()
    }
}
