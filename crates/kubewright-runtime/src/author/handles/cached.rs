use std::sync::Arc;

use super::decoded::Decoded;
use crate::model::{ApiError, Key, Kind, Later};
use crate::store::{Caches, Query, Source};

/// Cached reads outside a pass, for admission hooks and routes. It works on every replica, leading or not.
///
/// A read waits until the cache has synced. It can be a moment behind the API server, so it cannot enforce uniqueness
/// between requests that arrive together.
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// # use kubewright_runtime::{Cached, Result};
/// async fn is_frozen(settings: &Cached<ConfigMap>, namespace: &str) -> Result<bool> {
///     Ok(settings.get(Some(namespace), "change-freeze").await?.is_some())
/// }
/// ```
pub struct Cached<K> {
    source: Arc<Source>,
    caches: Later<Caches>,
    decoded: Decoded<K>,
}

impl<K> Clone for Cached<K> {
    fn clone(&self) -> Self {
        Self {
            source: self.source.clone(),
            caches: self.caches.clone(),
            decoded: self.decoded.clone(),
        }
    }
}

impl<K: Kind> Cached<K> {
    pub(in crate::author) fn new(source: Arc<Source>, caches: Later<Caches>) -> Self {
        Self {
            source,
            caches,
            decoded: Decoded::default(),
        }
    }

    /// One object. The namespace is ignored for a kind that has none.
    pub async fn get(&self, namespace: Option<&str>, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        let key = Key::new(self.source.kind.scope(namespace), name);
        Ok(self.read(Query::Object(key)).await?.pop())
    }

    /// The objects in one namespace, or in all that are watched.
    pub async fn list(&self, namespace: Option<&str>) -> Result<Vec<Arc<K>>, ApiError> {
        self.read(Query::List(self.source.kind.scope(namespace).map(str::to_owned)))
            .await
    }

    async fn read(&self, query: Query) -> Result<Vec<Arc<K>>, ApiError> {
        let caches = self.caches.wait().await;
        let cache = caches.get(&self.source)?;
        cache.synced().await;
        self.decoded.all(&self.source, &cache.read(&query, None)?)
    }
}
