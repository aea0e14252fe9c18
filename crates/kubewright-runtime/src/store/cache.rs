use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::core::{Selector, SelectorExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::contents::Contents;
use super::overview::StoreState;
use super::{
    Change, ControllerId, Indexer, Partition, Phase, Query, ReconcileRequest, Response, SlotFilter, Source, SyncState,
    Wake, WatchRole, WatchStatus, WatchStore, WritingPass,
};
use crate::model::{ApiError, ErrorClass, Key, KindInfo, ManagerHash, Object, Slot, Version};

/// The objects of one source in one cluster.
pub(crate) struct Cache {
    pub(crate) source: Arc<Source>,
    /// The source's selector, and for children the shard's too.
    pub(crate) selector: Selector,
    pub(crate) slot_filter: Option<SlotFilter>,
    indexers: Vec<Indexer>,
    contents: Mutex<Contents>,
    /// Whether the first set of stores has synced. Namespaces that are added later do not reset it.
    first_sync: watch::Sender<bool>,
    /// Tells the reflectors of a kind that was not served that a write to it has succeeded.
    pub(crate) now_served: Notify,
    /// Whether a flag has turned its watch off.
    is_off: AtomicBool,
    /// Every store is to have a list that began at this time or later.
    pub(crate) list_wanted: watch::Sender<Option<Instant>>,
}

impl Cache {
    pub(super) fn new(
        source: Arc<Source>,
        selector: Selector,
        slot_filter: Option<SlotFilter>,
        indexers: Vec<Indexer>,
    ) -> Self {
        let contents = Mutex::new(Contents::new(indexers.len()));
        Self {
            source,
            selector,
            slot_filter,
            indexers,
            contents,
            first_sync: watch::Sender::new(false),
            now_served: Notify::new(),
            is_off: AtomicBool::new(false),
            list_wanted: watch::Sender::new(None),
        }
    }

    pub(crate) fn kind(&self) -> &KindInfo {
        &self.source.kind
    }

    pub(crate) fn subscribe(&self, controller: ControllerId, role: WatchRole, waker: Arc<dyn Wake>) {
        self.contents.lock().handlers.subscribe(controller, role, waker);
    }

    /// `observer` is called under the cache's lock, before anyone is woken. It must be quick and read no cache.
    pub(crate) fn observe(&self, observer: impl Fn(&Change, Phase) + Send + Sync + 'static) {
        self.contents.lock().handlers.observe(Box::new(observer));
    }

    /// Like `observe`, for the changes to what may be children of the controller that has this manager.
    pub(crate) fn observe_children(&self, manager: ManagerHash, observer: impl Fn(&Change) + Send + Sync + 'static) {
        let observer = Box::new(move |change: &Change, _| observer(change));
        self.contents.lock().handlers.observe_children(manager, observer);
    }

    /// Answers `query` and registers `reader` for it under one lock, so that no change can fall between the two.
    pub(crate) fn read(&self, query: &Query, reader: Option<&ReconcileRequest>) -> Result<Vec<Arc<Object>>, ApiError> {
        let mut contents = self.contents.lock();
        if let Some(reader) = reader {
            contents
                .handlers
                .readers
                .register(query.clone(), reader, Instant::now());
        }
        self.require(contents.sync_state(query.namespace()), query.namespace())?;
        Ok(contents.answer(query))
    }

    /// Stops waking `reader` for `query`.
    pub(crate) fn unregister(&self, query: &Query, reader: &ReconcileRequest) {
        self.contents.lock().handlers.readers.unregister(query, reader);
    }

    /// Looks an object up. It is an error if the cache cannot tell whether there is one.
    pub(crate) fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        Ok(self.read(&Query::Object(key.clone()), None)?.pop())
    }

    /// Looks an object up, for a caller that has no need to tell an absent one from an unknown one.
    pub(crate) fn peek(&self, key: &Key) -> Option<Arc<Object>> {
        self.contents.lock().get(key)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Object>> {
        self.contents.lock().list(None)
    }

    /// The Targets that are named by what may be children of the controller that has this manager.
    pub(crate) fn owners(&self, manager: ManagerHash) -> Vec<Key> {
        let contents = self.contents.lock();
        let mut children = contents.list(None);
        children.retain(|child| contents.handlers.may_be_child_of(manager, child));
        children.iter().filter_map(|child| child.owner.clone()).collect()
    }

    /// The objects whose owner annotation names `owner`.
    pub(crate) fn children_of(&self, owner: &Key) -> Vec<Arc<Object>> {
        self.contents.lock().children_of(owner)
    }

    /// About one namespace, or with `None`, about all that are watched.
    pub(crate) fn sync_state(&self, namespace: Option<&str>) -> SyncState {
        self.contents.lock().sync_state(namespace)
    }

    /// Fails unless the cache knows what there is in this namespace, or in all.
    pub(crate) fn require_synced(&self, namespace: Option<&str>) -> Result<(), ApiError> {
        self.require(self.sync_state(namespace), namespace)
    }

    fn require(&self, sync_state: SyncState, namespace: Option<&str>) -> Result<(), ApiError> {
        let kind = self.kind();
        match sync_state {
            SyncState::Synced => Ok(()),
            SyncState::Unsynced => Err(ApiError::new(
                ErrorClass::Unsynced,
                format!("the cache of {kind} has not synced yet"),
            )),
            SyncState::NotWatched => {
                let namespace = namespace.unwrap_or_default();
                let fix = "add it to the operator's namespaces, or give the handle the option `all_namespaces`";
                let message = format!("{kind} objects are not watched in the namespace {namespace}; {fix}");
                Err(ApiError::new(ErrorClass::Misuse, message))
            }
        }
    }

    pub(crate) fn is_synced(&self) -> bool {
        // This is copied out first, because the contents must not be locked while the channel is borrowed.
        let has_synced = *self.first_sync.borrow();
        has_synced && self.sync_state(None) == SyncState::Synced
    }

    pub(crate) async fn synced(&self) {
        // The sender is `self`'s, so the channel cannot close.
        let _ = self.first_sync.subscribe().wait_for(|synced| *synced).await;
    }

    /// About one namespace, or with `None`, about all that are watched.
    pub(crate) fn watch_status(&self, namespace: Option<&str>) -> WatchStatus {
        self.contents.lock().watch_status(namespace)
    }

    /// Why it is not current in this namespace, or with `None`, in any.
    pub(crate) fn staleness(&self, namespace: Option<&str>) -> Option<String> {
        match self.watch_status(namespace) {
            WatchStatus {
                last_error: Some(error),
                ..
            } => Some(error.to_string()),
            WatchStatus { may_be_stale: true, .. } => Some(format!("the watch of {} is being restarted", self.kind())),
            _ if self.sync_state(namespace) == SyncState::Unsynced || (namespace.is_none() && !self.is_synced()) => {
                Some(format!("the first list of {} has not arrived", self.kind()))
            }
            _ => None,
        }
    }

    /// Whether it has been listed since this replica got the slot, and so has all that the last holder wrote. Another
    /// namespace than the Target's is not waited for while its watch fails.
    pub(crate) fn has_listed(&self, slot: Slot, epoch: u64, namespace: Option<&str>) -> bool {
        if self.slot_filter.is_none() {
            return true;
        }
        let contents = self.contents.lock();
        let is_excused = |partition: &Partition| {
            let is_elsewhere = partition.is_some() && partition.as_deref() != namespace;
            let is_failing = |store: &WatchStore| store.watch_status.last_error.is_some();
            is_elsewhere && contents.store(partition).is_some_and(is_failing)
        };
        let lacks_it = |store: &StoreState| store.slots.as_ref().and_then(|slots| slots.get(&slot)) != Some(&epoch);
        !contents.served || contents.overview.those(lacks_it).all(is_excused)
    }

    /// Whether it has everything that was written before `time`. If not, it is listed again, since a watch can lag by any amount
    /// and cannot tell. A kind that has gone is not waited for, nor is another namespace than the Target's while its watch fails.
    pub(crate) fn catch_up_to(&self, time: Instant, namespace: Option<&str>) -> bool {
        self.list_wanted
            .send_if_modified(|wanted| std::mem::replace(wanted, (*wanted).max(Some(time))) < Some(time));
        let contents = self.contents.lock();
        let is_excused = |partition: &Partition| {
            let Some(WatchStore { watch_status, .. }) = contents.store(partition) else {
                return true;
            };
            let is_elsewhere = partition.is_some() && partition.as_deref() != namespace;
            let is_hopeless = |error: &ApiError| is_elsewhere || error.code() == Some(404);
            // A namespace that is new has yet to be listed, and only its own Targets wait for that.
            let is_new = is_elsewhere && watch_status.lists == 0;
            is_new || watch_status.last_error.as_ref().is_some_and(is_hopeless)
        };
        !contents.served || contents.overview.listed_before(time).all(is_excused)
    }

    /// Completes when `catch_up_to` has asked for a later list than this store has begun.
    pub(crate) async fn needs_a_list(&self, partition: &Partition, wanted: &mut watch::Receiver<Option<Instant>>) {
        // The sender is `self`'s, so the channel cannot close.
        while wanted.changed().await.is_ok() {
            let time = *wanted.borrow_and_update();
            if self
                .contents
                .lock()
                .store(partition)
                .is_some_and(|store| store.watch_status.list_began < time)
            {
                return;
            }
        }
    }

    pub(crate) fn edit_watch_status(&self, partition: &Partition, edit: impl FnOnce(&mut WatchStatus)) {
        self.contents
            .lock()
            .edit(partition, |store| edit(&mut store.watch_status));
    }

    pub(crate) fn is_served(&self) -> bool {
        self.contents.lock().served
    }

    /// It is called before any watch starts.
    pub(crate) fn turn_off(&self) {
        self.is_off.store(true, Ordering::Relaxed);
        self.contents.lock().served = false;
    }

    pub(crate) fn is_off(&self) -> bool {
        self.is_off.load(Ordering::Relaxed)
    }

    pub(crate) fn set_served(&self, served: bool) {
        let mut contents = self.contents.lock();
        if contents.served == served {
            return;
        }
        contents.served = served;
        contents.handlers.wake_readers();
        drop(contents);
        let serves = if served { "now serves" } else { "does not serve" };
        tracing::info!("the cluster {serves} the optional kind {}", self.kind());
    }

    pub(crate) fn partitions(&self) -> Vec<Partition> {
        self.contents.lock().partitions().cloned().collect()
    }

    /// The partition that has this namespace's objects, if they are watched.
    pub(crate) fn partition_of(&self, namespace: &str) -> Option<Partition> {
        let contents = self.contents.lock();
        Some(contents.partition_of(Some(namespace))).filter(|it| contents.store(it).is_some())
    }

    /// Opens and closes stores until there are just these. Returns the ones that are new.
    pub(crate) fn set_partitions(&self, wanted: &BTreeSet<Partition>) -> Vec<Partition> {
        let mut contents = self.contents.lock();
        let closed = Vec::from_iter(contents.partitions().filter(|it| !wanted.contains(it)).cloned());
        for partition in &closed {
            let changes = contents.close(partition).unwrap_or_default().clear();
            contents.propagate(&changes, &self.kind().name, Phase::Loading);
        }
        let opened = Vec::from_iter(wanted.iter().filter(|it| contents.store(it).is_none()).cloned());
        opened.iter().for_each(|partition| contents.open(partition));
        // With no namespace to watch, a cache has synced without any store.
        if !closed.is_empty() || wanted.is_empty() {
            self.announce_stores(&contents, &closed);
        }
        opened
    }

    /// These stores have closed or synced, so a read of them may have another answer now.
    fn announce_stores(&self, contents: &Contents, partitions: &[Partition]) {
        let is_synced = contents.sync_state(None) == SyncState::Synced;
        for partition in partitions {
            match partition {
                Some(namespace) => contents.handlers.wake_readers_in(Some(namespace)),
                None => contents.handlers.wake_readers(),
            }
        }
        // Until then, a read of all namespaces fails.
        if is_synced {
            contents.handlers.wake_readers_in(None);
            self.first_sync.send_replace(true);
        }
    }

    /// Computes an object's index values. Every object passes through this before it is put into a store.
    pub(crate) fn index(&self, mut object: Object) -> Arc<Object> {
        object.index_values = self.indexers.iter().map(|indexer| indexer(&object)).collect();
        Arc::new(object)
    }

    /// Edits one store, and wakes whoever depends on what changed.
    pub(crate) fn update(&self, partition: &Partition, edit: impl FnOnce(&mut WatchStore) -> Vec<Change>) {
        let mut contents = self.contents.lock();
        let Some(store) = contents.store(partition) else {
            return;
        };
        let phase = if store.is_synced() {
            Phase::Watching
        } else {
            Phase::Loading
        };
        let slots_before = store.watch_status.slots.clone();
        let mut changes = contents.edit(partition, edit).unwrap_or_default();
        let store = contents.store(partition);
        let has_just_synced = phase == Phase::Loading && store.is_some_and(WatchStore::is_synced);
        let slots_after = store.and_then(|store| store.watch_status.slots.clone());
        if let (Some(slot_filter), Some(before), Some(after)) = (&self.slot_filter, &slots_before, &slots_after)
            && before != after
        {
            // Nothing has happened to an object that only comes or goes with its slot.
            let has_moved = |change: &mut Change| {
                let slot = change
                    .new
                    .as_ref()
                    .or(change.old.as_ref())
                    .and_then(|it| slot_filter.slot(it));
                slot.is_some_and(|slot| before.get(&slot) != after.get(&slot))
            };
            let moved: Vec<Change> = changes.extract_if(.., has_moved).collect();
            contents.propagate(&moved, &self.kind().name, Phase::Loading);
        }
        contents.propagate(&changes, &self.kind().name, phase);
        if has_just_synced {
            self.announce_stores(&contents, std::slice::from_ref(partition));
        }
    }

    pub(super) fn learn(&self, key: &Key, response: &Response) {
        if self.is_off() {
            return;
        }
        let response = self.as_watched(response);
        let partition = self.contents.lock().partition_of(key.namespace());
        self.update(&partition, |store| store.written(key, response));
        if !self.is_served() {
            self.now_served.notify_waiters();
        }
    }

    pub(super) fn add_dry_run(&self, key: &Key, response: &Response) {
        let object = match self.as_watched(response) {
            Response::Stored(object) => Some(object),
            Response::Unselected(_) | Response::Deleted { .. } => None,
        };
        let partition = self.contents.lock().partition_of(key.namespace());
        self.update(&partition, |store| store.add_dry_run(key, object));
    }

    /// Whether this object comes from a dry run, so that the API server has another.
    pub(crate) fn is_from_dry_run(&self, key: &Key) -> bool {
        let contents = self.contents.lock();
        let store = contents.store(&contents.partition_of(key.namespace()));
        store.is_some_and(|store| store.is_from_dry_run(key))
    }

    pub(crate) fn has_dry_runs(&self) -> bool {
        self.contents.lock().overview.any(|it| it.has_dry_runs)
    }

    pub(crate) fn clear_dry_runs(&self) {
        let partitions = Vec::from_iter(self.contents.lock().overview.those(|it| it.has_dry_runs).cloned());
        for partition in partitions {
            self.update(&partition, WatchStore::clear_dry_runs);
        }
    }

    /// A response, in the form that this cache's watch will report it.
    fn as_watched(&self, response: &Response) -> Response {
        match response {
            Response::Stored(object) if !self.selects(object) => Response::Unselected(object.version.clone()),
            Response::Stored(object) if self.source.metadata_only => {
                Response::Stored(self.index(object.metadata_only()))
            }
            Response::Stored(object) if !self.indexers.is_empty() => Response::Stored(self.index(object.duplicate())),
            response => response.clone(),
        }
    }

    fn selects(&self, object: &Object) -> bool {
        let is_in_our_slots = |slot_filter: &SlotFilter| slot_filter.keeps(object, &slot_filter.current());
        (self.selector.selects_all() || self.selector.matches(&object.meta().labels))
            && self.slot_filter.as_ref().is_none_or(is_in_our_slots)
    }

    pub(super) fn begin_write(&self, key: &Key, writer: WritingPass<'_>) {
        self.contents.lock().handlers.begin_write(key, writer);
    }

    pub(super) fn end_write(&self, key: &Key, writer: &ReconcileRequest, is_own: impl Fn(Option<&Version>) -> bool) {
        self.contents.lock().handlers.end_write(key, writer, is_own);
    }
}
