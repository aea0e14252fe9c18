use std::marker::PhantomData;
use std::sync::Arc;

use super::decode_all;
use crate::cache::{Cache, Query};
use crate::key::Key;
use crate::{ApiError, Kind};

/// Cached reads outside a pass, for admission hooks and routes. It works on every replica, leading or not.
///
/// A read waits until the cache has synced. It can be a moment behind the API server, so it cannot enforce uniqueness
/// between requests that arrive together.
pub struct Cached<K> {
    cache: Arc<Cache>,
    kind: PhantomData<fn() -> K>,
}

impl<K> Clone for Cached<K> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), kind: PhantomData }
    }
}

impl<K: Kind> Cached<K> {
    pub(crate) fn new(cache: Arc<Cache>) -> Self {
        Self { cache, kind: PhantomData }
    }

    /// One object. The namespace is ignored for a kind that has none.
    pub async fn get(&self, namespace: Option<&str>, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        let key = Key::new(namespace.filter(|_| self.cache.kind().namespaced), name);
        Ok(self.read(Query::Object(key)).await?.pop())
    }

    /// The objects in one namespace, or in all that are watched.
    pub async fn list(&self, namespace: Option<&str>) -> Result<Vec<Arc<K>>, ApiError> {
        self.read(Query::List(namespace.filter(|_| self.cache.kind().namespaced).map(str::to_owned))).await
    }

    async fn read(&self, query: Query) -> Result<Vec<Arc<K>>, ApiError> {
        self.cache.synced().await;
        decode_all(&self.cache, &self.cache.read(&query, None)?)
    }
}
