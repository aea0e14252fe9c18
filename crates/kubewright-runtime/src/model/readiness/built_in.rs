//! The rules for Kubernetes' own kinds.

use kubewright_internal::json::items;
use serde_json::Value;

use super::facts::{Facts, explain};
use super::verdict::Readiness::{self, Failed, Progressing, Ready};

pub(super) fn judge(kind: &str, facts: &Facts) -> Readiness {
    let Facts { metadata, spec, status } = facts;
    let workload = [
        "Deployment.apps",
        "StatefulSet.apps",
        "DaemonSet.apps",
        "ReplicaSet.apps",
        "ReplicationController",
    ]
    .contains(&kind);
    let observed = status["observedGeneration"].as_i64().or(workload.then_some(0));
    let replicas = spec.replicas.as_i64().unwrap_or(1);
    // A rollout begins with several changes of the Deployment's status within milliseconds. They have one message, since each new
    // message costs a write of the Target's status.
    let first_pod = || Progressing("it is waiting for the first pod of its latest change".into());
    if observed.is_some() && observed < metadata.generation {
        let is_a_rollout = kind == "Deployment.apps" && observed > Some(0) && replicas > 0;
        return if is_a_rollout { first_pod() } else { Readiness::stale() };
    }
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let at_least = |field: &str, wanted: i64, what: &str| {
        (count(field) < wanted).then(|| Progressing(format!("{} of {wanted} pods are {what}", count(field))))
    };
    let only_old_pods = || {
        let old = count("replicas").saturating_sub(count("updatedReplicas"));
        (replicas > 0 && old > 0 && count("availableReplicas") <= old).then(first_pod)
    };
    let surplus = || {
        let extra = count("replicas") - replicas;
        (extra > 0).then(|| Progressing(format!("old pods still to stop: {extra}")))
    };
    let unready = match kind {
        "Deployment.apps" => facts
            .condition("Progressing", "False")
            .filter(|condition| condition["reason"] == "ProgressDeadlineExceeded")
            .map(|condition| Failed(explain(condition)))
            .or_else(|| {
                facts
                    .condition("ReplicaFailure", "True")
                    .map(|condition| Progressing(explain(condition)))
            })
            .or_else(only_old_pods)
            .or_else(|| at_least("updatedReplicas", replicas, "updated"))
            .or_else(|| at_least("availableReplicas", replicas, "available"))
            .or_else(surplus),
        "StatefulSet.apps"
            if spec.update_strategy["type"] == "OnDelete" && count("updatedReplicas") < count("replicas") =>
        {
            Some(Progressing(format!(
                "{} of {replicas} pods are updated. Under OnDelete, the others stay until they are deleted, or evicted by \
                 `Evictions::roll`",
                count("updatedReplicas")
            )))
        }
        "StatefulSet.apps" => {
            let held = spec.update_strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
            at_least("updatedReplicas", replicas.saturating_sub(held), "updated")
                .or_else(|| at_least("readyReplicas", replicas, "ready"))
                .or_else(surplus)
        }
        "DaemonSet.apps" => {
            let wanted = count("desiredNumberScheduled");
            at_least("updatedNumberScheduled", wanted, "updated")
                .or_else(|| at_least("numberAvailable", wanted, "available"))
        }
        "ReplicaSet.apps" | "ReplicationController" => {
            at_least("availableReplicas", replicas, "available").or_else(surplus)
        }
        "Job.batch" if let Some(failure) = facts.condition("Failed", "True") => Some(Failed(explain(failure))),
        "Job.batch" if facts.condition("Complete", "True").is_some() || spec.suspend == true => None,
        "Job.batch" => Some(Progressing("it has not completed".into())),
        "Pod" if status["phase"] == "Succeeded" || facts.condition("Ready", "True").is_some() => None,
        "Pod" if status["phase"] == "Failed" => Some(Failed("it has failed".into())),
        "Pod" if let Some(name) = crashing_container(status) => {
            Some(Failed(format!("the container {name} keeps crashing")))
        }
        "Pod" if let Some(unplaced) = facts.condition("PodScheduled", "False") => Some(Progressing(explain(unplaced))),
        "Pod" => Some(Progressing("its containers are not ready".into())),
        "PersistentVolumeClaim" if status["phase"] == "Lost" => Some(Failed("its volume is lost".into())),
        "PersistentVolumeClaim" => (status["phase"] != "Bound")
            .then(|| Progressing("it is not bound; if its class binds on first use, it waits for a pod".into())),
        "PersistentVolume" => match status["phase"].as_str() {
            Some("Available" | "Bound") => None,
            Some("Failed") => Some(Failed("it could not be reclaimed".into())),
            Some("Released") => Some(Progressing("its claim has gone, and it takes no other".into())),
            _ => Some(Progressing("it is not available yet".into())),
        },
        "Service" if spec.r#type != "LoadBalancer" => None,
        "Service" | "Ingress.networking.k8s.io" => status["loadBalancer"]["ingress"][0]
            .is_null()
            .then(|| Readiness::awaiting("its load balancer has no address")),
        "APIService.apiregistration.k8s.io" => unless_true(facts, "Available"),
        "Node" | "ServiceCIDR.networking.k8s.io" => unless_true(facts, "Ready"),
        // The version `v1` has no conditions.
        "HorizontalPodAutoscaler.autoscaling" if status["conditions"].is_null() && count("desiredReplicas") > 0 => None,
        // Metrics are not asked for, as they go missing for a while in every rollout.
        "HorizontalPodAutoscaler.autoscaling" => unless_true(facts, "AbleToScale"),
        "PodDisruptionBudget.policy" => facts
            .condition("DisruptionAllowed", "False")
            .filter(|condition| condition["reason"] == "SyncFailed")
            .map(|condition| Progressing(explain(condition))),
        "CertificateSigningRequest.certificates.k8s.io" => ["Denied", "Failed"]
            .iter()
            .find_map(|type_| facts.condition(type_, "True"))
            .map(|refusal| Failed(explain(refusal)))
            .or_else(|| {
                status["certificate"]
                    .is_null()
                    .then(|| Progressing("it has not been signed".into()))
            }),
        "FlowSchema.flowcontrol.apiserver.k8s.io" => facts
            .condition("Dangling", "True")
            .map(|condition| Progressing(explain(condition))),
        "VolumeAttachment.storage.k8s.io" => {
            (status["attached"] != true).then(|| Progressing("it is not attached".into()))
        }
        "CustomResourceDefinition.apiextensions.k8s.io"
            if let Some(refusal) = facts.condition("NamesAccepted", "False") =>
        {
            Some(Failed(explain(refusal)))
        }
        "CustomResourceDefinition.apiextensions.k8s.io" => facts
            .condition("Established", "True")
            .is_none()
            .then(|| Progressing("it is not established".into())),
        // The rest have no status, or are in force from the moment that they are stored, as a quota or a CronJob is.
        _ => None,
    };
    unready.unwrap_or(Ready)
}

