//! The objects of one kind in one namespace, as JSON.

use anyhow::{Result, ensure};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kubewright_test::{Cluster, eventually};
use serde_json::{Value, json};

/// Its writes are tried again, as a webhook is away while its replica is replaced.
pub(crate) struct Objects {
    api: Api<DynamicObject>,
    resource: ApiResource,
}

impl Objects {
    pub(crate) fn new(cluster: &Cluster, group: &str, kind: &str, namespace: &str) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let api = match namespace {
            "" => Api::all_with(cluster.client(), &resource),
            _ => Api::namespaced_with(cluster.client(), namespace, &resource),
        };
        Self { api, resource }
    }

    pub(crate) async fn apply(&self, name: &str, mut object: Value) -> Result<()> {
        object["apiVersion"] = json!(self.resource.api_version);
        object["kind"] = json!(self.resource.kind);
        object["metadata"]["name"] = json!(name);
        let (params, patch) = (PatchParams::apply("churn"), Patch::Apply(object));
        eventually(async || Ok(self.api.patch(name, &params, &patch).await.map(drop)?)).await
    }

    /// It may be absent, as a child that has not been made yet is.
    pub(crate) async fn delete(&self, name: &str) -> Result<()> {
        eventually(
            async || match self.api.delete(name, &DeleteParams::background()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                deleted => Ok(deleted.map(drop)?),
            },
        )
        .await
    }

    /// Null if it is absent.
    pub(crate) async fn get(&self, name: &str) -> Result<Value> {
        Ok(json!(self.api.get_opt(name).await?))
    }

    pub(crate) async fn list(&self) -> Result<Vec<Value>> {
        let all = self.api.list(&ListParams::default()).await?;
        Ok(all.iter().map(|it| json!(it)).collect())
    }

    /// Fails unless there are this many, and each is ready. One that is stuck in its deletion is one too many.
    pub(crate) async fn require_ready(&self, count: usize) -> Result<()> {
        let (all, kind) = (self.list().await?, &self.resource.kind);
        for object in &all {
            ensure!(is_ready(object), "{kind} {}: {}", name_of(object), object["status"]);
        }
        ensure!(all.len() == count, "there are {} of {kind}, and not {count}", all.len());
        Ok(())
    }
}

pub(crate) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) fn is_ready(object: &Value) -> bool {
    let status = &object["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        && status["observedGeneration"] == object["metadata"]["generation"]
}
