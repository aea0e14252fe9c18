//! Everything that one cache keeps under its lock. Pure: the cache does the locking.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::handlers::EventHandlers;
use super::index::ValueIndex;
use super::{Change, IndexId, Partition, Phase, Query, WatchStatus, WatchStore};
use crate::model::{Key, Object};

/// Whether a cache can say what there is in a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncState {
    Synced,
    /// Its first list has not arrived.
    Unsynced,
    NotWatched,
}

pub(super) struct Contents {
    /// One store for each watch, so that one namespace's relist cannot erase another's objects.
    pub(super) stores: BTreeMap<Partition, WatchStore>,
    /// Pairs of an owner and a child, sorted so that each owner's children are together.
    children: BTreeSet<(Key, Key)>,
    indexes: Vec<ValueIndex>,
    pub(super) handlers: EventHandlers,
    /// False while the cluster lacks this optional kind.
    pub(super) served: bool,
}

impl Contents {
    pub(super) fn new(indexes: usize) -> Self {
        Self {
            stores: BTreeMap::new(),
            children: BTreeSet::new(),
            indexes: (0..indexes).map(IndexId).map(ValueIndex::new).collect(),
            handlers: EventHandlers::default(),
            served: true,
        }
    }

    /// The partition whose watch would cover this namespace.
    pub(super) fn partition_of(&self, namespace: Option<&str>) -> Partition {
        let watches_whole_cluster = self.stores.contains_key(&None);
        if watches_whole_cluster {
            None
        } else {
            namespace.map(str::to_owned)
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.stores.get(&self.partition_of(key.namespace()))?.get(key).cloned()
    }

    pub(super) fn list(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        self.stores.values().flat_map(|store| store.list(namespace)).collect()
    }

    pub(super) fn children_of(&self, owner: &Key) -> Vec<Arc<Object>> {
        let from_first_child = self.children.range((owner.clone(), Key::least())..);
        from_first_child
            .take_while(|(other, _)| other == owner)
            .filter_map(|(_, child)| self.get(child))
            .collect()
    }

    pub(super) fn answer(&self, query: &Query) -> Vec<Arc<Object>> {
        let namespace = query.namespace();
        match query {
            Query::Object(key) => self.get(key).into_iter().collect(),
            Query::List(_) => self.list(namespace),
            Query::Indexed { index, value, .. } => {
                let keys = self
                    .indexes
                    .get(index.0)
                    .into_iter()
                    .flat_map(|index| index.lookup(value));
                keys.filter(|key| namespace.is_none() || key.namespace() == namespace)
                    .filter_map(|key| self.get(key))
                    .collect()
            }
            Query::Served => Vec::new(),
        }
    }

    /// About one namespace, or with `None`, about all that are watched.
    pub(super) fn sync_state(&self, namespace: Option<&str>) -> SyncState {
        let synced = match namespace {
            None => self.stores.values().all(WatchStore::is_synced),
            Some(_) => match self.stores.get(&self.partition_of(namespace)) {
                Some(store) => store.is_synced(),
                None => return SyncState::NotWatched,
            },
        };
        if synced { SyncState::Synced } else { SyncState::Unsynced }
    }

    /// The status of the store of one namespace, or with `None`, the worst of all.
    pub(super) fn watch_status(&self, namespace: Option<&str>) -> WatchStatus {
        if namespace.is_some() {
            let store = self.stores.get(&self.partition_of(namespace));
            return store.map(|store| store.watch_status.clone()).unwrap_or_default();
        }
        let mut worst = WatchStatus::default();
        for WatchStore { watch_status, .. } in self.stores.values() {
            worst.may_be_stale |= watch_status.may_be_stale;
            worst.lists += watch_status.lists;
            if worst.last_error.is_none() {
                worst.last_error.clone_from(&watch_status.last_error);
            }
        }
        worst
    }

    /// Brings the indexes up to date with changes to the stores, and wakes whoever depends on them.
    pub(super) fn propagate(&mut self, changes: &[Change], kind: &Arc<str>, phase: Phase) {
        for change in changes {
            self.update_children(change);
            let lookups = self.update_indexes(change);
            self.handlers.notify(change, &lookups, kind, phase);
        }
    }

    fn update_children(&mut self, change: &Change) {
        let old_owner = change.old.as_ref().and_then(|object| object.owner.as_ref());
        let new_owner = change.new.as_ref().and_then(|object| object.owner.as_ref());
        if old_owner == new_owner {
            return;
        }
        if let Some(owner) = old_owner {
            self.children.remove(&(owner.clone(), change.key.clone()));
        }
        if let Some(owner) = new_owner {
            self.children.insert((owner.clone(), change.key.clone()));
        }
    }

    /// Returns the lookups whose answers the change affects.
    fn update_indexes(&mut self, change: &Change) -> Vec<Query> {
        let mut lookups = Vec::new();
        for index in &mut self.indexes {
            for value in index.update(change) {
                for namespace in [None, change.key.namespace().map(str::to_owned)] {
                    lookups.push(Query::Indexed {
                        index: index.id,
                        value: value.clone(),
                        namespace,
                    });
                }
            }
        }
        lookups
    }
}
