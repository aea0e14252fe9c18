//! The cache: one per kind, selector and set of namespaces, shared by every controller that asks for it.

mod dependents;
mod feed;
mod index;
mod local;
mod object;
mod packed;
pub(crate) mod scope;
mod set;
mod version;
mod view;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use kube::core::{Expression, Selector, SelectorExt};
use parking_lot::Mutex;

use self::dependents::Dependents;
pub(crate) use self::dependents::{Dependent, Query, Role};
use self::index::{Index, Indexer};
pub(crate) use self::local::departed;
pub(crate) use self::object::{Memo, Meta, Object};
pub(crate) use self::set::{Caches, Write};
pub(crate) use self::version::Version;
use self::view::View;
pub(crate) use self::view::{Change, News};
use crate::controller::queue::Queue;
use crate::error::{ApiError, Class};
use crate::key::Key;
use crate::kind::KindInfo;

/// What a cache holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub(crate) kind: KindInfo,
    pub(crate) selector: Selector,
    pub(crate) metadata_only: bool,
    /// Its one watch, or `None` to follow the operator's namespaces.
    pub(crate) fixed: Option<Partition>,
    /// Whether the cluster may lack the kind, which then has no objects.
    pub(crate) optional: bool,
}

impl Source {
    pub(crate) fn new(kind: KindInfo) -> Self {
        let fixed = (!kind.namespaced).then_some(None);
        Self { kind, selector: Selector::default(), metadata_only: false, fixed, optional: false }
    }
}

/// The namespace of one watch. `None` is the whole cluster.
pub(crate) type Partition = Option<String>;

pub(crate) struct Cache {
    pub(crate) source: Source,
    pub(crate) kind_name: Arc<str>,
    /// The source's selector and the shard's, which is known only at the start.
    narrowed: OnceLock<Selector>,
    state: Mutex<State>,
    /// Whether the first set of views has synced. Later namespaces do not reset it.
    synced: tokio::sync::watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    /// One view for each watch, so that one namespace's relist cannot erase another's objects.
    views: BTreeMap<Partition, View>,
    /// Owner and child.
    children: BTreeSet<(Key, Key)>,
    indexes: Vec<Index>,
    dependents: Dependents,
    /// The cluster does not serve this optional kind now.
    unserved: bool,
    /// Why a watch last failed.
    trouble: Option<ApiError>,
}

impl State {
    fn partition_of(&self, namespace: Option<&str>) -> Partition {
        namespace.filter(|_| !self.views.contains_key(&None)).map(str::to_owned)
    }

    fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.views.get(&self.partition_of(key.namespace()))?.get(key).cloned()
    }

    /// `None` if the namespace is not watched.
    fn is_synced_in(&self, namespace: Option<&str>) -> Option<bool> {
        match namespace {
            Some(_) => self.views.get(&self.partition_of(namespace)).map(View::is_synced),
            None => Some(self.views.values().all(View::is_synced)),
        }
    }

    fn record(&mut self, changes: &[Change], kind: &Arc<str>, initial: bool) {
        for change in changes {
            let [old, new] = [&change.old, &change.new].map(|object| object.as_ref().and_then(|o| o.owner.as_ref()));
            if old != new {
                if let Some(old) = old {
                    self.children.remove(&(old.clone(), change.key.clone()));
                }
                self.children.extend(new.map(|new| (new.clone(), change.key.clone())));
            }
            let mut indexed = Vec::new();
            for (index, values) in self.indexes.iter_mut().map(|index| index.record(change)).enumerate() {
                for namespace in [None, change.key.namespace().map(str::to_owned)] {
                    indexed.extend(values.iter().map(|value| Query::Indexed {
                        index,
                        value: value.clone(),
                        namespace: namespace.clone(),
                    }));
                }
            }
            self.dependents.notify(change, indexed, kind, initial);
        }
    }
}

impl Cache {
    pub(crate) fn new(source: Source) -> Self {
        let kind_name = source.kind.api.kind.as_str().into();
        let (narrowed, state, synced) = Default::default();
        Self { source, kind_name, narrowed, state, synced }
    }

    /// Only before the cache runs.
    pub(crate) fn narrow(&self, requirement: Expression) {
        self.narrowed.get_or_init(|| self.source.selector.clone().into_iter().chain([requirement]).collect());
    }

    fn selector(&self) -> &Selector {
        self.narrowed.get().unwrap_or(&self.source.selector)
    }

    pub(crate) fn kind(&self) -> &KindInfo {
        &self.source.kind
    }

    /// Opens and closes views until there are just these. Returns the ones that are new.
    fn set_partitions(&self, wanted: &BTreeSet<Partition>) -> Vec<Partition> {
        let mut state = self.state.lock();
        let closed: Vec<_> = state.views.extract_if(.., |partition, _| !wanted.contains(partition)).collect();
        for (_, mut view) in closed {
            state.record(&view.clear(), &self.kind_name, true);
        }
        let new: Vec<Partition> =
            wanted.iter().filter(|partition| !state.views.contains_key(partition)).cloned().collect();
        state.views.extend(new.iter().map(|partition| (partition.clone(), View::default())));
        self.note_synced(&state);
        new
    }

    pub(crate) fn partitions(&self) -> Vec<Partition> {
        self.state.lock().views.keys().cloned().collect()
    }

    fn note_synced(&self, state: &State) {
        state.dependents.wake_readers();
        if state.is_synced_in(None) == Some(true) {
            self.synced.send_replace(true);
        }
    }

