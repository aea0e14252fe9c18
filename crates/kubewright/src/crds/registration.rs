//! What an author has registered for one version of a kind.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition,
};
use kube::core::ApiResource;
use kubewright_api::SchemaError;
use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Storage,
    /// It stands for this YAML, which has all the versions.
    Yaml(&'static str),
    /// Served as it is stored.
    Same,
    /// Served through a conversion to the storage version that this names.
    Converted(fn() -> String),
}

#[derive(Clone, Copy)]
pub(crate) struct Registration {
    /// Called only when a description is needed.
    pub(crate) crd: fn() -> Result<CustomResourceDefinition, SchemaError>,
    /// The same schema without the checks of `crd`, which take time.
    pub(crate) outline: fn() -> Value,
    pub(crate) resource: fn() -> ApiResource,
    pub(crate) name: &'static str,
    pub(crate) version: fn() -> String,
    pub(crate) rust_type: &'static str,
    pub(crate) role: Role,
}

pub(super) fn by_webhook() -> CustomResourceConversion {
    CustomResourceConversion {
        strategy: "Webhook".to_owned(),
        webhook: None,
    }
}
