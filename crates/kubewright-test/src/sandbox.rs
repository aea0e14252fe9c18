use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::events::v1::Event;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use kubewright::Kind;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::{Clock, Result, eventually};
use kubewright_plane::objects::{self, retry_until_webhooks_answer};
use kubewright_plane::stand_ins::{jobs, pods};

/// False if a sandbox of this process has had the name. A generated name is unique only in its own cluster, but the tests of
/// several clusters may share an outside system, and tell their things apart there by the namespace.
fn reserve(name: &str) -> bool {
    static USED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    USED.lock().insert(name.to_owned())
}

/// One test's namespace. Names are in it, unless they are written as `namespace/name` or their kind has no namespace.
/// A wait that gives up shows the object.
#[derive(Clone)]
pub struct Sandbox {
    cluster: Connection,
    name: String,
    /// The paths of the objects that were applied through this.
    applied: Arc<Mutex<BTreeSet<String>>>,
}

impl Sandbox {
    pub(crate) async fn create(cluster: Connection) -> Result<Self> {
        let metadata = ObjectMeta {
            generate_name: Some("test-".to_owned()),
            ..ObjectMeta::default()
        };
        let api = Api::all(cluster.client());
        let namespace = Namespace {
            metadata,
            ..Namespace::default()
        };
        let name = loop {
            let created: Namespace =
                retry_until_webhooks_answer(async || api.create(&PostParams::default(), &namespace).await).await?;
            if reserve(&created.name_any()) {
                break created.name_any();
            }
        };
        Ok(Self {
            cluster,
            name,
            applied: Arc::default(),
        })
    }

    /// The namespace's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The clock of the operators that run on this sandbox's `Cluster`. In a sweep, each run has its own.
    pub fn clock(&self) -> &Clock {
        &self.cluster.clock
    }

    pub(crate) fn with_its_own_clock(mut self) -> Self {
        self.cluster.clock = Clock::default();
        self
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.cluster.client()
    }

    /// Creates or updates an object by server-side apply, and returns it as it is stored.
    pub async fn apply<K: Kind>(&self, object: &K) -> Result<K> {
        let mut object = serde_json::to_value(object)?;
        kubewright_internal::json::drop_nulls(&mut object);
        decode(&self.apply_value(&object).await?)
    }

    async fn apply_value(&self, object: &Value) -> Result<DynamicObject> {
        let (stored, path) = objects::apply(&self.cluster.client(), object, &self.name).await?;
        self.applied.lock().insert(path);
        Ok(stored)
    }

    pub(crate) fn applied(&self) -> BTreeSet<String> {
        self.applied.lock().clone()
    }

    /// Applies each document of a YAML or JSON text. An unknown field is an error.
    pub async fn apply_yaml(&self, text: &str) -> Result<()> {
        for object in objects::parse(text)? {
            self.apply_value(&object).await?;
        }
        Ok(())
    }

    /// Changes an object by a JSON merge patch.
    pub async fn patch<K: Kind>(&self, name: &str, patch: Value) -> Result<K> {
        let ((api, name), patch) = (self.locate::<K>(name), Patch::Merge(patch));
        decode(&retry_until_webhooks_answer(async || api.patch(name, &PatchParams::default(), &patch).await).await?)
    }

    /// The same for its status, as in `{"status": {"phase": "Bound"}}`. It stands in for a controller that is not there.
    pub async fn patch_status<K: Kind>(&self, name: &str, patch: Value) -> Result<K> {
        let ((api, name), patch) = (self.locate::<K>(name), Patch::Merge(patch));
        decode(
            &retry_until_webhooks_answer(async || api.patch_status(name, &PatchParams::default(), &patch).await)
                .await?,
        )
    }

    /// Starts to delete an object.
    pub async fn delete<K: Kind>(&self, name: &str) -> Result<()> {
        let (api, name) = self.locate::<K>(name);
        retry_until_webhooks_answer(async || api.delete(name, &DeleteParams::background()).await)
            .await
            .map(drop)
    }

