//! Stand-ins for what a local control plane lacks: a scheduler, a kubelet, a storage driver and other projects' controllers.

pub(crate) mod containers;
pub(crate) mod controllers;
pub(crate) mod jobs;
pub(crate) mod kubelet;
pub(crate) mod pods;
pub(crate) mod volumes;
pub(crate) mod workloads;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

const NODE: &str = "simulated";

/// The stand-ins of one control plane. They run on the runtime of the test that started them, and end with the plane.
#[derive(Default)]
pub(crate) struct StandIns {
    tasks: Mutex<JoinSet<()>>,
    simulates_pods: AtomicBool,
    /// The namespaces in which a Job's pods do not end by themselves.
    holding_jobs: Mutex<BTreeSet<String>>,
}

impl StandIns {
    pub(crate) fn hold_jobs(&self, namespace: &str) {
        self.holding_jobs.lock().insert(namespace.to_owned());
    }

    pub(crate) fn simulates_pods(&self) -> bool {
        self.simulates_pods.load(Ordering::Relaxed)
    }

    /// Calls `advance` with each object of a kind, whenever it changes. A failure means that the object has changed or
    /// gone, so another event follows if one is needed.
    fn follow<K, F>(&self, client: &Client, advance: impl Fn(K) -> F + Send + 'static)
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
        F: Future<Output = kube::Result<()>> + Send,
    {
        self.follow_api(Api::all(client.clone()), advance);
    }

    fn follow_api<K, F>(&self, api: Api<K>, advance: impl Fn(K) -> F + Send + 'static)
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
        F: Future<Output = kube::Result<()>> + Send,
    {
        let events = watcher(api, watcher::Config::default());
        let mut objects = events.applied_objects().boxed();
        self.tasks.lock().spawn(async move {
            while let Some(object) = objects.next().await {
                match object {
                    Ok(object) => drop(advance(object).await),
                    Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
                }
            }
        });
    }
}

fn node() -> Value {
    let labels = json!({"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE, "labels": labels}})
}
