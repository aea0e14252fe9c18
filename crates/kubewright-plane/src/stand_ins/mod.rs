//! Stand-ins for what a local control plane lacks: a scheduler, a kubelet, a storage driver and other projects' controllers.

pub mod containers;
pub mod controllers;
pub mod jobs;
pub mod kubelet;
pub mod pods;
pub mod volumes;
pub mod workloads;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use kube::{Api, Client, Resource};
use kubewright_internal::watch::{Seen, list_and_watch};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

const NODE: &str = "simulated";

/// The stand-ins of one control plane. They run on the runtime of the test that started them, and end with the plane.
#[derive(Default)]
pub struct StandIns {
    tasks: Mutex<JoinSet<()>>,
    simulates_pods: AtomicBool,
    /// The namespaces in which a Job's pods do not end by themselves.
    holding_jobs: Mutex<BTreeSet<String>>,
}

impl StandIns {
    pub fn hold_jobs(&self, namespace: &str) {
        self.holding_jobs.lock().insert(namespace.to_owned());
    }

    pub fn simulates_pods(&self) -> bool {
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
        self.tasks.lock().spawn(async move {
            loop {
                let mut events = list_and_watch(api.clone(), "");
                while let Some(Ok(seen)) = events.next().await {
                    let objects = match seen {
                        Seen::Listed(objects) => objects,
                        Seen::Changed(object) => vec![object],
                        Seen::Deleted(_) => continue,
                    };
                    for object in objects {
                        drop(advance(object).await);
                    }
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
    }
}

fn node() -> Value {
    let labels = json!({"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE, "labels": labels}})
}
