use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::decoded::Decoded;
use crate::author::Pass;
use crate::model::{ApiError, ErrorClass, IndexValue};
use crate::store::{IndexId, Query, Source};

/// Finds objects by a value computed from each. A lookup wakes its Target when its answer changes, and only then.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// # use kubewright_runtime::{Index, Pass, Reconciler, Result, Setup, WatchOptions};
/// fn declare<R: Reconciler>(setup: &mut Setup<R>) -> Index<Pod> {
///     let node_of = |pod: &Pod| pod.spec.iter().filter_map(|spec| spec.node_name.clone()).collect();
///     setup.index(WatchOptions::default(), node_of)
/// }
///
/// fn pods_on<T>(by_node: &Index<Pod>, pass: &Pass<T>, node: &str) -> Result<usize> {
///     Ok(by_node.lookup(pass, node)?.len())
/// }
/// ```
pub struct Index<K> {
    source: Arc<Source>,
    index: IndexId,
    decoded: Decoded<K>,
}

impl<K: DeserializeOwned + Send + Sync + 'static> Index<K> {
    pub(in crate::author) fn new(source: Arc<Source>, index: IndexId) -> Self {
        Self {
            source,
            index,
            decoded: Decoded::default(),
        }
    }

    /// The objects with this value in the Target's namespace; or in all, if the Target or `K` has no namespace.
    pub fn lookup<T>(&self, pass: &Pass<T>, value: &str) -> Result<Vec<Arc<K>>, ApiError> {
        let kind = &self.source.kind;
        let read = |value: IndexValue| {
            let namespace = kind.scope(pass.key().namespace()).map(str::to_owned);
            pass.context.read(
                &self.source,
                Query::Indexed {
                    index: self.index,
                    value,
                    namespace,
                },
            )
        };
        // An object whose values are unknown might belong in the answer, so there can be no answer.
        if let Some(unknown) = read(IndexValue::Unknown)?.pop() {
            unknown.decode::<K>(kind)?;
            return Err(ApiError::new(
                ErrorClass::Unreadable,
                format!("the index panicked on {kind} {}", unknown.key),
            ));
        }
        self.decoded.all(&self.source, &read(IndexValue::Is(value.to_owned()))?)
    }
}
