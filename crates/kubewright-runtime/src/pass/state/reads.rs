//! What a pass read from the caches, and is therefore woken for.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::store::{Cache, Query, ReconcileRequest};

#[derive(Clone)]
pub(crate) struct Read {
    pub(crate) cache: Arc<Cache>,
    pub(crate) query: Query,
}

impl PartialEq for Read {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cache, &other.cache) && self.query == other.query
    }
}

impl Eq for Read {}

impl Hash for Read {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.query.hash(state);
    }
}

#[derive(Clone, Default)]
pub(crate) struct Reads(HashSet<Read>);

impl Reads {
    pub(crate) fn add(&mut self, cache: Arc<Cache>, query: Query) {
        self.0.insert(Read { cache, query });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Read> {
        self.0.iter()
    }

    /// Keeps an earlier pass's reads as well.
    pub(crate) fn keep(&mut self, earlier: Self) {
        self.0.extend(earlier.0);
    }

    /// Stops waking `reader` for whatever only an earlier pass read.
    pub(crate) fn supersede(&self, earlier: &Self, reader: &ReconcileRequest) {
        for read in earlier.0.difference(&self.0) {
            read.cache.unregister(&read.query, reader);
        }
    }
}
