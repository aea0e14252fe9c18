use std::marker::PhantomData;
use std::sync::Arc;

use kubewright_internal::selector;
use serde::de::DeserializeOwned;

use super::decode_all;
use crate::cache::{Cache, Query, Source};
use crate::error::Class;
use crate::kind::KindInfo;
use crate::{ApiError, Pass};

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
    cache: Arc<Cache>,
    kind: PhantomData<fn() -> K>,
}

impl<K: DeserializeOwned> Watched<K> {
    pub(crate) fn new(cache: Arc<Cache>) -> Self {
        Self { cache, kind: PhantomData }
    }

    /// Whether the cluster serves the kind now. Only an [optional](WatchOptions::optional) one may not be, and it then
    /// has no objects.
    pub fn is_served<T>(&self, pass: &Pass<T>) -> bool {
        pass.state.is_served(&self.cache)
    }

    /// The object of this name in the Target's namespace.
    pub fn get<T>(&self, pass: &Pass<T>, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        Ok(self.read(pass, Query::Object(pass.state.locate(self.cache.kind(), None, name)?))?.pop())
    }

    /// The object of this name in another namespace.
    pub fn get_in<T>(&self, pass: &Pass<T>, namespace: &str, name: &str) -> Result<Option<Arc<K>>, ApiError> {
        Ok(self.read(pass, Query::Object(pass.state.locate(self.cache.kind(), Some(namespace), name)?))?.pop())
    }

    /// The objects in the Target's namespace, by name; or all of them, if the Target or `K` has no namespace.
    pub fn list<T>(&self, pass: &Pass<T>) -> Result<Vec<Arc<K>>, ApiError> {
        let namespace = pass.state.me.key.namespace().filter(|_| self.cache.kind().namespaced);
        self.read(pass, Query::List(namespace.map(str::to_owned)))
    }

    /// The objects in another namespace.
    pub fn list_in<T>(&self, pass: &Pass<T>, namespace: &str) -> Result<Vec<Arc<K>>, ApiError> {
        self.read(pass, Query::List(self.cache.kind().namespaced.then(|| namespace.to_owned())))
    }

    /// The objects in every namespace that is watched.
    pub fn list_all<T>(&self, pass: &Pass<T>) -> Result<Vec<Arc<K>>, ApiError> {
        self.read(pass, Query::List(None))
    }

    /// Like [`get`](Self::get), but if only metadata is cached, as for Secrets, it reads the object from the server.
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
        let kind = self.cache.kind();
        let key = pass.state.locate(kind, namespace, name)?;
        let mut found = pass.state.read(&self.cache, Query::Object(key.clone()))?.pop();
        if found.is_some() && self.cache.source.metadata_only {
            found = pass.state.objects(kind).fetch(&key).await?;
        }
        found.map(|object| object.decode(kind).map(Arc::new)).transpose()
    }

    fn read<T>(&self, pass: &Pass<T>, query: Query) -> Result<Vec<Arc<K>>, ApiError> {
        decode_all(&self.cache, &pass.state.read(&self.cache, query)?)
    }
}

/// Finds objects by a value computed from each. A lookup wakes its Target when its answer changes, and only then.
pub struct Index<K> {
    watched: Watched<K>,
    index: usize,
}

impl<K: DeserializeOwned> Index<K> {
    pub(crate) fn new(cache: Arc<Cache>, index: usize) -> Self {
        Self { watched: Watched::new(cache), index }
    }

    /// The objects with this value in the Target's namespace; or in all, if the Target or `K` has no namespace.
    pub fn lookup<T>(&self, pass: &Pass<T>, value: &str) -> Result<Vec<Arc<K>>, ApiError> {
        let (cache, index) = (&self.watched.cache, self.index);
        let namespace = pass.state.me.key.namespace().filter(|_| cache.kind().namespaced).map(str::to_owned);
        if let Some(unknown) =
            pass.state.read(cache, Query::Indexed { index, value: None, namespace: namespace.clone() })?.pop()
        {
            unknown.decode::<K>(cache.kind())?;
            return Err(ApiError::new(
                Class::Unreadable,
                format!("the index panicked on {} {}", cache.kind(), unknown.key),
            ));
        }
        self.watched.read(pass, Query::Indexed { index, value: Some(value.to_owned()), namespace })
    }
}

/// What a watch covers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WatchOptions {
    labels: String,
    metadata_only: Option<bool>,
    fixed: Option<Option<String>>,
    optional: bool,
}

impl WatchOptions {
    /// Only objects that match this label selector, written as for kubectl: `app=web,tier in (a,b)`.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.labels = selector.into();
        self
    }

    /// Caches only metadata, and leaves it to [`Watched::fetch`] to read an object. This is the default for Secrets.
    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = Some(true);
        self
    }

    /// Caches whole objects, even Secrets.
    pub fn whole_objects(mut self) -> Self {
        self.metadata_only = Some(false);
        self
    }

    /// Watches the whole cluster, even when the operator is limited to some namespaces.
    pub fn all_namespaces(mut self) -> Self {
        self.fixed = Some(None);
        self
    }

    /// Watches only this namespace, whichever the operator is limited to. The RBAC rule is still cluster-wide.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.fixed = Some(Some(namespace.into()));
        self
    }

    /// The cluster may lack the kind. Its watch starts within seconds of its CRD's arrival, and stops when that goes.
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    pub(crate) fn or_whole_objects(mut self) -> Self {
        self.metadata_only.get_or_insert(false);
        self
    }

    pub(crate) fn source(&self, kind: KindInfo, problems: &mut Vec<String>) -> Source {
        let selector = selector::parse(&self.labels).map_err(|problem| problems.push(problem)).unwrap_or_default();
        let metadata_only = self.metadata_only.unwrap_or(kind.is_secret());
        let fixed = if kind.namespaced { self.fixed.clone() } else { Some(None) };
        Source { kind, selector, metadata_only, fixed, optional: self.optional }
    }
}
