//! Ends a Job whose simulated pods are being held.

use anyhow::{anyhow, bail};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::pods::{self, State};
use crate::{Result, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Complete,
    Failed,
}

pub(crate) async fn finish(client: &Client, namespace: &str, name: &str, wanted: Ending) -> Result<()> {
    let jobs = Api::<Job>::namespaced(client.clone(), namespace);
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let ending = eventually(async || {
        let job = jobs.get(name).await?;
        if let Some(ending) = ending_of(&job) {
            return Ok(ending);
        }
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        let mut running = pods.list(&ListParams::default().labels(&selector)).await?.items;
        running.retain(|pod| pods::phase(pod) == "Running");
        for pod in &running {
            match wanted {
                Ending::Complete => pods::report(&pods, pod, State::Succeeded).await?,
                Ending::Failed => {
                    doom(&jobs, name).await?;
                    pods::report(&pods, pod, State::Failed).await?;
                }
            }
        }
        Err(anyhow!("the Job {name} has not ended; call `simulate_pods` first"))
    });
    match ending.await? {
        ending if ending == wanted => Ok(()),
        other => bail!("the Job {name} is already {other:?}; call `hold_jobs` before it is created"),
    }
}

fn ending_of(job: &Job) -> Option<Ending> {
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut holding = conditions.filter(|condition| condition.status == "True");
    holding.find_map(|condition| match condition.type_.as_str() {
        "Complete" => Some(Ending::Complete),
        "Failed" => Some(Ending::Failed),
        _ => None,
    })
}

/// The Job controller would retry for minutes. With this condition it starts no more pods, and ends the Job.
async fn doom(jobs: &Api<Job>, name: &str) -> kube::Result<()> {
    let condition = json!({
        "type": "FailureTarget",
        "status": "True",
        "reason": "BackoffLimitExceeded",
        "message": "the test failed this Job",
        "lastTransitionTime": Time(Timestamp::now()),
    });
    let patch = Patch::Strategic(json!({"status": {"conditions": [condition]}}));
    jobs.patch_status(name, &PatchParams::default(), &patch).await.map(drop)
}
