//! An operator without children or a kind of its own: restarts a Deployment when a ConfigMap or a Secret that it uses changes.
//!
//! `cargo xtask dev --example reloader`, and then `kubectl apply -f examples/reloader/sample.yaml`. Where it may not read Secrets,
//! run it with `--no-watch=secrets`.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, PodTemplateSpec, Secret};
use kubewright::prelude::*;
use kubewright::{Fields, WatchOptions};

/// Only Deployments with this label are restarted.
const OPTED_IN: &str = "example.com/reload=true";
/// On the Deployment: the version of each source that its pods have. A version says nothing of a Secret's value.
const SEEN: &str = "example.com/seen-versions";
/// On its pod template. A new value there restarts the pods.
const RELOADED: &str = "example.com/reloaded-for";

type Versions = BTreeMap<String, String>;

#[derive(Handles)]
#[setup(target_options = WatchOptions::default().labels(OPTED_IN))]
struct Reloader {
    #[watched(metadata_only, switchable)]
    config_maps: Watched<ConfigMap>,
    #[watched(metadata_only, switchable)]
    secrets: Watched<Secret>,
    #[fields(target)]
    deployment: Fields<Deployment>,
}

impl Reloader {
    /// Reading a source is what has the Deployment woken when that changes.
    fn versions(&self, pass: &Pass<Deployment>, pod: &PodTemplateSpec) -> Result<Versions> {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let mut versions = Versions::new();
        for source in containers.flat_map(|container| container.env_from.iter().flatten()) {
            let (name, found) = match (&source.config_map_ref, &source.secret_ref) {
                (Some(it), _) => (
                    format!("configmap/{}", it.name),
                    self.config_maps.metadata(pass, &it.name)?,
                ),
                (_, Some(it)) => (format!("secret/{}", it.name), self.secrets.metadata(pass, &it.name)?),
                _ => continue,
            };
            versions.extend(found.and_then(|it| Some((name, it.resource_version?))));
        }
        Ok(versions)
    }
}

impl Reconciler for Reloader {
    type Target = Deployment;

    async fn reconcile(&self, deployment: &Deployment, pass: &Pass<Deployment>) -> Result<Outcome> {
        let now = self.versions(pass, &deployment.spec.clone().unwrap_or_default().template)?;
        let text = serde_json::to_string(&now)?;
        // With `apply` the mark would be released when the Deployment opts out, and that would restart it once more.
        let mark = |deployment: &mut Deployment| {
            let seen = deployment.annotations_mut().insert(SEEN.to_owned(), text.clone());
            let seen: Versions = seen.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
            if seen
                .iter()
                .any(|(name, old)| now.get(name).is_some_and(|new| new != old))
            {
                let pod = deployment
                    .spec
                    .get_or_insert_default()
                    .template
                    .metadata
                    .get_or_insert_default();
                pod.annotations
                    .get_or_insert_default()
                    .insert(RELOADED.to_owned(), text.clone());
            }
        };
        self.deployment.edit(pass, deployment, mark).await?;
        Ok(Outcome::done())
    }
}

fn operator() -> Operator {
    Operator::new("reloader", "example.com").controller("deployment", Reloader::new)
}

fn main() -> std::process::ExitCode {
    operator().main()
}

#[cfg(test)]
mod tests;
