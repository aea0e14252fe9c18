//! Everything that one cache keeps under its lock. Pure: the cache does the locking.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::handlers::EventHandlers;
use super::index::ValueIndex;
use super::overview::{Overview, StoreSummary};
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
    stores: BTreeMap<Partition, WatchStore>,
    /// It follows every change to `stores`.
    pub(super) overview: Overview,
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
            overview: Overview::default(),
            children: BTreeSet::new(),
            indexes: (0..indexes).map(IndexId).map(ValueIndex::new).collect(),
            handlers: EventHandlers::default(),
            served: true,
        }
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.stores.keys()
    }

    pub(super) fn store(&self, partition: &Partition) -> Option<&WatchStore> {
        self.stores.get(partition)
    }

    pub(super) fn open(&mut self, partition: &Partition) {
        let store = self.stores.entry(partition.clone()).or_default();
        self.overview.add(partition, StoreSummary::of(store));
    }

    pub(super) fn close(&mut self, partition: &Partition) -> Option<WatchStore> {
        let store = self.stores.remove(partition)?;
        self.overview.remove(partition, &StoreSummary::of(&store));
        Some(store)
    }

    /// `None` if there is no such store.
    pub(super) fn edit<T>(&mut self, partition: &Partition, edit: impl FnOnce(&mut WatchStore) -> T) -> Option<T> {
        let store = self.stores.get_mut(partition)?;
        let before = StoreSummary::of(store);
        let result = edit(store);
        let after = StoreSummary::of(store);
        if before != after {
            self.overview.remove(partition, &before);
            self.overview.add(partition, after);
        }
        Some(result)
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
        if namespace.is_none() {
            return self.stores.values().flat_map(|store| store.list(None)).collect();
        }
        let store = self.stores.get(&self.partition_of(namespace));
        store.map(|store| store.list(namespace)).unwrap_or_default()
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
            Query::Served | Query::Synced(_) => Vec::new(),
        }
    }

    /// About one namespace, or with `None`, about all that are watched.
    pub(super) fn sync_state(&self, namespace: Option<&str>) -> SyncState {
        let synced = match namespace {
            None => !self.overview.any(|it| !it.is_synced),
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
        let failing = self.overview.those(|it| it.is_failing).next();
        WatchStatus {
            may_be_stale: self.overview.any(|it| it.may_be_stale),
            lists: self.overview.lists,
            last_error: failing.and_then(|it| self.stores.get(it)?.watch_status.last_error.clone()),
            ..WatchStatus::default()
        }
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
            // A value that the object had and still has is one lookup.
            for value in BTreeSet::from_iter(index.update(change)) {
                for namespace in BTreeSet::from([None, change.key.namespace().map(str::to_owned)]) {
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
