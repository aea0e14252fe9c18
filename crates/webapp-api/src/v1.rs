//! The storage version.

use std::collections::BTreeMap;

use kubewright_api::{resource, status};

/// A web application: a Deployment, its configuration, and a Service on port 80.
#[resource(group = "demo.example.com", version = "v1", status = WebAppStatus)]
#[resource(printcolumn(name = "Pods", type_ = "integer", json_path = ".status.readyReplicas"))]
#[resource(printcolumn(name = "Image", type_ = "string", json_path = ".spec.image"))]
#[derive(PartialEq)]
pub struct WebAppSpec {
    /// The container image. It needs a digest, or a tag other than `latest`.
    pub image: String,
    /// How many pods to run.
    #[default(1)]
    pub replicas: u16,
    /// The port that the container listens on.
    #[default(8080)]
    #[schemars(range(min = 1))]
    pub port: u16,
    /// Environment variables. Changing one replaces the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub config: BTreeMap<String, String>,
}

/// What is running.
#[status]
#[derive(PartialEq)]
pub struct WebAppStatus {
    /// How many pods are ready.
    pub ready_replicas: i32,
}
