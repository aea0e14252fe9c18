use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;

use super::decoded::Decoded;
use crate::author::Pass;
use crate::model::{ApiError, WithMetadata};
use crate::store::{Query, Source};

/// Cached reads of objects that the Target does not own.
///
/// Whatever a pass reads, present or not, wakes its Target when it changes. An object that `K` cannot decode is an
/// error, never `None`. With a selector, objects that do not match it are absent.
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Pod};
/// # use kubewright_runtime::*;
/// fn check(settings: &Watched<ConfigMap>, pass: &Pass<Pod>) -> Result<Outcome> {
///     Ok(match settings.get(pass, "settings")? {
///         Some(_) => Outcome::done(),
///         None => Outcome::waiting("NoSettings", "create the ConfigMap `settings`"), // Its creation runs a pass.
///     })
/// }
/// ```
pub struct Watched<K> {
    source: Arc<Source>,
    decoded: Decoded<K>,
}

impl<K: DeserializeOwned + Send + Sync + 'static> Watched<K> {
    pub(in crate::author) fn new(source: Arc<Source>) -> Self {
        Self {
            source,
            decoded: Decoded::default(),
        }
    }

    /// Whether the cluster serves the kind now. Only an [optional](crate::WatchOptions::optional) one may not be, or one whose
    /// watch is [turned off](crate::WatchOptions::switchable). It then has no objects.
    pub fn is_served<T>(&self, pass: &Pass<T>) -> bool {
        pass.context.is_served(&self.source)
    }

    /// The object of this name in the Target's namespace.
    pub fn get<T>(&self, pass: &Pass<T>, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        Ok(self
            .read(pass, Query::Object(pass.context.locate(&self.source.kind, None, name)?))?
            .pop())
    }

    /// The object of this name in another namespace.
    pub fn get_in<T>(&self, pass: &Pass<T>, namespace: &str, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        Ok(self
            .read(
                pass,
                Query::Object(pass.context.locate(&self.source.kind, Some(namespace), name)?),
            )?
            .pop())
    }

    /// The objects in the Target's namespace, by name; or all of them, if the Target or `K` has no namespace.
    pub fn list<T>(&self, pass: &Pass<T>) -> Result<Vec<Arc<K>>, ApiError> {
        let namespace = self.source.kind.scope(pass.key().namespace());
        self.read(pass, Query::List(namespace.map(str::to_owned)))
    }

    /// The objects in another namespace.
    pub fn list_in<T>(&self, pass: &Pass<T>, namespace: &str) -> Result<Vec<Arc<K>>, ApiError> {
        self.read(
            pass,
            Query::List(self.source.kind.scope(Some(namespace)).map(str::to_owned)),
        )
    }

    /// The objects in every namespace that is watched.
    pub fn list_all<T>(&self, pass: &Pass<T>) -> Result<Vec<Arc<K>>, ApiError> {
        self.read(pass, Query::List(None))
    }

    /// The metadata of the object of this name in the Target's namespace. It needs no request, whatever is cached.
    pub fn metadata<T>(&self, pass: &Pass<T>, name: &str) -> Result<Option<ObjectMeta>, ApiError> {
        let key = pass.context.locate(&self.source.kind, None, name)?;
        Ok(self.read_metadata(pass, Query::Object(key))?.pop())
    }

    /// The metadata of what [`list`](Self::list) would give.
    pub fn list_metadata<T>(&self, pass: &Pass<T>) -> Result<Vec<ObjectMeta>, ApiError> {
        let namespace = self.source.kind.scope(pass.key().namespace());
        self.read_metadata(pass, Query::List(namespace.map(str::to_owned)))
    }

    fn read_metadata<T>(&self, pass: &Pass<T>, query: Query) -> Result<Vec<ObjectMeta>, ApiError> {
        let objects = pass.context.read(&self.source, query)?;
        let each = objects
            .iter()
            .map(|object| object.decode::<WithMetadata<ObjectMeta>>(&self.source.kind));
        each.map(|decoded| Ok(decoded?.metadata)).collect()
    }

    /// Like [`get`](Self::get), but if only metadata is cached, as for Secrets, it reads the object from the server.
    /// That is done once for each version, which then stays in memory.
    pub async fn fetch<T>(&self, pass: &Pass<T>, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        self.fetch_from(pass, None, name).await
    }

    /// Like [`fetch`](Self::fetch), in another namespace.
    pub async fn fetch_in<T>(&self, pass: &Pass<T>, namespace: &str, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        self.fetch_from(pass, Some(namespace), name).await
    }

    async fn fetch_from<T>(
        &self,
        pass: &Pass<T>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Arc<K>>, ApiError> {
        let kind = &self.source.kind;
        let key = pass.context.locate(kind, namespace, name)?;
        let found = pass.context.fetch(&self.source, &key).await?;
        found.map(|object| self.decoded.one(kind, &object)).transpose()
    }

    fn read<T>(&self, pass: &Pass<T>, query: Query) -> Result<Vec<Arc<K>>, ApiError> {
        self.decoded.all(&self.source, &pass.context.read(&self.source, query)?)
    }
}
