//! The trait of the types that are versions of a kind.

use kube::{CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// One version of a custom resource.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a version of a custom resource",
    note = "name the type that `#[resource]` generates, not its `Spec`",
    note = "beside `#[kube(schema = \"disabled\")]`, it needs `#[kube(derive = \"JsonSchema\")]`"
)]
pub trait Version:
    Resource<DynamicType = ()> + CustomResourceExt + JsonSchema + DeserializeOwned + Serialize + Send + Sync + 'static
{
}

impl<K> Version for K where
    K: Resource<DynamicType = ()>
        + CustomResourceExt
        + JsonSchema
        + DeserializeOwned
        + Serialize
        + Send
        + Sync
        + 'static
{
}
