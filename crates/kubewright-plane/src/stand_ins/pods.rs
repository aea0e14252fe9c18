//! The stand-in for the scheduler, and for the kubelet's reports on pods.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::ensure;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{NODE, StandIns, node};
use crate::{Result, eventually, objects};

#[derive(Clone, Copy)]
pub(super) enum PodState {
    Running { ready: bool },
    Succeeded,
    Failed,
}

pub async fn start(client: Client, stand_ins: &Arc<StandIns>) -> Result<()> {
    objects::apply(&client, &node(), "").await?;
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    Api::<Node>::all(client.clone())
        .patch_status(NODE, &PatchParams::default(), &Patch::Merge(ready))
        .await?;
    stand_ins.simulates_pods.store(true, Ordering::Relaxed);
    let settings = Arc::downgrade(stand_ins);
    stand_ins.follow(&client.clone(), move |pod: Pod| {
        let namespace = pod.namespace().unwrap_or_default();
        let is_held = settings
            .upgrade()
            .is_some_and(|it| it.holding_jobs.lock().contains(&namespace));
        advance(Api::namespaced(client.clone(), &namespace), pod, is_held)
    });
    Ok(())
}

async fn advance(api: Api<Pod>, pod: Pod, is_held: bool) -> kube::Result<()> {
    let name = pod.name_any();
    let Some(spec) = &pod.spec else { return Ok(()) };
    if pod.metadata.deletion_timestamp.is_some() {
        let this_one = Preconditions {
            uid: pod.uid(),
            resource_version: None,
        };
        api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(this_one))
            .await?;
    } else if spec.node_name.is_none() {
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": NODE}});
        api.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding)
            .await?;
    } else if phase(&pod) == "Pending" {
        let state = if is_held || spec.restart_policy.as_deref() == Some("Always") {
            PodState::Running { ready: true }
        } else {
            PodState::Succeeded
        };
        report(&api, &pod, state).await?;
    }
    Ok(())
}

pub async fn set_ready(api: &Api<Pod>, name: &str, ready: bool) -> Result<()> {
    eventually(async || {
        let pod = api.get(name).await?;
        let phase = phase(&pod);
        ensure!(
            phase == "Running",
            "the pod {name} is {phase}; call `simulate_pods` first"
        );
        Ok(report(api, &pod, PodState::Running { ready }).await?)
    })
    .await
}

pub(super) fn phase(pod: &Pod) -> &str {
    let status = pod.status.as_ref();
    status.and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

/// Fails if the pod has changed, so that an event which comes late cannot undo what a test has set.
pub(super) async fn report(api: &Api<Pod>, pod: &Pod, state: PodState) -> kube::Result<()> {
    let now = Time(Timestamp::now());
    let (phase, ready, state) = match state {
        PodState::Running { ready } => ("Running", ready, json!({"running": {"startedAt": now}})),
        PodState::Succeeded => ("Succeeded", false, json!({"terminated": {"exitCode": 0}})),
        PodState::Failed => ("Failed", false, json!({"terminated": {"exitCode": 1}})),
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({"name": container.name, "image": container.image, "imageID": "", "ready": ready, "restartCount": 0, "state": state})
    });
    let holds = if ready { "True" } else { "False" };
    let condition = |type_| json!({"type": type_, "status": holds, "lastTransitionTime": now});
    let patch = json!({
        "metadata": {"resourceVersion": pod.resource_version()},
        "status": {
            "phase": phase,
            "message": "simulated: no container ran",
            "conditions": [condition("ContainersReady"), condition("Ready")],
            "containerStatuses": containers.collect::<Value>(),
        },
    });
    api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(patch))
        .await
        .map(drop)
}
