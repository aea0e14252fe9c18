//! One controller: a queue of keys, and the passes that serve it. This layer decides when passes run.

mod config;
mod dispatch;
#[cfg(test)]
mod model_tests;
mod past_passes;
mod progress;
pub(crate) mod relay;
mod report;
mod stats;
mod wakeups;
mod worker;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::join_all;
use kubewright_internal::explanation::PastPass;
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) use self::config::{Config, Pacing, Prerequisite, RateLimit, Subscription};
pub(crate) use self::dispatch::dispatch;
use self::past_passes::PastPasses;
pub(crate) use self::stats::DispatchStats;
pub(crate) use self::wakeups::Wakeups;
use crate::assignment::restarts::Pacer;
use crate::assignment::{Assigner, HeldSlot};
use crate::cluster::Cluster;
use crate::model::{ApiError, Cause, Key, KindInfo, Openings, slot_of};
use crate::pass::run::Runner;
use crate::pass::state::{ControllerContext, Reads};
use crate::queue::Queue;
use crate::store::{Cache, Coverage, ReconcileRequest, Source, SyncState, WatchRole};

/// A controller that has been given a cluster.
pub(crate) struct Controller {
    pub(crate) context: Arc<ControllerContext>,
    pub(crate) runner: Runner,
    pub(crate) assigner: Assigner,
    pub(crate) pacing: Pacing,
    pub(crate) reaches_outside: bool,
    pub(crate) allows_plan: bool,
    pub(crate) is_a_companion: bool,
    pub(crate) timestamp_metrics: bool,
    /// Every cache that must have synced before a pass starts.
    caches: Vec<Arc<Cache>>,
    prerequisites: Vec<Prerequisite>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) stats: DispatchStats,
    /// What each Target is woken for, beside itself and its children.
    reads: Mutex<HashMap<Key, Reads>>,
    past_passes: Mutex<PastPasses>,
    /// See [`Leadership::took_over_at`](crate::assignment::Leadership::took_over_at).
    took_over_at: Mutex<Option<Instant>>,
}

