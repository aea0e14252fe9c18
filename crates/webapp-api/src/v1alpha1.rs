//! An older version, which nests the container's settings and says `size` for `replicas`.

use std::collections::BTreeMap;

use kubewright_api::{part, resource};

use crate::v1::{self, WebAppStatus};

/// A web application. Prefer v1.
#[resource(group = "demo.example.com", version = "v1alpha1", status = WebAppStatus)]
#[derive(PartialEq)]
pub struct WebAppSpec {
    /// The container of each pod.
    pub container: Container,
    /// How many pods to run.
    #[default(1)]
    pub size: u16,
}

/// One container.
#[part]
#[derive(PartialEq)]
pub struct Container {
    /// The container image.
    pub image: String,
    /// The port that the container listens on.
    #[default(8080)]
    #[schemars(range(min = 1))]
    pub port: u16,
    /// Environment variables.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

impl From<WebApp> for v1::WebApp {
    fn from(WebApp { metadata, spec, status }: WebApp) -> Self {
        let WebAppSpec {
            container: Container { image, port, env },
            size,
        } = spec;
        Self {
            metadata,
            spec: v1::WebAppSpec {
                image,
                replicas: size,
                port,
                config: env,
            },
            status,
        }
    }
}

impl From<v1::WebApp> for WebApp {
    fn from(v1::WebApp { metadata, spec, status }: v1::WebApp) -> Self {
        let v1::WebAppSpec {
            image,
            replicas,
            port,
            config,
        } = spec;
        Self {
            metadata,
            spec: WebAppSpec {
                container: Container {
                    image,
                    port,
                    env: config,
                },
                size: replicas,
            },
            status,
        }
    }
}
