use std::sync::Arc;

use super::{Cache, Dependent, News, Source};
use crate::key::Key;
use crate::kind::KindInfo;

/// Every cache of a runtime. A response goes into each cache of its kind, so a write through one handle shows in all.
#[derive(Clone, Default)]
pub(crate) struct Caches(Vec<Arc<Cache>>);

impl Caches {
    pub(crate) fn get_or_add(&mut self, source: Source) -> Arc<Cache> {
        // Each controller fills its own cache of Targets that no cluster stores.
        self.0.iter().find(|cache| cache.source == source && source.kind.stored).cloned().unwrap_or_else(|| {
            let cache = Arc::new(Cache::new(source));
            self.0.push(cache.clone());
            cache
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Cache>> {
        self.0.iter()
    }

    fn of<'a>(&'a self, kind: &'a KindInfo) -> impl Iterator<Item = &'a Arc<Cache>> {
        self.iter().filter(move |cache| cache.kind() == kind)
    }

    /// Records what a read found. It is a change like any other, so it wakes the reader too.
    pub(crate) fn learn(&self, kind: &KindInfo, key: &Key, news: &News) {
        self.of(kind).for_each(|cache| cache.written(key, news));
    }

    /// Announces a write that is guarded by the version that `writer` read.
    pub(crate) fn begin_write<'a>(&'a self, kind: &'a KindInfo, key: &'a Key, writer: &'a Dependent) -> Write<'a> {
        self.of(kind).for_each(|cache| cache.state.lock().dependents.begin_write(key, writer));
        Write { caches: self, kind, key, writer, result: None }
    }
}

/// A write under way. If it is dropped unfinished its result is unknown, so every change meanwhile wakes the writer.
pub(crate) struct Write<'a> {
    caches: &'a Caches,
    kind: &'a KindInfo,
    key: &'a Key,
    writer: &'a Dependent,
    result: Option<News>,
}

impl Write<'_> {
    pub(crate) fn finish(mut self, news: News) {
        self.caches.learn(self.kind, self.key, &news);
        self.result = Some(news);
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        for cache in self.caches.of(self.kind) {
            cache.state.lock().dependents.end_write(self.key, self.writer, |version| match (&self.result, version) {
                (Some(News::Stored(object)), Some(version)) => object.version == *version,
                (Some(News::Deleted { .. }), None) => true,
                _ => false,
            });
        }
    }
}
