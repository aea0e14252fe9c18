//! The stand-in for the scheduler and the kubelet.

use std::sync::Weak;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::control_plane::ControlPlane;
use crate::{Result, objects};

const NODE: &str = "simulated";

/// Runs on the caller's runtime, for as long as `plane` lives.
pub(crate) async fn start(client: Client, plane: Weak<ControlPlane>) -> Result<()> {
    let labels = json!({"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"});
    objects::apply(
        &client,
        &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE, "labels": labels}}),
        "",
    )
    .await?;
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    Api::<Node>::all(client.clone())
        .patch_status(NODE, &PatchParams::default(), &Patch::Merge(ready))
        .await?;
    tokio::spawn(async move {
        let mut pods = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default())
            .applied_objects()
            .boxed();
        while let Some(pod) = pods.next().await
            && plane.strong_count() > 0
        {
            match pod {
                // A failure means that the pod has changed or gone, so another event follows if one is needed.
                Ok(pod) => drop(advance(&client, &pod).await),
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    });
    Ok(())
}

async fn advance(client: &Client, pod: &Pod) -> kube::Result<()> {
    let name = pod.name_any();
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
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
    } else if pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Pending") {
        let stays = spec.restart_policy.as_deref() == Some("Always");
        let now = Time(Timestamp::now());
        let state = if stays {
            json!({"running": {"startedAt": now}})
        } else {
            json!({"terminated": {"exitCode": 0}})
        };
        let containers = spec.containers.iter().map(|container| {
            json!({"name": container.name, "image": container.image, "imageID": "", "ready": stays, "restartCount": 0, "state": state})
        });
        let holds = if stays { "True" } else { "False" };
        let status = json!({
            "phase": if stays { "Running" } else { "Succeeded" },
            "message": "simulated: no container ran",
            "conditions": (["ContainersReady", "Ready"].map(|type_| json!({"type": type_, "status": holds, "lastTransitionTime": now}))),
            "containerStatuses": containers.collect::<Value>(),
        });
        api.patch_status(
            &name,
            &PatchParams::default(),
            &Patch::Strategic(json!({"status": status})),
        )
        .await?;
    }
    Ok(())
}
