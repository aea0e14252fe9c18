//! The cache: one per kind, selector and set of namespaces, shared by every controller that asks for it.

mod dependents;
mod object;
mod set;
mod version;
mod view;
pub(crate) mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::core::{Selector, SelectorExt};
use parking_lot::Mutex;

use self::dependents::Dependents;
pub(crate) use self::dependents::{Dependent, Query, Role};
pub(crate) use self::object::{Memo, Meta, Object};
pub(crate) use self::set::Caches;
pub(crate) use self::version::Version;
pub(crate) use self::view::News;
use self::view::{Change, View};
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
    /// Whether it covers every namespace even when the operator is limited to some.
    pub(crate) everywhere: bool,
}

impl Source {
    pub(crate) fn new(kind: KindInfo) -> Self {
        Self { everywhere: !kind.namespaced, kind, selector: Selector::default(), metadata_only: false }
    }
}

/// The namespace of one watch. `None` is the whole cluster.
pub(crate) type Partition = Option<String>;

pub(crate) struct Cache {
    pub(crate) source: Source,
    kind_name: Arc<str>,
    state: Mutex<State>,
    synced: tokio::sync::watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    /// One view for each watch, so that one namespace's relist cannot erase another's objects.
    views: BTreeMap<Partition, View>,
    children: BTreeMap<Key, BTreeSet<Key>>,
    dependents: Dependents,
}

impl State {
    fn partition_of(&self, namespace: Option<&str>) -> Partition {
        namespace.filter(|_| !self.views.contains_key(&None)).map(str::to_owned)
    }

    fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.views.get(&self.partition_of(key.namespace()))?.get(key).cloned()
    }

    fn record(&mut self, changes: &[Change], kind: &Arc<str>, initial: bool) {
        for change in changes {
            let [old, new] = [&change.old, &change.new].map(|object| object.as_ref().and_then(|o| o.owner.as_ref()));
            if old != new {
                if let Some(old) = old
                    && self.children.get_mut(old).is_some_and(|keys| keys.remove(&change.key) && keys.is_empty())
                {
                    self.children.remove(old);
                }
                if let Some(new) = new {
                    self.children.entry(new.clone()).or_default().insert(change.key.clone());
                }
            }
            self.dependents.notify(change, kind, initial);
        }
    }
}

impl Cache {
    fn new(source: Source) -> Self {
        let kind_name = source.kind.api.kind.as_str().into();
        Self { source, kind_name, state: Mutex::default(), synced: tokio::sync::watch::Sender::new(false) }
    }

    pub(crate) fn kind(&self) -> &KindInfo {
        &self.source.kind
    }

    /// Makes the views for an operator limited to `namespaces`, or not limited if there are none.
    pub(crate) fn open(&self, namespaces: &BTreeSet<String>) -> Vec<Partition> {
        let everywhere = self.source.everywhere || namespaces.is_empty();
        let partitions = if everywhere { vec![None] } else { namespaces.iter().cloned().map(Some).collect() };
        self.state.lock().views = partitions.iter().map(|partition| (partition.clone(), View::default())).collect();
        partitions
    }

    pub(crate) fn subscribe(&self, controller: usize, role: Role, queue: &Arc<Queue>) {
        self.state.lock().dependents.subscribe(controller, role, queue);
    }

    pub(crate) fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    pub(crate) async fn synced(&self) {
        // The sender is `self`'s, so the channel cannot close.
        let _ = self.synced.subscribe().wait_for(|synced| *synced).await;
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
        state.children.get(owner).into_iter().flatten().filter_map(|key| state.get(key)).collect()
    }

    /// Answers `query` and registers `reader` for it under one lock, so that no change can fall between the two.
    pub(crate) fn read(&self, query: &Query, reader: Option<&Dependent>) -> Result<Vec<Arc<Object>>, ApiError> {
        let mut state = self.state.lock();
        let namespace = match query {
            Query::Object(key) => key.namespace(),
            Query::List(namespace) => namespace.as_deref(),
        };
        if let Some(namespace) = namespace.filter(|_| !state.views.contains_key(&state.partition_of(namespace))) {
            let fix = "add it with --namespace, or give the handle the option `all_namespaces`";
            let message = format!("{} objects are not watched in the namespace {namespace}; {fix}", self.kind());
            return Err(ApiError::new(Class::Misuse, message));
        }
        if let Some(reader) = reader {
            state.dependents.register(query.clone(), reader);
        }
        if !self.is_synced() {
            return Err(ApiError::new(Class::Unsynced, format!("the cache of {} has not synced yet", self.kind())));
        }
        Ok(match query {
            Query::Object(key) => state.get(key).into_iter().collect(),
            Query::List(_) => state.views.values().flat_map(|view| view.list(namespace)).collect(),
        })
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
        state.record(&changes, &self.kind_name, initial);
        if initial && state.views.values().all(View::is_synced) {
            self.synced.send_replace(true);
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
        self.source.selector.selects_all() || self.source.selector.matches(&object.meta().labels)
    }
}
