use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kubewright::prelude::*;
use webapp_api::v1::{WebApp, WebAppStatus};

use crate::children::{config_map, deployment, service};

/// Gives each WebApp a Deployment, a Service and, if it has any configuration, a ConfigMap.
#[derive(Handles)]
pub struct WebApps {
    config_maps: Owned<ConfigMap>,
    deployments: Owned<Deployment>,
    services: Owned<Service>,
    status: Status<WebAppStatus>,
}

impl Reconciler for WebApps {
    type Target = WebApp;

    async fn reconcile(&self, app: &WebApp, pass: &Pass<WebApp>) -> Result<Outcome> {
        if !app.spec.config.is_empty() {
            self.config_maps.apply(pass, config_map(app)).await?;
        }
        let rollout = self.deployments.apply(pass, deployment(app)).await?.status()?;
        self.services.apply(pass, service(app)).await?;
        self.status.update(pass, |status| {
            status.ready_replicas = rollout.ready_replicas.unwrap_or(0)
        });
        Ok(Outcome::done())
    }
}
