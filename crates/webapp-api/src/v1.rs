//! The storage version.

use std::collections::BTreeMap;

use kube::CustomResource;
use kubewright_api::StandardStatus;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What to run.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "demo.example.com",
    version = "v1",
    kind = "WebApp",
    namespaced,
    status = "WebAppStatus"
)]
#[kube(schema = "disabled", derive = "JsonSchema")]
#[kube(doc = "A web application: a Deployment, its configuration, and a Service on port 80.")]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Ready")].status"#
))]
#[kube(printcolumn(name = "Pods", type_ = "integer", json_path = ".status.readyReplicas"))]
#[kube(printcolumn(name = "Image", type_ = "string", json_path = ".spec.image"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct WebAppSpec {
    /// The container image. It needs a digest, or a tag other than `latest`.
    pub image: String,
    /// How many pods to run.
    #[serde(default = "default_replicas")]
    pub replicas: u16,
    /// The port that the container listens on.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1))]
    pub port: u16,
    /// Environment variables. Changing one replaces the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub config: BTreeMap<String, String>,
}

/// What is running.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebAppStatus {
    /// How many pods are ready.
    #[serde(default)]
    pub ready_replicas: i32,
    #[serde(flatten)]
    pub standard: StandardStatus,
}

pub(crate) fn default_replicas() -> u16 {
    1
}

pub(crate) fn default_port() -> u16 {
    8080
}