fn crashing_container(pod_status: &Value) -> Option<&str> {
    let mut containers = items(&pod_status["initContainerStatuses"]).chain(items(&pod_status["containerStatuses"]));
    containers.find(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")?["name"].as_str()
}

fn unless_true(facts: &Facts, type_: &str) -> Option<Readiness> {
    match items(&facts.status["conditions"]).find(|condition| condition["type"] == type_) {
        Some(condition) if condition["status"] == "True" => None,
        Some(condition) => Some(Progressing(explain(condition))),
        None => Some(Progressing(format!("it has yet to report the condition {type_}"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const API_SERVICE: &str = "APIService.apiregistration.k8s.io";
    const AUTOSCALER: &str = "HorizontalPodAutoscaler.autoscaling";
    const BUDGET: &str = "PodDisruptionBudget.policy";
    const INGRESS: &str = "Ingress.networking.k8s.io";
    const SIGNING: &str = "CertificateSigningRequest.certificates.k8s.io";

    fn check(kind: &str, spec: Value, status: Value, expected: &str) {
        let facts = serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": spec, "status": status}));
        let found = format!("{:?}", judge(kind, &facts.unwrap()));
        assert!(found.starts_with(expected), "{kind}: {found}");
    }

    #[test]
    fn a_rollout_is_ready_only_when_it_is_current_and_complete() {
        let status = |generation, total, updated, available| {
            json!({"observedGeneration": generation, "replicas": total, "updatedReplicas": updated,
                "availableReplicas": available, "readyReplicas": available})
        };
        for kind in ["Deployment.apps", "StatefulSet.apps"] {
            let two = || json!({"replicas": 2});
            check(kind, two(), json!({}), "Progressing(\"its controller");
            check(kind, two(), status(1, 2, 2, 2), "Progressing");
            check(kind, two(), status(2, 2, 1, 2), "Progressing(\"1 of 2 pods are updated");
            check(kind, two(), status(2, 2, 2, 0), "Progressing(\"0 of 2");
            check(kind, two(), status(2, 3, 2, 2), "Progressing(\"old pods");
            check(kind, two(), status(2, 2, 2, 2), "Ready");
        }
        let partition = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
        check("StatefulSet.apps", partition, status(2, 2, 1, 2), "Ready");

        check(
            "StatefulSet.apps",
            json!({}),
            status(1, 1, 1, 1),
            "Progressing(\"its controller",
        );
        let first_pod = "Progressing(\"it is waiting for the first pod";
        for start in [status(1, 3, 3, 3), status(2, 3, 0, 3), status(2, 4, 1, 3)] {
            check("Deployment.apps", json!({"replicas": 3}), start, first_pod);
        }
        check(
            "Deployment.apps",
            json!({"replicas": 3}),
            status(2, 4, 2, 3),
            "Progressing(\"2 of 3",
        );
    }

    #[test]
    fn pods_that_wait_to_be_deleted_by_hand_are_not_updated() {
        let on_delete = || json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}});
        let set = json!({"observedGeneration": 2, "replicas": 2, "readyReplicas": 2});
        check(
            "StatefulSet.apps",
            on_delete(),
            set,
            "Progressing(\"0 of 2 pods are updated",
        );
        let daemons = json!({"observedGeneration": 2, "desiredNumberScheduled": 2, "numberAvailable": 2});
        check(
            "DaemonSet.apps",
            on_delete(),
            daemons,
            "Progressing(\"0 of 2 pods are updated",
        );
    }

    #[test]
    fn what_cannot_recover_by_itself_has_failed() {
        let with = |type_, status| json!({"conditions": [{"type": type_, "status": status, "reason": "Why"}]});
        check(
            "Job.batch",
            json!({"suspend": true}),
            with("Failed", "True"),
            "Failed(\"Why",
        );
        let crd = "CustomResourceDefinition.apiextensions.k8s.io";
        check(crd, json!({}), with("NamesAccepted", "False"), "Failed(\"Why");
        for list in ["containerStatuses", "initContainerStatuses"] {
            let status = json!({list: [{"name": "db", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
            check("Pod", json!({}), status, "Failed(\"the container db");
        }
        check("Pod", json!({}), with("PodScheduled", "False"), "Progressing(\"Why");
    }

    #[test]
    fn other_kinds_have_their_own_signs() {
        let with = |type_, status, reason| json!({"observedGeneration": 2, "conditions": [{"type": type_, "status": status, "reason": reason}]});
        let nodes = |available| json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": available});
        for (kind, status, expected) in [
            (
                "Deployment.apps",
                with("Progressing", "False", "ProgressDeadlineExceeded"),
                "Failed",
            ),
            ("DaemonSet.apps", nodes(2), "Progressing"),
            ("DaemonSet.apps", nodes(3), "Ready"),
            ("Job.batch", json!({"active": 1}), "Progressing"),
            (
                "Job.batch",
                with("Failed", "True", "BackoffLimitExceeded"),
                "Failed(\"BackoffLimit",
            ),
            ("Job.batch", with("Complete", "True", ""), "Ready"),
            ("PersistentVolumeClaim", json!({"phase": "Pending"}), "Progressing"),
            ("PersistentVolumeClaim", json!({"phase": "Bound"}), "Ready"),
            (
                API_SERVICE,
                json!({}),
                "Progressing(\"it has yet to report the condition Available",
            ),
            (
                API_SERVICE,
                with("Available", "False", "MissingEndpoints"),
                "Progressing(\"MissingEndpoints",
            ),
            (API_SERVICE, with("Available", "True", "Passed"), "Ready"),
            (AUTOSCALER, json!({"desiredReplicas": 0}), "Progressing"),
            (AUTOSCALER, json!({"desiredReplicas": 2}), "Ready"),
            (
                AUTOSCALER,
                with("AbleToScale", "False", "FailedGetScale"),
                "Progressing(\"FailedGetScale",
            ),
            (AUTOSCALER, with("AbleToScale", "True", ""), "Ready"),
            (INGRESS, json!({"loadBalancer": {}}), "Progressing(\"its load balancer"),
            (
                INGRESS,
                json!({"loadBalancer": {"ingress": [{"hostname": "a"}]}}),
                "Ready",
            ),
            ("PersistentVolume", json!({"phase": "Pending"}), "Progressing"),
            ("PersistentVolume", json!({"phase": "Failed"}), "Failed"),
            ("PersistentVolume", json!({"phase": "Available"}), "Ready"),
            ("ReplicationController", json!({"replicas": 0}), "Progressing"),
            (BUDGET, with("DisruptionAllowed", "False", "SyncFailed"), "Progressing"),
            (BUDGET, with("DisruptionAllowed", "False", "InsufficientPods"), "Ready"),
            (SIGNING, with("Approved", "True", ""), "Progressing"),
            (SIGNING, with("Denied", "True", ""), "Failed"),
            (SIGNING, json!({"certificate": "YQ=="}), "Ready"),
            ("CronJob.batch", json!({}), "Ready"),
            ("ConfigMap", Value::Null, "Ready"),
            ("Service", json!({}), "Ready"),
        ] {
            check(kind, json!({}), status, expected);
        }
        check("Service", json!({"type": "LoadBalancer"}), json!({}), "Progressing");
    }
}
