//! Ends a Job whose simulated pods are being held.

use anyhow::{anyhow, bail};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::pods::{self, PodState};
use crate::{Result, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobResult {
    Complete,
    Failed,
}

pub async fn finish(client: &Client, namespace: &str, name: &str, wanted: JobResult) -> Result<()> {
    let jobs = Api::<Job>::namespaced(client.clone(), namespace);
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let result = eventually(async || {
        let job = jobs.get(name).await?;
        if let Some(result) = result_of(&job) {
            return Ok(result);
        }
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        let mut running = pods.list(&ListParams::default().labels(&selector)).await?.items;
        running.retain(|pod| pods::phase(pod) == "Running");
        for pod in &running {
            match wanted {
                JobResult::Complete => pods::report(&pods, pod, PodState::Succeeded).await?,
                JobResult::Failed => {
                    set_failure_target(&jobs, name).await?;
                    pods::report(&pods, pod, PodState::Failed).await?;
                }
            }
        }
        Err(anyhow!("the Job {name} has not ended; call `simulate_pods` first"))
    });
    match result.await? {
        result if result == wanted => Ok(()),
        other => bail!("the Job {name} is already {other:?}; call `hold_jobs` before it is created"),
    }
}

fn result_of(job: &Job) -> Option<JobResult> {
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut holding = conditions.filter(|condition| condition.status == "True");
    holding.find_map(|condition| match condition.type_.as_str() {
        "Complete" => Some(JobResult::Complete),
        "Failed" => Some(JobResult::Failed),
        _ => None,
    })
}

/// The Job controller would retry for minutes. With this condition it starts no more pods, and ends the Job.
async fn set_failure_target(jobs: &Api<Job>, name: &str) -> kube::Result<()> {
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
