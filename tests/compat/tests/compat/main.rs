//! What a release leaves outside the program: the objects in clusters, and the routes and metrics that others call.

#![allow(
    clippy::unit_arg,
    reason = "`Ok(ensure!(..))` is the shortest check for `eventually`"
)]

mod served;
mod stored;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kubewright_test::{Cluster, eventually};
use serde_json::{Value, json};

const OPERATOR: &str = env!("CARGO_BIN_EXE_frozen-operator");

fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn api(cluster: &Cluster, api_version: &str, kind: &str, namespace: &str) -> kube::Api<DynamicObject> {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    kube::Api::namespaced_with(
        cluster.client(),
        namespace,
        &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
    )
}

fn site(namespace: &str, name: &str, image: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "frozen.example.com/v1", "kind": "Site", "metadata": metadata, "spec": {"image": image}})
}

fn account(namespace: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": "site"}})
        .to_string()
}

async fn wait_ready(cluster: &Cluster, kind: &str, namespace: &str, name: &str) -> Result<()> {
    eventually(async || {
        let target = api(cluster, "frozen.example.com/v1", kind, namespace).get(name).await?;
        let mut conditions = target.data["status"]["conditions"].as_array().into_iter().flatten();
        ensure!(
            conditions.any(|it| it["type"] == "Ready" && it["status"] == "True"),
            "{}",
            target.data
        );
        Ok(())
    })
    .await
}