    /// The object, if it exists now.
    pub async fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        let (api, name) = self.locate::<K>(name);
        retry_until_webhooks_answer(async || api.get_opt(name).await)
            .await?
            .as_ref()
            .map(decode)
            .transpose()
    }

    /// Waits until the object exists and `holds`.
    pub async fn wait_for<K: Kind>(&self, name: &str, holds: impl Fn(&K) -> bool) -> Result<K> {
        self.wait::<K>(name, |object| {
            serde_json::from_value(object.clone()).is_ok_and(|object| holds(&object))
        })
        .await
    }

    /// Waits until the object is `Ready` at its current generation.
    pub async fn wait_ready<K: Kind>(&self, name: &str) -> Result<K> {
        self.wait_condition(name, "Ready", "True").await
    }

    /// Waits until a condition has this status, or this reason, at the object's current generation.
    pub async fn wait_condition<K: Kind>(&self, name: &str, type_: &str, status_or_reason: &str) -> Result<K> {
        let holds = |object: &Value| {
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            conditions
                .find(|condition| condition["type"] == type_)
                .is_some_and(|condition| {
                    let observed = condition
                        .get("observedGeneration")
                        .or(object["status"].get("observedGeneration"));
                    (condition["status"] == status_or_reason || condition["reason"] == status_or_reason)
                        && observed.is_none_or(|observed| *observed == object["metadata"]["generation"])
                })
        };
        self.wait(name, holds)
            .await
            .with_context(|| format!("{type_} is not {status_or_reason}"))
    }

    /// Waits until the object does not exist.
    pub async fn wait_gone<K: Kind>(&self, name: &str) -> Result<()> {
        let (api, name) = self.locate::<K>(name);
        eventually(async || match api.get_opt(name).await? {
            Some(object) => bail!("{} {name} is still there:\n{}", K::kind(&()), show::<K>(object)),
            None => Ok(()),
        })
        .await
    }

    /// The Events about objects of this name, so far.
    pub async fn events(&self, name: &str) -> Result<Vec<Event>> {
        let (namespace, name) = self.split(name);
        let mut events = Api::<Event>::namespaced(self.cluster.client(), namespace)
            .list(&ListParams::default())
            .await?
            .items;
        events.retain(|event| {
            event
                .regarding
                .as_ref()
                .is_some_and(|object| object.name.as_deref() == Some(name))
        });
        Ok(events)
    }

    /// Makes a simulated pod unready, or ready again. It waits until the pod is running.
    pub async fn set_pod_ready(&self, name: &str, ready: bool) -> Result<()> {
        let (namespace, name) = self.split(name);
        pods::set_ready(&Api::namespaced(self.client(), namespace), name, ready).await
    }

    /// From now on, the simulated pods of this namespace's Jobs keep running until `succeed_job` or `fail_job`.
    pub fn hold_jobs(&self) -> Result<()> {
        self.cluster.plane()?.stand_ins.hold_jobs(&self.name);
        Ok(())
    }

    /// Waits for a Job that is held, and lets its pods succeed until it is complete.
    pub async fn succeed_job(&self, name: &str) -> Result<()> {
        let (namespace, name) = self.split(name);
        jobs::finish(&self.client(), namespace, name, jobs::JobResult::Complete).await
    }

    /// Waits for a Job that is held, and fails it as if its retries were used up.
    pub async fn fail_job(&self, name: &str) -> Result<()> {
        let (namespace, name) = self.split(name);
        jobs::finish(&self.client(), namespace, name, jobs::JobResult::Failed).await
    }

    async fn wait<K: Kind>(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Result<K> {
        let (kind, (api, name)) = (K::kind(&()), self.locate::<K>(name));
        let object = eventually(async || {
            let object = api
                .get_opt(name)
                .await?
                .with_context(|| format!("{kind} {name} does not exist"))?;
            ensure!(
                holds(&json!(object)),
                "{kind} {name} is not as expected:\n{}",
                show::<K>(object)
            );
            Ok(object)
        });
        decode(&object.await?)
    }

    fn split<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.name, name))
    }

    fn locate<'a, K: Kind>(&'a self, name: &'a str) -> (Api<DynamicObject>, &'a str) {
        let client = self.cluster.client();
        let resource = ApiResource::erase::<K>(&());
        if !objects::is_namespaced::<K>() {
            return (Api::all_with(client, &resource), name);
        }
        let (namespace, name) = self.split(name);
        (Api::namespaced_with(client, namespace, &resource), name)
    }
}

fn decode<K: Kind>(object: &DynamicObject) -> Result<K> {
    Ok(serde_json::from_value(json!(object))?)
}

fn show<K: Kind>(mut object: DynamicObject) -> String {
    if K::kind(&()) == "Secret" {
        return "(a Secret is not shown)".to_owned();
    }
    object.metadata.managed_fields = None;
    format!("{:#}", json!(object))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_given_out_once() {
        assert_eq!(["a", "b", "a"].map(reserve), [true, true, false]);
    }
}
