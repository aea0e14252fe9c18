//! A controller inside a tokio program that has other things to do: no scaffold, no server, no flags.
//!
//! The program knows which rack each machine is in, and the controller copies that to a label on each Node. Type
//! `NODE RACK` to tell it, or `quit`. It acts on the cluster that KUBECONFIG names, which needs a namespace `ops`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;
use kubewright::{
    Backoff, Fields, Key, LeaderElection, Outcome, Pass, Reconciler, Result, Runtime, Setup, Trigger, WatchOptions,
};
use parking_lot::RwLock;
use serde_json::json;

/// Racks by node name. It belongs to the host program.
type Inventory = Arc<RwLock<BTreeMap<String, String>>>;

struct Racks {
    inventory: Inventory,
    node: Fields<Node>,
}

impl Racks {
    fn new(setup: &mut Setup<Self>, inventory: Inventory) -> Self {
        setup
            .target_options(WatchOptions::default().labels("!example.com/virtual"))
            // Nodes report their status all the time, and only their labels matter here.
            .target_filter(|old, new| old.labels() != new.labels())
            // A ConfigMap with this label asks for another look at the nodes that its keys name.
            .wake_on(
                WatchOptions::default().labels("example.com/refresh"),
                |_, new: Option<&ConfigMap>| {
                    let names = new
                        .and_then(|request| request.data.as_ref())
                        .into_iter()
                        .flat_map(BTreeMap::keys);
                    names.map(|name| Key::new(None, name)).collect()
                },
            )
            .workers(2)
            .backoff(Backoff::custom(|failures| Duration::from_secs(failures.min(30).into())))
            .rate_limit(20.0, 50)
            .resync(Duration::from_secs(3600));
        Self {
            inventory,
            node: setup.target_fields(),
        }
    }
}

impl Reconciler for Racks {
    type Target = Node;

    async fn reconcile(&self, node: &Node, pass: &Pass<Node>) -> Result<Outcome> {
        let Some(rack) = self.inventory.read().get(&node.name_any()).cloned() else {
            // Declaring no field releases the label, if the node had it.
            return Ok(Outcome::done().recheck_after(Duration::from_secs(300)));
        };
        self.node
            .apply(pass, node, json!({"metadata": {"labels": {"example.com/rack": rack}}}))
            .await?;
        Ok(Outcome::done())
    }
}

fn runtime(inventory: &Inventory, namespace: &str) -> (Runtime, Trigger) {
    let mut trigger = Trigger::default();
    let runtime = Runtime::new("racks", "example.com")
        .namespace(namespace)
        .leader_election(LeaderElection::new(namespace, "racks"))
        .controller("node", |setup| {
            trigger = setup.trigger();
            Racks::new(setup, inventory.clone())
        });
    (runtime, trigger)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let inventory = Inventory::default();
    let (runtime, trigger) = runtime(&inventory, "ops");
    let monitor = runtime.monitor();
    let console = async {
        monitor.synced().await;
        println!("The caches have synced. Type NODE RACK, or quit.");
        let read = move || {
            for line in std::io::stdin()
                .lines()
                .map_while(|line| line.ok().filter(|line| line != "quit"))
            {
                inventory.write().extend(
                    line.split_once(' ')
                        .map(|(node, rack)| (node.to_owned(), rack.to_owned())),
                );
                trigger.wake_all();
            }
        };
        drop(tokio::task::spawn_blocking(read).await);
    };
    // It stops when `console` ends.
    Ok(runtime.run(kube::Client::try_default().await?, console).await?)
}

#[cfg(test)]
mod tests;
