//! The status that Kubernetes' own controllers would give a child in the end. Pure.

use crate::json::{entries, items};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

/// They are turned off when their statuses are written for them.
pub const CONTROLLERS: [&str; 10] = [
    "cronjob",
    "daemonset",
    "deployment",
    "endpoints",
    "endpointslice",
    "endpointslice-mirroring",
    "job",
    "persistentvolume-binder",
    "replicaset",
    "statefulset",
];

const TIME: &str = "2000-01-01T00:00:00Z";

pub fn runs_pods_for_good(kind: &str) -> bool {
    ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"].contains(&kind)
}

pub fn is_finished(kind: &str, object: &Value) -> bool {
    let holds = |(name, wanted): (&String, &Value)| {
        let found = &object["status"][name];
        // A count of zero is left out.
        found == wanted || (found.is_null() && *wanted == 0)
    };
    entries(&finished_status(kind, object)).all(holds)
}

/// The condition that says that a Job has succeeded or failed.
pub fn end_of_job(job: &Value) -> Option<&Value> {
    let mut holding = items(&job["status"]["conditions"]).filter(|condition| condition["status"] == "True");
    holding.find(|condition| condition["type"] == "Complete" || condition["type"] == "Failed")
}

/// Whether this is a Job that Kubernetes is about to delete. One that `finish` has ended is at once, whatever its TTL.
pub fn has_outlived_its_ttl(job: &Value, now: Timestamp) -> bool {
    let expiry = || {
        let ttl = job["spec"]["ttlSecondsAfterFinished"].as_i64()?;
        let ended: Timestamp = end_of_job(job)?["lastTransitionTime"].as_str()?.parse().ok()?;
        ended.as_second().checked_add(ttl)
    };
    job["apiVersion"] == "batch/v1" && expiry().is_some_and(|expiry| expiry <= now.as_second())
}

/// A JSON merge patch of the status.
pub fn finish(kind: &str, object: &Value) -> Value {
    let spec = &object["spec"];
    let holding = |types: [&str; 2], reason: &str| {
        types.map(|type_| json!({"type": type_, "status": "True", "reason": reason, "lastTransitionTime": TIME}))
    };
    let mut status = match kind {
        "Deployment" => json!({"conditions": holding(["Available", "Progressing"], "NewReplicaSetAvailable")}),
        "StatefulSet" => {
            json!({"currentReplicas": spec["replicas"], "currentRevision": "one", "updateRevision": "one"})
        }
        "Job" => json!({
            "conditions": holding(["SuccessCriteriaMet", "Complete"], "CompletionsReached"),
            "startTime": TIME,
            "completionTime": TIME,
        }),
        "PersistentVolumeClaim" => json!({"accessModes": spec["accessModes"]}),
        _ => json!({}),
    };
    json_patch::merge(&mut status, &finished_status(kind, object));
    status
}

/// The members of the status by which it shows that the work is done.
fn finished_status(kind: &str, object: &Value) -> Value {
    let spec = &object["spec"];
    let generation = &object["metadata"]["generation"];
    let counts = |names: &[&str], count: &Value| {
        let counts = names.iter().map(|name| (*name, count.clone()));
        counts.chain([("observedGeneration", generation.clone())]).collect()
    };
    match kind {
        "Deployment" | "StatefulSet" => counts(
            &["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"],
            &spec["replicas"],
        ),
        "ReplicaSet" => counts(&["replicas", "readyReplicas", "availableReplicas"], &spec["replicas"]),
        "DaemonSet" => counts(
            &[
                "desiredNumberScheduled",
                "currentNumberScheduled",
                "updatedNumberScheduled",
                "numberReady",
                "numberAvailable",
            ],
            &json!(1),
        ),
        "Job" if spec["suspend"] != true => json!({"succeeded": spec["completions"].as_i64().unwrap_or(1)}),
        "PersistentVolumeClaim" => json!({"phase": "Bound", "capacity": spec["resources"]["requests"]}),
        _ => json!({}),
    }
}
