use std::marker::PhantomData;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::with_status::WithStatus;
use crate::model::{ApiError, Object, Readiness, StatusSchema};
use crate::pass::state::ChildKind;

/// A child as it is stored. It is decoded only when you ask.
///
/// ```
/// # use k8s_openapi::api::apps::v1::Deployment;
/// # use kubewright_runtime::{Child, Result};
/// fn ready_pods(deployment: &Child<Deployment>) -> Result<i32> {
///     Ok(deployment.status()?.ready_replicas.unwrap_or(0))
/// }
/// ```
pub struct Child<K> {
    handle: Arc<ChildKind>,
    pub(in crate::author) object: Arc<Object>,
    schema: StatusSchema,
    kind: PhantomData<fn() -> K>,
}

impl<K: DeserializeOwned> Child<K> {
    pub(super) fn new(handle: Arc<ChildKind>, object: Arc<Object>, schema: StatusSchema) -> Self {
        Self {
            handle,
            object,
            schema,
            kind: PhantomData,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.object.key.name()
    }

    /// Its namespace, unless its kind has none.
    pub fn namespace(&self) -> Option<&str> {
        self.object.key.namespace()
    }

    /// Whether it is ready at its current generation, by the rule that the Target's `Ready` uses.
    pub fn is_ready(&self) -> bool {
        self.handle.readiness_of(&self.object, self.schema) == Readiness::Ready
    }

    /// The whole object, without `managedFields`.
    pub fn object(&self) -> Result<K, ApiError> {
        self.object.decode(self.handle.kind())
    }

    /// Its status alone, which is cheaper than [`object`](Self::object). An absent status is the default.
    pub fn status<Via>(&self) -> Result<K::Status, ApiError>
    where
        K: WithStatus<Via>,
    {
        self.status_as()
    }

    /// Like [`status`](Self::status), as a type of your choice, such as for a kind that has no Rust type.
    pub fn status_as<S: DeserializeOwned + Default>(&self) -> Result<S, ApiError> {
        #[derive(Deserialize)]
        struct WithTypedStatus<S> {
            status: Option<S>,
        }
        Ok(self
            .object
            .decode::<WithTypedStatus<S>>(self.handle.kind())?
            .status
            .unwrap_or_default())
    }
}