    pub(crate) fn subscribe(&self, controller: usize, role: Role, queue: &Arc<Queue>) {
        self.state.lock().dependents.subscribe(controller, role, queue);
    }

    /// Only before the cache runs. Returns the index's number.
    pub(crate) fn add_index(&self, indexer: Indexer) -> usize {
        let mut state = self.state.lock();
        state.indexes.push(Index::new(indexer));
        state.indexes.len() - 1
    }

    pub(crate) fn is_synced(&self) -> bool {
        *self.synced.borrow() && self.is_synced_in(None) == Some(true)
    }

    /// `None` if the namespace is not watched.
    pub(crate) fn is_synced_in(&self, namespace: Option<&str>) -> Option<bool> {
        self.state.lock().is_synced_in(namespace)
    }

    pub(crate) async fn synced(&self) {
        // The sender is `self`'s, so the channel cannot close.
        let _ = self.synced.subscribe().wait_for(|synced| *synced).await;
    }

    /// Why it has not synced, if that is known.
    pub(crate) fn trouble(&self) -> Option<ApiError> {
        let trouble = self.state.lock().trouble.clone();
        trouble.filter(|_| !self.is_synced())
    }

    pub(crate) fn is_served(&self) -> bool {
        !self.state.lock().unserved
    }

    fn set_served(&self, served: bool) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.unserved, !served) == served {
            state.dependents.wake_readers();
            let serves = if served { "now serves" } else { "does not serve" };
            tracing::info!("the cluster {serves} the optional kind {}", self.kind());
        }
    }

    /// Looks an object up without registering a reader.
    pub(crate) fn peek(&self, key: &Key) -> Option<Arc<Object>> {
        self.state.lock().get(key)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Object>> {
        self.state.lock().views.values().flat_map(|view| view.list(None)).collect()
    }

    /// The objects whose owner annotation names `owner`.
    pub(crate) fn children_of(&self, owner: &Key) -> Vec<Arc<Object>> {
        let state = self.state.lock();
        let owned = state.children.range((owner.clone(), Key::least())..).take_while(|(other, _)| other == owner);
        owned.filter_map(|(_, key)| state.get(key)).collect()
    }

    /// Answers `query` and registers `reader` for it under one lock, so that no change can fall between the two.
    pub(crate) fn read(&self, query: &Query, reader: Option<&Dependent>) -> Result<Vec<Arc<Object>>, ApiError> {
        let mut state = self.state.lock();
        if let Some(reader) = reader {
            state.dependents.register(query.clone(), reader);
        }
        let namespace = match query {
            Query::Object(key) => key.namespace(),
            Query::List(namespace) | Query::Indexed { namespace, .. } => namespace.as_deref(),
        };
        self.check(state.is_synced_in(namespace), namespace)?;
        Ok(match query {
            Query::Object(key) => state.get(key).into_iter().collect(),
            Query::List(_) => state.views.values().flat_map(|view| view.list(namespace)).collect(),
            Query::Indexed { index, value, .. } => {
                let keys = state.indexes.get(*index).into_iter().flat_map(|index| index.lookup(value));
                keys.filter(|key| namespace.is_none() || key.namespace() == namespace)
                    .filter_map(|key| state.get(key))
                    .collect()
            }
        })
    }

    /// Fails unless the cache knows what there is in this namespace, or in all.
    pub(crate) fn require_synced(&self, namespace: Option<&str>) -> Result<(), ApiError> {
        self.check(self.is_synced_in(namespace), namespace)
    }

    fn check(&self, synced: Option<bool>, namespace: Option<&str>) -> Result<(), ApiError> {
        let (kind, namespace) = (self.kind(), namespace.unwrap_or_default());
        match synced {
            Some(true) => Ok(()),
            Some(false) => Err(ApiError::new(Class::Unsynced, format!("the cache of {kind} has not synced yet"))),
            None => {
                let fix = "add it to the operator's namespaces, or give the handle the option `all_namespaces`";
                Err(ApiError::new(
                    Class::Misuse,
                    format!("{kind} objects are not watched in the namespace {namespace}; {fix}"),
                ))
            }
        }
    }

    pub(crate) fn unregister(&self, query: &Query, reader: &Dependent) {
        self.state.lock().dependents.unregister(query, reader);
    }

    /// Edits one view, and wakes whoever depends on what changed.
    fn update(&self, partition: &Partition, edit: impl FnOnce(&mut View) -> Vec<Change>) {
        let mut state = self.state.lock();
        let Some(view) = state.views.get_mut(partition) else { return };
        let initial = !view.is_synced();
        let changes = edit(view);
        let just_synced = initial && view.is_synced();
        state.record(&changes, &self.kind_name, initial);
        if just_synced {
            self.note_synced(&state);
        }
    }

    /// Takes in a response, in the form that this cache's watch will report it.
    fn written(&self, key: &Key, news: &News) {
        let news = match news {
            News::Stored(object) if !self.selects(object) => News::Unselected(object.version.clone()),
            News::Stored(object) if self.source.metadata_only => News::Stored(Arc::new(object.metadata_only())),
            news => news.clone(),
        };
        let partition = self.state.lock().partition_of(key.namespace());
        self.update(&partition, |view| view.written(key, news));
    }

    fn selects(&self, object: &Object) -> bool {
        self.selector().selects_all() || self.selector().matches(&object.meta().labels)
    }
}

#[cfg(test)]
mod model_tests;
