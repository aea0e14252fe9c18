//! The set of caches: first as a plan, which the controllers' setups add to, and then as one cluster's caches.

use std::sync::Arc;

use kube::core::Expression;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Cache, Coverage, IndexId, Indexer, ReconcileRequest, Response, SlotFilter, Source, WritingPass};
use crate::model::{ApiError, ErrorClass, Key, KindInfo, Version};

/// The caches that a cluster is to have.
#[derive(Default)]
pub(crate) struct CachePlan(Vec<PlannedCache>);

struct PlannedCache {
    source: Arc<Source>,
    extra_requirement: Option<Expression>,
    slot_filter: Option<SlotFilter>,
    indexers: Vec<Indexer>,
}

impl CachePlan {
    /// Plans a cache, unless an equal source has one already. The result is what finds that cache later.
    pub(crate) fn add(&mut self, source: Source) -> Arc<Source> {
        self.entry(source).source.clone()
    }

    /// Like `add`, and gives the cache one more index.
    pub(crate) fn add_index(&mut self, source: Source, indexer: Indexer) -> IndexId {
        let indexers = &mut self.entry(source).indexers;
        indexers.push(indexer);
        IndexId(indexers.len() - 1)
    }

    /// Leaves out of a cache the objects that fail `requirement`. This is for the shard, which is known only after the
    /// handles have their sources.
    pub(crate) fn narrow(&mut self, source: &Source, requirement: Expression) {
        self.entry(source.clone()).extra_requirement = Some(requirement);
    }

    /// Leaves out of a cache the objects of other replicas' slots.
    pub(crate) fn filter_by_slot(&mut self, source: &Source, slot_filter: SlotFilter) {
        self.entry(source.clone()).slot_filter = Some(slot_filter);
    }

    fn entry(&mut self, source: Source) -> &mut PlannedCache {
        // Each controller fills its own cache of local Targets, so those are never shared.
        let is_shared = source.coverage != Coverage::Local;
        let found = self.0.iter().position(|planned| is_shared && *planned.source == source);
        let place = found.unwrap_or_else(|| {
            self.0.push(PlannedCache {
                source: Arc::new(source),
                extra_requirement: None,
                slot_filter: None,
                indexers: Vec::new(),
            });
            self.0.len() - 1
        });
        &mut self.0[place]
    }

    /// Empty caches, which no watch feeds yet.
    pub(crate) fn build(&self) -> Caches {
        let build = |planned: &PlannedCache| {
            let mut selector = planned.source.selector.clone();
            selector.extend(planned.extra_requirement.clone());
            Arc::new(Cache::new(
                planned.source.clone(),
                selector,
                planned.slot_filter.clone(),
                planned.indexers.clone(),
            ))
        };
        Caches(Arc::new(CacheList {
            caches: self.0.iter().map(build).collect(),
            adding: Mutex::default(),
            added: Notify::new(),
        }))
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.0.iter().map(|planned| &planned.source)
    }
}

/// Every cache of one cluster. A response goes into each cache of its kind, so a write through one handle shows in all.
#[derive(Clone)]
pub(crate) struct Caches(Arc<CacheList>);

struct CacheList {
    /// It only grows, so a cache can be borrowed without a lock.
    caches: boxcar::Vec<Arc<Cache>>,
    /// It is held while a cache is added, so that no source gets two.
    adding: Mutex<()>,
    added: Notify,
}

impl Caches {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Cache>> {
        self.0.caches.iter().map(|(_, cache)| cache)
    }

    /// The cache of a source that was not planned. If there is none yet, it is added, and its watch starts.
    pub(crate) fn find_or_add(&self, source: Source) -> Arc<Cache> {
        let _one_at_a_time = self.0.adding.lock();
        if let Some(known) = self.iter().find(|cache| *cache.source == source) {
            return known.clone();
        }
        let selector = source.selector.clone();
        let cache = Arc::new(Cache::new(Arc::new(source), selector, None, Vec::new()));
        self.0.caches.push(cache.clone());
        self.0.added.notify_one();
        cache
    }

    /// Completes when a cache has been added. Only the task that starts the watches waits for this.
    pub(crate) async fn added(&self) {
        self.0.added.notified().await;
    }

