//! Applying objects of any kind.

use std::any::TypeId;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::core::{GroupVersionKind, TypeMeta};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

const MANAGER: &str = "kubewright-test";

pub fn is_namespaced<K: kube::Resource<Scope: 'static>>() -> bool {
    TypeId::of::<K::Scope>() != TypeId::of::<k8s_openapi::ClusterResourceScope>()
}

/// The objects of a YAML or JSON text.
pub fn parse(text: &str) -> Result<Vec<Value>> {
    Ok(kubewright_internal::yaml::values(text.as_bytes())?)
}

/// The object's kind as the cluster serves it, and whether that is namespaced.
pub async fn kind_of(client: &Client, object: &Value) -> Result<(ApiResource, bool)> {
    let types = TypeMeta::deserialize(object).context("the object needs an apiVersion and a kind")?;
    let found = pinned_kind(client, &GroupVersionKind::try_from(&types)?).await;
    let (resource, capabilities) =
        found.with_context(|| format!("the cluster does not serve {} {}", types.api_version, types.kind))?;
    Ok((resource, capabilities.scope == Scope::Namespaced))
}

/// A forced server-side apply that refuses unknown fields. `namespace` is for an object that names none.
///
/// Returns the stored object, and its path.
pub async fn apply(client: &Client, object: &Value, namespace: &str) -> Result<(DynamicObject, String)> {
    let (resource, namespaced) = kind_of(client, object).await?;
    let name = object["metadata"]["name"]
        .as_str()
        .context("the object needs a metadata.name")?;
    let api: Api<DynamicObject> = match namespaced {
        false => Api::all_with(client.clone(), &resource),
        true => Api::namespaced_with(
            client.clone(),
            object["metadata"]["namespace"].as_str().unwrap_or(namespace),
            &resource,
        ),
    };
    let params = PatchParams::apply(MANAGER).force().validation_strict();
    let patch = Patch::Apply(object);
    Ok((
        retry_until_webhooks_answer(async || api.patch(name, &params, &patch).await).await?,
        format!("{}/{name}", api.resource_url()),
    ))
}

/// Retries for a moment while a webhook cannot be called: the API server learns its address and CA through a watch.
pub async fn retry_until_webhooks_answer<T>(request: impl AsyncFn() -> kube::Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match request().await {
            Err(kube::Error::Api(status)) => {
                let unreachable = status.message.contains("webhook") && status.message.contains("Post \"");
                if !unreachable || started.elapsed() > Duration::from_secs(15) {
                    return Err(anyhow::Error::new(*status));
                }
            }
            result => return Ok(result?),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
