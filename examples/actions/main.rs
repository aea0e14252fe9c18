//! Long work in the background, for objects from outside Kubernetes.
//!
//! Each JSON file in a directory is an order to scale some Deployments. An order fans out into one action for each, and
//! what happens goes into `journal.txt` there. `cargo xtask dev --example actions -- --orders DIR`, and then:
//! `echo '{"namespace": "default", "deployments": ["web"], "replicas": 3}' > DIR/sale.json`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher;
use kubewright::prelude::*;
use kubewright::{Action, ActionOptions, ActionState, Actions, Direct, External, Shared};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(clap::Args)]
struct Flags {
    /// The directory of orders
    #[arg(long, value_name = "DIR")]
    orders: PathBuf,
}

#[derive(Deserialize, Serialize)]
struct Order {
    namespace: String,
    deployments: Vec<String>,
    replicas: i32,
}

/// One bad file fails the listing, which then changes nothing. Leaving it out would cancel its order.
async fn read_orders(directory: &Path) -> Result<Vec<(String, Order)>> {
    let mut entries = tokio::fs::read_dir(directory).await?;
    let mut orders = Vec::new();
    while let Some(entry) = entries.next_entry().await? {
        if let Some(id) = entry.file_name().to_string_lossy().strip_suffix(".json") {
            let order = serde_json::from_slice(&tokio::fs::read(entry.path()).await?);
            orders.push((id.to_owned(), order.map_err(|error| format!("{id}.json: {error}"))?));
        }
    }
    Ok(orders)
}

#[derive(Clone)]
struct Journal(Arc<Flags>, String);

impl Journal {
    fn write(&self, text: &str) -> Result<()> {
        let mut file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.0.orders.join("journal.txt"))?;
        Ok(file.write_all(format!("{}: {text}\n", self.1).as_bytes())?)
    }
}

struct Scale {
    api: Api<Deployment>,
    name: String,
    replicas: i32,
    journal: Journal,
}

impl Action for Scale {
    async fn run(&self) -> Result<()> {
        self.api
            .patch_scale(
                &self.name,
                &PatchParams::default(),
                &Patch::Merge(json!({"spec": {"replicas": self.replicas}})),
            )
            .await?;
        Ok(())
    }

    async fn check(&self) -> Result<bool> {
        Ok(self
            .api
            .get(&self.name)
            .await?
            .status
            .and_then(|status| status.ready_replicas)
            .unwrap_or(0)
            == self.replicas)
    }

    async fn finish(&self, ending: &ActionState) {
        self.journal
            .write(&format!("{} to {}: {ending:?}", self.name, self.replicas))
            .unwrap_or_else(|error| tracing::error!("{error}"));
    }
}

struct Orders {
    flags: Shared<Flags>,
    deployments: Direct<Deployment>,
    actions: Actions,
    tick: Duration,
}

impl Orders {
    fn new(setup: &mut Setup<Self>, flags: Shared<Flags>, tick: Duration) -> Self {
        let listed = flags.clone();
        // One worker is plenty, since no pass waits for an action.
        setup.workers(1).source(tick, move || {
            let flags = listed.clone();
            async move { read_orders(&flags.get().await.orders).await }
        });
        let actions = setup.actions(ActionOptions::default().retry_period(tick).timeout(tick * 100));
        Self {
            flags,
            deployments: setup.direct(["get", "list", "watch", "patch/scale"]),
            actions,
            tick,
        }
    }
}

impl Reconciler for Orders {
    type Target = External<Order>;

    async fn reconcile(&self, order: &External<Order>, pass: &Pass<External<Order>>) -> Result<Outcome> {
        let api = self.deployments.namespaced(pass, &order.namespace);
        let replicas = order.replicas;
        let journal = Journal(self.flags.get().await, order.id().to_owned());
        let declare = |name: &String| {
            let scale = Scale {
                api: api.clone(),
                name: name.clone(),
                replicas,
                journal: journal.clone(),
            };
            // With the number in its name, a changed order cancels the old action and starts a new one.
            self.actions
                .declare(pass, &format!("{}/{name} to {replicas}", order.namespace), scale)
        };
        let states: Vec<ActionState> = order.deployments.iter().map(declare).collect();
        if !states.contains(&ActionState::Running) {
            journal.write(&format!("over: {states:?}"))?;
            return Ok(Outcome::done());
        }
        // These two end with the first pass that does not declare them.
        let reminded = journal.clone();
        self.actions.timer(pass, "reminder", self.tick * 10, move || {
            std::future::ready(reminded.write("under way"))
        });
        self.actions
            .daemon(pass, "observer", move || note_deletions(api.clone(), journal.clone()));
        Ok(Outcome::done())
    }
}

async fn note_deletions(api: Api<Deployment>, journal: Journal) -> Result<()> {
    let mut events = std::pin::pin!(watcher(api, watcher::Config::default()));
    while let Some(event) = events.try_next().await? {
        if let watcher::Event::Delete(deployment) = event {
            journal.write(&format!("{} was deleted", deployment.metadata.name.unwrap_or_default()))?;
        }
    }
    Ok(())
}

fn operator(tick: Duration) -> Operator {
    let mut operator = Operator::new("order-operator", "example.com");
    let flags = operator.flags();
    operator.controller("order", |setup| Orders::new(setup, flags, tick))
}

fn main() -> std::process::ExitCode {
    operator(Duration::from_secs(2)).main()
}

#[cfg(test)]
mod tests;