    /// The cache of a source that [`CachePlan::add`] returned.
    pub(crate) fn get(&self, source: &Arc<Source>) -> Result<&Arc<Cache>, ApiError> {
        self.iter()
            .find(|cache| Arc::ptr_eq(&cache.source, source))
            .ok_or_else(|| {
                let fix = "take it from this operator's own setup";
                ApiError::new(
                    ErrorClass::Misuse,
                    format!("the handle for {} is another operator's; {fix}", source.kind),
                )
            })
    }

    pub(crate) fn of_kind<'a>(&'a self, kind: &'a KindInfo) -> impl Iterator<Item = &'a Arc<Cache>> {
        self.iter().filter(move |cache| cache.kind() == kind)
    }

    /// Takes in what a request found. It is a change like any other, so it also wakes whoever asked.
    pub(crate) fn learn(&self, kind: &KindInfo, key: &Key, response: &Response) {
        for cache in self.of_kind(kind) {
            cache.learn(key, response);
        }
    }

    /// Takes in what a dry run would have stored, so that the rest of a plan's pass sees it as a real one would.
    pub(crate) fn add_dry_run(&self, kind: &KindInfo, key: &Key, response: &Response) {
        for cache in self.of_kind(kind) {
            cache.add_dry_run(key, response);
        }
    }

    /// Announces a write that is guarded by the version that `writer` read. Such a write holds no one else's change,
    /// so its writer need not be woken for it.
    pub(crate) fn begin_write<'a>(
        &'a self,
        kind: &'a KindInfo,
        key: &'a Key,
        writer: Option<WritingPass<'a>>,
    ) -> InFlightWrite<'a> {
        if let Some(writer) = writer {
            for cache in self.of_kind(kind) {
                cache.begin_write(key, writer);
            }
        }
        InFlightWrite {
            caches: self,
            kind,
            key,
            writer: writer.map(|writer| writer.request),
            response: None,
        }
    }
}

/// If this is dropped unfinished, the write's result is unknown, so every change meanwhile wakes the writer.
pub(crate) struct InFlightWrite<'a> {
    caches: &'a Caches,
    kind: &'a KindInfo,
    key: &'a Key,
    writer: Option<&'a ReconcileRequest>,
    response: Option<Response>,
}

impl InFlightWrite<'_> {
    pub(crate) fn finish(mut self, response: Response) {
        self.caches.learn(self.kind, self.key, &response);
        self.response = Some(response);
    }

    /// Whether a change that led to `version`, or with `None` to a deletion, was this very write.
    fn caused(&self, version: Option<&Version>) -> bool {
        match &self.response {
            Some(Response::Stored(object)) => version == Some(&object.version),
            Some(Response::Deleted { .. }) => version.is_none(),
            Some(Response::Unselected(_)) | None => false,
        }
    }
}

impl Drop for InFlightWrite<'_> {
    fn drop(&mut self) {
        let Some(writer) = self.writer else { return };
        for cache in self.caches.of_kind(self.kind) {
            cache.end_write(self.key, writer, |version| self.caused(version));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;

    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;
    use crate::model::{Identity, IndexValue, Object};
    use crate::store::{Query, WatchStore};

    /// The cache's lock is not reentrant, so this would hang if the function ran under it.
    #[test]
    fn an_index_function_runs_outside_the_caches_lock() {
        let kind = KindInfo::of::<ConfigMap>();
        let built = Arc::new(OnceLock::<Arc<Cache>>::new());
        let seen_by_indexer = built.clone();
        let count_objects = move |_: &Object| vec![IndexValue::Is(seen_by_indexer.wait().all().len().to_string())];
        let mut plan = CachePlan::default();
        let index = plan.add_index(Source::new(kind.clone()), Arc::new(count_objects));
        let caches = plan.build();
        let cache = built.get_or_init(|| caches.iter().next().unwrap().clone());
        cache.set_partitions(&[None].into());
        cache.update(&None, WatchStore::clear);

        let json = r#"{"metadata": {"name": "a", "resourceVersion": "2"}}"#;
        let object = Arc::new(Object::parse(json, &Identity::new("op", "a.b")).unwrap());
        caches.learn(&kind, &object.key, &Response::Stored(object.clone()));
        let lookup = Query::Indexed {
            index,
            value: IndexValue::Is("0".into()),
            namespace: None,
        };
        assert_eq!(cache.read(&lookup, None).unwrap().len(), 1);
    }
}
