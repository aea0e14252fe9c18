use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::actions::Register;
use super::children::ChildKind;
use super::fights::Fights;
use super::handover::Arrivals;
use super::late::Departures;
use super::memory::Memory;
use super::stats::PassStats;
use super::takeover::Inheritance;
use super::{Definition, Origin};
use crate::assignment::{Shard, Share};
use crate::cluster::Cluster;
use crate::model::{Key, KindInfo, Object, Owner};
use crate::store::{Cache, Wake, departed};

/// What the passes of one controller share: its definition, its cluster, and what they remember between them.
pub(crate) struct Runner {
    pub(crate) definition: Definition,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) targets: Arc<Cache>,
    /// Set if the Targets are split between several processes.
    pub(crate) shard: Option<Shard>,
    /// Set if the replicas share the slots.
    pub(crate) share: Option<Arc<Share>>,
    pub(super) waker: Arc<dyn Wake>,
    pub(crate) stats: PassStats,
    pub(crate) fights: Mutex<Fights>,
    pub(crate) actions: Arc<Register>,
    pub(crate) memory: Arc<Memory>,
    pub(super) arrivals: Arc<Arrivals>,
    pub(super) inheritance: Inheritance,
    pub(super) departures: Departures,
    /// Setting a reserved condition is a mistake in the code, so one warning is enough.
    pub(super) has_warned_of_a_condition: AtomicBool,
}

impl Runner {
    /// `waker` is for what no cache reports, such as the end of an action.
    pub(crate) fn new(
        definition: Definition,
        cluster: Arc<Cluster>,
        targets: Arc<Cache>,
        shard: Option<Shard>,
        share: Option<Arc<Share>>,
        waker: Arc<dyn Wake>,
    ) -> Self {
        let actions = Register::new(definition.name.clone(), cluster.transport.policy.clone(), waker.clone());
        let runner = Self {
            definition,
            cluster,
            targets,
            shard,
            share,
            waker,
            stats: PassStats::default(),
            fights: Mutex::default(),
            has_warned_of_a_condition: AtomicBool::new(false),
            actions: Arc::new(actions),
            memory: Arc::default(),
            arrivals: Arc::default(),
            inheritance: Inheritance::default(),
            departures: Departures::default(),
        };
        runner.feed_memory();
        runner
    }

    fn feed_memory(&self) {
        let memory = self.memory.clone();
        self.targets.observe(move |change, _| memory.observe_target(change));
        if self.definition.origin.is_cluster() {
            for (_, cache) in self.child_caches() {
                let memory = self.memory.clone();
                cache.observe(move |change, _| memory.observe_child(change));
            }
        }
    }

    /// Has each Target that enters this shard gather its children before its first pass.
    pub(crate) fn follow_arrivals(&self) {
        if self.shard.is_some() {
            let arrivals = self.arrivals.clone();
            self.targets.observe(move |change, _| arrivals.observe(change));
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
            kind: self.kind(),
            object: target,
            key: &target.key,
            origin: None,
            withholds_references: false,
            is_in_cluster: self.definition.origin.is_cluster(),
        }
    }

    /// Each handle for children, with its cache.
    pub(super) fn child_caches(&self) -> impl Iterator<Item = (&Arc<ChildKind>, &Arc<Cache>)> {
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
            keys.extend(cache.all().iter().filter_map(|child| child.owner.clone()));
        }
        keys
    }

    /// Whether a child or a Target has this process's shard label.
    pub(super) fn is_in_shard(&self, object: &Object) -> bool {
        self.shard.as_ref().is_none_or(|shard| shard.holds(object))
    }
}