impl Controller {
    /// Subscribes to the cluster's caches. `targets` is the source of the Targets, with the operator's selectors added.
    pub(crate) fn new(
        config: Config,
        cluster: &Arc<Cluster>,
        targets: &Arc<Source>,
        assigner: Assigner,
        pacer: Option<Arc<Pacer>>,
    ) -> Result<Self, ApiError> {
        let Config {
            definition,
            mut subscriptions,
            wakeups,
            ..
        } = config;
        let role = WatchRole::Targets {
            filter: config.target_filter,
        };
        subscriptions.push(Subscription::Wakes {
            source: targets.clone(),
            role,
        });
        let mut caches = Vec::new();
        for subscription in subscriptions {
            caches.push(subscription.join(&cluster.caches, definition.id, &wakeups.queue)?);
        }
        let targets = cluster.caches.get(targets)?.clone();
        wakeups.connect(&targets);
        let context = Arc::new(ControllerContext::new(
            definition,
            cluster.clone(),
            targets,
            wakeups.queue.clone(),
            pacer,
        ));
        Ok(Self {
            runner: Runner::new(&context, config.logic, config.locations, assigner.shard.clone()),
            context,
            assigner,
            pacing: config.pacing,
            reaches_outside: config.reaches_outside,
            allows_plan: config.allows_plan,
            is_a_companion: config.is_a_companion,
            timestamp_metrics: config.timestamp_metrics,
            caches,
            prerequisites: config.prerequisites,
            queue: wakeups.queue,
            stats: DispatchStats::default(),
            reads: Mutex::default(),
            past_passes: Mutex::default(),
            took_over_at: Mutex::default(),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.context.definition.name
    }

    /// The Targets' kind.
    pub(crate) fn kind(&self) -> &KindInfo {
        self.context.kind()
    }

    /// Completes when the caches have synced, and whatever else passes wait for is there.
    pub(crate) async fn prepared(&self) {
        let synced = join_all(self.caches.iter().map(|cache| cache.synced()));
        tokio::join!(
            synced,
            join_all(self.prerequisites.clone()),
            self.context.cluster.crds.compared()
        );
    }

    /// What keeps it from starting, if that is more than a list under way. A list may need our own conversion webhook.
    pub(crate) fn obstacle(&self) -> Option<String> {
        if self.prerequisites.iter().any(|it| it.peek().is_none()) {
            return Some("its Shared state or its config file is not there yet".to_owned());
        }
        let mut unsynced = self.caches.iter().filter(|cache| !cache.is_synced());
        unsynced.find_map(|cache| match cache.watch_status(None).last_error {
            Some(error) if matches!(error.code(), Some(401 | 403 | 404)) => Some(error.to_string()),
            _ => (cache.source.coverage == Coverage::Local).then(|| "its source has not been listed yet".to_owned()),
        })
    }

    /// Lets go of all that only a leader needs, so that a standby's memory does not grow as Targets come and go.
    fn stand_by(&self) {
        self.queue.with(|schedule, _| schedule.close());
        self.context.memory.set_leading(false);
        self.context.fights.lock().forget_all();
        *self.past_passes.lock() = PastPasses::default();
        if let Some(pacer) = &self.context.pacer {
            pacer.stand_by();
        }
        let readers: Vec<Key> = self.reads.lock().keys().cloned().collect();
        for target in readers {
            self.replace_reads(&target, Reads::default(), false);
        }
    }

    /// Queues a pass for everything. Those wait behind new changes, since the last leader has done most of them.
    fn take_the_lead(&self, took_over_at: Option<Instant>) {
        *self.took_over_at.lock() = took_over_at;
        // This only starts the lists. Each pass waits for them.
        self.has_caught_up(None, None);
        self.context.memory.set_leading(true);
        self.queue.with(|schedule, _| schedule.open());
        for key in self.context.known_targets() {
            self.queue.wake(&key, Cause::Start);
        }
    }

    /// Queues a pass for everything in the slots that have been opened between two counts.
    fn take_up_slots(&self, before: &Openings, after: &Openings) {
        for key in self.context.known_targets() {
            let slot = slot_of(&key);
            if before.get(&slot) != after.get(&slot) {
                self.queue.wake(&key, Cause::Start);
            }
        }
    }

    /// Whether every cache has all that the last leader, or the slot's last holder, saw and wrote. Otherwise a child that it
    /// made for a newer Target than we know would look undeclared. Those that do not are listed again.
    fn has_caught_up(&self, namespace: Option<&str>, held_slot: Option<&HeldSlot>) -> bool {
        let Some(since) = held_slot.map(|held_slot| held_slot.since).or(*self.took_over_at.lock()) else {
            return true;
        };
        let is_behind = |cache: &&Arc<Cache>| {
            !cache.catch_up_to(since, namespace)
                || held_slot.is_some_and(|it| !cache.has_listed(it.slot, it.epoch, namespace))
        };
        self.caches.iter().filter(is_behind).count() == 0
    }

    /// Whether a pass has to be put off: a cache is behind or may be stale, or has yet to sync a namespace that has just been added.
    fn must_wait(&self, target: &Key) -> bool {
        let namespace = target.namespace();
        let is_unsynced = |cache: &Arc<Cache>| cache.sync_state(namespace) == SyncState::Unsynced;
        !self.has_caught_up(namespace, None)
            || self.caches.iter().any(is_unsynced)
            || self.context.may_be_stale(namespace)
    }

    /// Why each of its caches that is not current in this namespace is not.
    pub(crate) fn stale_caches(&self, namespace: Option<&str>) -> Vec<String> {
        let reasons: BTreeSet<String> = self
            .caches
            .iter()
            .filter_map(|cache| cache.staleness(namespace))
            .collect();
        reasons.into_iter().collect()
    }

    pub(crate) fn reads_of(&self, target: &Key) -> Reads {
        self.reads.lock().get(target).cloned().unwrap_or_default()
    }

    /// The Target's last few passes, the latest first.
    pub(crate) fn past_passes(&self, target: &Key) -> Vec<PastPass> {
        self.past_passes.lock().of(target, Instant::now())
    }

    /// Makes `reads` what the Target is woken for. With `keep_earlier`, it is still woken for its earlier reads too.
    fn replace_reads(&self, target: &Key, mut reads: Reads, keep_earlier: bool) {
        let earlier = self.reads.lock().remove(target).unwrap_or_default();
        if keep_earlier {
            reads.keep(earlier);
        } else {
            reads.supersede(
                &earlier,
                &ReconcileRequest {
                    controller: self.context.definition.id,
                    key: target.clone(),
                },
            );
        }
        if !reads.is_empty() {
            self.reads.lock().insert(target.clone(), reads);
        }
    }
}
