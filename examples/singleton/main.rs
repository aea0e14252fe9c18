//! One controller for one installation: a Deployment and a DaemonSet, whose images come from a file.
//!
//! `cargo xtask dev --example singleton -- --config examples/singleton/config.yaml`, and then `kubectl get addons -o yaml`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::ConfigMap;
use kubewright::prelude::*;
use kubewright::{Backoff, ConfigFile, Key, OwnedOptions, Shared, Singleton, WatchOptions};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const NAME: &str = "agent";

/// Reports on the installation. The operator creates it.
#[resource(group = "example.com", version = "v1", status = AddonStatus, cluster_scoped)]
struct AddonSpec {}

#[status]
struct AddonStatus {
    /// The images that have finished rolling out, by operand.
    versions: BTreeMap<String, String>,
}

#[derive(clap::Args)]
struct Flags {
    /// The file that names the operands' namespace and images
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    namespace: String,
    server: String,
    node: String,
}

struct Installer {
    config: ConfigFile<Config>,
    addons: Owned<Addon>,
    deployments: Owned<Deployment>,
    daemon_sets: Owned<DaemonSet>,
    overrides: Watched<ConfigMap>,
    status: Status<AddonStatus>,
}

impl Installer {
    fn new(setup: &mut Setup<Self>, flags: Shared<Flags>, backoff: Backoff) -> Self {
        setup.backoff(backoff).retry_limit(15);
        Self {
            config: setup.config_file(async move { flags.get().await.config.clone() }),
            // The Addon's own Ready is what this controller works out, so it must not count as a child's.
            addons: setup.owns_with(OwnedOptions::default().ready_when(|_| true)),
            deployments: setup.owns(),
            daemon_sets: setup.owns(),
            overrides: setup.watches_with(WatchOptions::default().labels("example.com/agent-environment")),
            status: setup.status_on::<Addon>(Key::new(None, NAME)),
        }
    }

    /// Returns whether every operand has rolled out.
    async fn install(&self, pass: &Pass<Singleton>) -> Result<bool> {
        let config = self.config.get().await;
        let overrides = self.overrides.list_in(pass, &config.namespace)?;
        let variables = overrides.iter().flat_map(|map| map.data.iter().flatten());
        let env: Value = variables
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let server = self
            .deployments
            .apply(pass, workload(&config.namespace, "server", &config.server, &env)?)
            .await?;
        let node = self
            .daemon_sets
            .apply(pass, workload(&config.namespace, "node", &config.node, &env)?)
            .await?;

        let operands = [
            ("server", &config.server, server.is_ready()),
            ("node", &config.node, node.is_ready()),
        ];
        let finished = operands
            .iter()
            .filter(|(.., ready)| *ready)
            .map(|(name, image, _)| (name.to_string(), image.to_string()));
        self.status.update(pass, |status| status.versions.extend(finished));
        let available = server.object()?.status.and_then(|status| status.available_replicas) > Some(0);
        self.status.set_condition(
            pass,
            "Available",
            available,
            "Server",
            "whether a server pod is available",
        );
        Ok(operands.iter().all(|(.., ready)| *ready))
    }
}

impl Reconciler for Installer {
    type Target = Singleton;

    async fn reconcile(&self, _: &Singleton, pass: &Pass<Singleton>) -> Result<Outcome> {
        self.addons.apply(pass, Addon::new(NAME, AddonSpec {})).await?;
        let installed = self.install(pass).await;
        self.status.set_condition(
            pass,
            "Progressing",
            matches!(installed, Ok(false)),
            "Rollout",
            "whether an operand is rolling out",
        );
        match installed
            .as_ref()
            .err()
            .map(ToString::to_string)
            .or_else(|| self.config.problem())
        {
            Some(problem) => self.status.set_condition(pass, "Degraded", true, "Failing", &problem),
            None => self.status.set_condition(pass, "Degraded", false, "AsExpected", ""),
        }
        // Nothing has to poll: the rollout's progress wakes the one key.
        installed.map(|_| Outcome::done())
    }
}

/// The part that a Deployment and a DaemonSet have in common.
fn workload<K: DeserializeOwned>(namespace: &str, operand: &str, image: &str, env: &Value) -> Result<K> {
    let labels = json!({"example.com/operand": operand});
    let container = json!({"name": operand, "image": image, "env": env});
    Ok(serde_json::from_value(json!({
        "metadata": {"namespace": namespace, "name": format!("{NAME}-{operand}")},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
    }))?)
}

fn operator(backoff: Backoff) -> Operator {
    let mut operator = Operator::new("addon-operator", "example.com");
    let flags = operator.flags();
    operator
        .crd::<Addon>()
        .controller("installer", |setup| Installer::new(setup, flags, backoff))
}

fn main() -> std::process::ExitCode {
    operator(Backoff::exponential(
        Duration::from_millis(5),
        Duration::from_secs(1000),
    ))
    .main()
}

#[cfg(test)]
mod tests;
