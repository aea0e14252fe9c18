//! What Kubewright's other crates need of the runtime, and authors do not. It is not public API.

#![allow(missing_docs)]

use kubewright_internal::description::Finalizer;

use super::Runtime;
pub use super::probe::{CacheContents, Probe};
pub use super::stage::{Stage, StagedController, StagedPass, Staging};
use crate::author::handles::Shared;
use crate::model::Later;
pub use crate::model::{CreatedOnce, Effect};

/// The finalizers that the controllers add.
pub fn finalizers(runtime: &Runtime) -> Vec<Finalizer> {
    let mut finalizers = Vec::new();
    for config in runtime
        .controllers
        .iter()
        .filter(|config| config.definition.origin.is_cluster())
    {
        for name in config.definition.handles.all_finalizers() {
            finalizers.push(Finalizer {
                name: name.clone(),
                resource: config.targets.kind.resource(),
            });
        }
    }
    finalizers
}

/// A plain value that is still to come, such as the flags, and the function that sets it.
pub fn pending<T: Send + Sync + 'static>() -> (Shared<T>, impl Fn(T) + Send + Sync) {
    let value = Later::default();
    (Shared::plain(value.clone()), move |given| value.set(given))
}
