//! Adds the pods below each workload of an explanation. The operator does not watch them, so they are read with the user's rights.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Client;
use kube::api::ListParams;
use kube::core::{Request, Selector};
use kubewright_internal::explanation::{ChildState, Explanation, WorkloadAddress};
use kubewright_internal::json::items;
use serde::Deserialize;
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(5);
/// How many pods are shown for one workload.
const SHOWN: usize = 10;

/// The explanation stands without them, so a failure only leaves them out.
pub(super) async fn add(client: &Client, answer: &mut Explanation) {
    let mut pending = Vec::from_iter(answer.controllers.iter_mut().flat_map(|view| &mut view.children));
    let all = async {
        while let Some(child) = pending.pop() {
            if let Some(workload) = &child.workload {
                child
                    .children
                    .extend(pods_of(client, workload).await.unwrap_or_default());
            }
            pending.extend(&mut child.children);
        }
    };
    let _ = tokio::time::timeout(PATIENCE, all).await;
}

async fn pods_of(client: &Client, workload: &WorkloadAddress) -> Option<Vec<ChildState>> {
    let stored: Value = client
        .request(http::Request::get(&workload.path).body(Vec::new()).ok()?)
        .await
        .ok()?;
    // An operator on this machine may work on another cluster than that of the current context.
    if stored["metadata"]["uid"] != *workload.uid {
        return None;
    }
    let selector = Selector::try_from(LabelSelector::deserialize(&stored["spec"]["selector"]).ok()?).ok()?;
    let pods = Request::new(format!(
        "/api/v1/namespaces/{}/pods",
        stored["metadata"]["namespace"].as_str()?
    ));
    let listed: Value = client
        .request(pods.list(&ListParams::default().labels_from(&selector)).ok()?)
        .await
        .ok()?;
    Some(shown(items(&listed["items"]).map(state).collect()))
}

/// Those that are not ready come first.
fn shown(mut pods: Vec<ChildState>) -> Vec<ChildState> {
    pods.sort_by_key(|pod| pod.ready);
    let rest = pods.split_off(pods.len().min(SHOWN));
    if !rest.is_empty() {
        let unready = rest.iter().filter(|pod| !pod.ready).count();
        let why = (unready > 0).then(|| format!("{unready} are not ready"));
        pods.push(ChildState::new("Pod", format!("({} more)", rest.len()), why));
    }
    pods
}

/// Only reasons are shown. A container's message is its own text, which may hold anything.
fn state(pod: &Value) -> ChildState {
    let status = &pod["status"];
    let is_ready = items(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True");
    let containers = items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    let reasons = containers.map(|it| &it["state"]["waiting"]["reason"]);
    let unmet = items(&status["conditions"]).filter(|it| it["status"] == "False");
    let mut reasons = reasons.chain(unmet.map(|it| &it["reason"])).chain([&status["phase"]]);
    let why = reasons.find_map(Value::as_str).unwrap_or("Pending");
    let why = (!is_ready && status["phase"] != "Succeeded").then(|| why.to_owned());
    ChildState::new(
        "Pod",
        pod["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
        why,
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_is_stuck_comes_first_with_its_reason_and_many_are_summed_up() {
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let stuck = json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}});
        let pods = shown([&ready; 14].into_iter().chain([&stuck]).map(state).collect());
        assert_eq!(pods[0].message.as_deref(), Some("ImagePullBackOff"));
        assert_eq!(
            (pods.len(), pods[SHOWN].name.as_str(), pods[SHOWN].ready),
            (11, "(5 more)", true)
        );
    }
}
