use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::child_kind::{ChildKind, ChildLocation};
use super::definition::{Definition, Origin};
use super::memory::Memory;
use crate::assignment::restarts::{Pacer, Participant, TargetId};
use crate::cluster::sites::ConnectionGuard;
use crate::cluster::{Cluster, Live};
use crate::model::{ApiError, Key, KindInfo, Object, Owner, Result};
use crate::pass::actions::ActionRegistry;
use crate::pass::decide::fights::Fights;
use crate::pass::stats::PassStats;
use crate::store::{Cache, Coverage, SyncState, Wake, departed};

/// What the passes of one controller share: its definition, its cluster, and what they remember between them.
pub(crate) struct ControllerContext {
    pub(crate) definition: Definition,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) targets: Arc<Cache>,
    /// It is for what no cache reports, such as the end of an action.
    pub(crate) waker: Arc<dyn Wake>,
    pub(crate) stats: PassStats,
    pub(crate) fights: Mutex<Fights>,
    pub(crate) actions: Arc<ActionRegistry>,
    pub(crate) memory: Arc<Memory>,
    /// Set if its children can have pods, and their restarts are paced.
    pub(crate) pacer: Option<Arc<Pacer>>,
    /// The Targets whose children have lately been deleted, the oldest first. See `children/late.rs`.
    pub(crate) departures: Mutex<HashMap<Key, Vec<Arc<Departure>>>>,
    /// The former controllers that have made backups of notes. It is found out once, as it takes a look at them all.
    pub(crate) former_note_keepers: OnceLock<BTreeSet<String>>,
    /// Setting a reserved condition is a mistake in the code, so one warning is enough.
    pub(crate) has_warned_of_a_condition: AtomicBool,
}

/// One cluster that a Target has been cleaned out of.
pub(crate) struct Departure {
    pub(crate) target: Arc<Object>,
    pub(crate) locations: Vec<ChildLocation>,
    /// The uids of the children that were left on purpose.
    pub(crate) spared: BTreeSet<Box<str>>,
    /// These keep a site watched.
    pub(crate) _guards: Vec<Arc<ConnectionGuard>>,
}

impl ControllerContext {
    pub(crate) fn new(
        definition: Definition,
        cluster: Arc<Cluster>,
        targets: Arc<Cache>,
        waker: Arc<dyn Wake>,
        pacer: Option<Arc<Pacer>>,
    ) -> Self {
        let pacer = pacer.filter(|_| definition.handles.may_restart_pods());
        if let Some(pacer) = &pacer {
            let (targets, waker) = (targets.clone(), waker.clone());
            pacer.add(&definition.name, Participant { targets, waker });
        }
        let actions = ActionRegistry::new(definition.name.clone(), cluster.transport.policy.clone(), waker.clone());
        let context = Self {
            definition,
            cluster,
            targets,
            waker,
            stats: PassStats::default(),
            fights: Mutex::default(),
            actions: Arc::new(actions),
            memory: Arc::default(),
            pacer,
            departures: Mutex::default(),
            former_note_keepers: OnceLock::new(),
            has_warned_of_a_condition: AtomicBool::new(false),
        };
        context.observe_caches();
        context
    }

    fn observe_caches(&self) {
        let memory = self.memory.clone();
        self.targets.observe(move |change, _| memory.observe_target(change));
        if self.definition.origin.is_cluster() {
            for (_, cache) in self.child_caches() {
                let memory = self.memory.clone();
                cache.observe_children(self.definition.manager_hash(), move |change| {
                    memory.observe_child(change)
                });
            }
        }
    }

    /// The Targets' kind.
    pub(crate) fn kind(&self) -> &KindInfo {
        self.targets.kind()
    }

    /// What a pass for `key` would be about. An outside item that has gone gets one last pass, for its children.
    pub(crate) fn target(&self, key: &Key) -> Option<Arc<Object>> {
        if let Some(target) = self.targets.peek(key) {
            return Some(target);
        }
        if !matches!(self.definition.origin, Origin::External) {
            return None;
        }
        departed(
            key,
            self.definition.handles.children_finalizer.as_ref()?,
            &self.cluster.identity,
        )
    }

    pub(crate) fn owner<'a>(&'a self, target: &'a Object) -> Owner<'a> {
        Owner {
            identity: &self.cluster.identity,
            manager: &self.definition.field_manager,
            lineage: &self.definition.lineage,
            kind: self.kind(),
            object: target,
            key: &target.key,
            origin: None,
            withholds_references: false,
            is_in_cluster: self.definition.origin.is_cluster(),
        }
    }

    /// Each handle for children, with its cache.
    pub(crate) fn child_caches(&self) -> impl Iterator<Item = (&Arc<ChildKind>, &Arc<Cache>)> {
        let handles = self.definition.handles.children.iter();
        handles.filter_map(|handle| Some((handle, self.cluster.caches.get(&handle.source).ok()?)))
    }

    /// The cached objects whose owner annotation names `target`, which is no proof that they are its children. Two
    /// handles of one kind see the same objects, so those come twice.
    pub(crate) fn possible_children(&self, target: &Key) -> Vec<(&Arc<ChildKind>, Arc<Object>)> {
        let mut found = Vec::new();
        for (handle, cache) in self.child_caches() {
            found.extend(cache.children_of(target).into_iter().map(|child| (handle, child)));
        }
        found
    }

    /// The Targets, and the keys that only children still name. A key can come more than once.
    pub(crate) fn known_targets(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = self.targets.all().iter().map(|target| target.key.clone()).collect();
        for (_, cache) in self.child_caches() {
            keys.extend(cache.owners(self.definition.manager_hash()));
        }
        keys
    }

    /// Whether a pass in this namespace has to wait. The other caches fail only the passes that read them.
    pub(crate) fn may_be_stale(&self, namespace: Option<&str>) -> bool {
        let mut caches = self.child_caches().map(|(_, cache)| cache).chain([&self.targets]);
        caches.any(|cache| cache.watch_status(namespace).may_be_stale)
    }

    /// Whether the Target's namespace has left the selector since its pass began. The caches drop it one after another.
    pub(crate) fn has_left_our_namespaces(&self, target: &Key) -> bool {
        let follows_them = |cache: &Arc<Cache>| cache.source.coverage == Coverage::OperatorNamespaces;
        let Some(namespace) = target.namespace().filter(|_| follows_them(&self.targets)) else {
            return false;
        };
        let has_dropped_it = |cache: &Arc<Cache>| cache.sync_state(Some(namespace)) == SyncState::NotWatched;
        self.targets.sync_state(Some(namespace)) != SyncState::Synced
            || self
                .cluster
                .caches
                .iter()
                .any(|it| follows_them(it) && has_dropped_it(it))
    }

    /// Whether it is certain that there is no such Target. What came from its namespace was then restored, and is no copy.
    pub(crate) async fn has_gone(&self, target: &Key) -> Result<bool, ApiError> {
        if self.targets.sync_state(target.namespace()) != SyncState::Synced || self.targets.peek(target).is_some() {
            return Ok(false);
        }
        // It may only be outside this operator's selector or shard.
        Ok(Box::pin(self.live_target(target)).await?.is_none())
    }

    pub(crate) async fn live_target(&self, key: &Key) -> Result<Live, ApiError> {
        self.cluster.find_by_list(self.kind(), key).await
    }

    pub(crate) fn id_of(&self, target: &Key) -> TargetId {
        TargetId::new(&self.definition.name, target)
    }
}
