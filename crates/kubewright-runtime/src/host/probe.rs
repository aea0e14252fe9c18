//! What the test kit sees of a running runtime, so that it can tell that the work is done without waiting for silence.
//! It is not public API.

#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::core::{ApiResource, Selector};

use super::{Monitor, Runtime, sites};
use crate::model::{Clock, Key, longest_jitter};
use crate::queue::{Queue, Schedule};
use crate::store::{Cache, Caches, Coverage};
use crate::transport::LinkState;

/// What one cache holds.
pub struct CacheContents {
    pub kind: ApiResource,
    pub namespaced: bool,
    pub selector: Selector,
    /// `None` stands for every namespace.
    pub namespaces: Vec<Option<String>>,
    pub versions: BTreeMap<Key, String>,
}

impl CacheContents {
    fn of(cache: &Cache) -> Self {
        let objects = cache.all();
        let versions = objects
            .iter()
            .map(|it| (it.key.clone(), it.version.as_str().to_owned()));
        Self {
            kind: cache.kind().api.clone(),
            namespaced: cache.kind().namespaced,
            selector: cache.selector.clone(),
            namespaces: cache.partitions(),
            versions: versions.collect(),
        }
    }
}

#[derive(Clone)]
pub struct Probe(Monitor);

impl Probe {
    /// Also makes `now` the runtime's time of day.
    pub fn attach(runtime: &mut Runtime, now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        runtime.declarations.environment.clock = Clock::new(now);
        Self(runtime.monitor())
    }

    fn queues(&self) -> Vec<std::sync::Arc<Queue>> {
        let controllers = self.0.started.get().map(|started| started.controllers.clone());
        controllers.iter().flatten().map(|it| it.queue.clone()).collect()
    }

    /// The caches of the kinds that the cluster serves, or `None` while any cache is not current.
    pub fn caches(&self) -> Option<Vec<CacheContents>> {
        let started = self.0.started.get()?;
        let mut all = vec![started.cluster.caches.clone()];
        for connection in sites::pools(&started.controllers).flat_map(|pool| pool.connections()) {
            match connection.look() {
                (LinkState::Up, Some(reached)) => all.push(reached.cluster.caches.clone()),
                (LinkState::Down(_), _) => {}
                _ => return None,
            }
        }
        let caches = || all.iter().flat_map(Caches::iter);
        if caches().any(|cache| cache.staleness(None).is_some()) {
            return None;
        }
        // A kind that has just come to be served has objects before its watch says so.
        let is_served = |cache: &Cache| cache.is_served() || !cache.all().is_empty();
        let served = caches().filter(|cache| cache.source.coverage != Coverage::Local && is_served(cache));
        Some(served.map(|cache| CacheContents::of(cache)).collect())
    }

    /// The kinds of the controllers' Targets.
    pub fn target_kinds(&self) -> Vec<ApiResource> {
        let controllers = self.0.started.get().map(|started| started.controllers.clone());
        let authors = controllers.iter().flatten().filter(|it| !it.is_a_companion);
        authors.map(|it| it.kind().api.clone()).collect()
    }

    pub fn is_leader(&self) -> bool {
        self.0.is_leader()
    }

    /// Whether this replica leads, and has no pass to run before something changes or a timer is due. Whoever asks is
    /// waiting for that, so the wakes that wait for others are let go.
    pub fn is_idle(&self) -> bool {
        let is_idle = |queue: &Queue| {
            queue.with(|schedule, now| {
                schedule.hurry_merged_wakes(now);
                schedule.is_idle()
            })
        };
        let started = self.0.started.get();
        let mut controllers = started.iter().flat_map(|it| &it.controllers);
        self.0.is_leader() && controllers.all(|it| is_idle(&it.queue) && !it.context.memory.has_progress())
    }

    /// Runs each retry and recheck now. Returns false if there is none.
    pub fn hurry(&self) -> bool {
        let hurried: Vec<bool> = self.queues().iter().map(|queue| queue.with(Schedule::hurry)).collect();
        hurried.contains(&true)
    }

    /// Brings the retries and rechecks forward, as if this much time had passed.
    pub fn skip(&self, time: Duration) {
        // A recheck after just this time is due too.
        let time = time.saturating_add(longest_jitter(time));
        for queue in self.queues() {
            queue.with(|schedule, now| schedule.skip(time, now));
        }
    }
}
