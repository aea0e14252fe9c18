//! Whether a child is ready. The rules never trust a status that is about an earlier spec. They follow kstatus, and
//! `docs/children.md` lists where they differ.

use kubewright_internal::json::items;
use serde::Deserialize;
use serde_json::Value;

use super::{KindInfo, Object, READY, RECONCILING, STALLED};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    Progressing(String),
    /// It will not become ready by itself.
    Failed(String),
}

use Readiness::{Failed, Progressing, Ready};

/// The parts of an object that the rules look at. They stay JSON, since any kind may give these names any shape.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    generation: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Value,
    r#type: Value,
    update_strategy: Value,
    suspend: Value,
}

impl Readiness {
    /// By the built-in rule for the kind. `same_spec_since` is an earlier generation whose status counts too.
    pub(crate) fn of(kind: &KindInfo, object: &Object, same_spec_since: Option<i64>) -> Self {
        if object.terminating {
            return Progressing("it is being deleted".into());
        }
        let mut facts: Facts = object.part().unwrap_or_default();
        facts.metadata.generation = same_spec_since.or(facts.metadata.generation);
        judge(&kind.qualified, &facts)
    }
}

fn judge(kind: &str, facts: &Facts) -> Readiness {
    let Facts { metadata, spec, status } = facts;
    let workload = [
        "Deployment.apps",
        "StatefulSet.apps",
        "DaemonSet.apps",
        "ReplicaSet.apps",
    ]
    .contains(&kind);
    let observed = status["observedGeneration"].as_i64().or(workload.then_some(0));
    if observed.is_some() && observed < metadata.generation {
        return Progressing("its controller has not seen the latest change".into());
    }
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let at_least = |field: &str, wanted: i64, what: &str| {
        (count(field) < wanted).then(|| Progressing(format!("{} of {wanted} pods are {what}", count(field))))
    };
    let replicas = spec.replicas.as_i64().unwrap_or(1);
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
            .or_else(|| at_least("updatedReplicas", replicas, "updated"))
            .or_else(|| at_least("availableReplicas", replicas, "available"))
            .or_else(surplus),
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
        "ReplicaSet.apps" => at_least("availableReplicas", replicas, "available").or_else(surplus),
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
        "Service" => (spec.r#type == "LoadBalancer" && status["loadBalancer"]["ingress"][0].is_null())
            .then(|| Progressing("its load balancer has no address".into())),
        "CustomResourceDefinition.apiextensions.k8s.io"
            if let Some(refusal) = facts.condition("NamesAccepted", "False") =>
        {
            Some(Failed(explain(refusal)))
        }
        "CustomResourceDefinition.apiextensions.k8s.io" => facts
            .condition("Established", "True")
            .is_none()
            .then(|| Progressing("it is not established".into())),
        _ => by_conditions(facts),
    };
    unready.unwrap_or(Ready)
}

fn crashing_container(pod_status: &Value) -> Option<&str> {
    let mut containers = items(&pod_status["initContainerStatuses"]).chain(items(&pod_status["containerStatuses"]));
    containers.find(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")?["name"].as_str()
}

fn by_conditions(facts: &Facts) -> Option<Readiness> {
    let stale = |ready: &&Value| {
        ready["observedGeneration"]
            .as_i64()
            .is_some_and(|g| Some(g) < facts.metadata.generation)
    };
    if let Some(stalled) = facts.condition(STALLED, "True") {
        return Some(Failed(explain(stalled)));
    }
    if facts.condition(READY, "True").filter(stale).is_some() {
        return Some(Progressing("its controller has not seen the latest change".into()));
    }
    let signs = [(READY, "False"), (READY, "Unknown"), (RECONCILING, "True")];
    signs
        .iter()
        .find_map(|(type_, status)| facts.condition(type_, status))
        .map(|found| Progressing(explain(found)))
}

impl Facts {
    fn condition(&self, type_: &str, status: &str) -> Option<&Value> {
        let conditions = self.status["conditions"].as_array()?;
        conditions
            .iter()
            .find(|condition| condition["type"] == type_ && condition["status"] == status)
    }
}

fn explain(condition: &Value) -> String {
    let text = |field: &str| condition[field].as_str().filter(|text| !text.is_empty());
    text("message")
        .or_else(|| text("reason"))
        .unwrap_or("it is not ready")
        .to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
            check(kind, two(), status(1, 2, 2, 2), "Progressing(\"its controller");
            check(kind, two(), status(2, 2, 1, 2), "Progressing(\"1 of 2 pods are updated");
            check(kind, two(), status(2, 2, 2, 0), "Progressing(\"0 of 2");
            check(kind, two(), status(2, 3, 2, 2), "Progressing(\"old pods");
            check(kind, two(), status(2, 2, 2, 2), "Ready");
        }
        let partition = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
        check("StatefulSet.apps", partition, status(2, 2, 1, 2), "Ready");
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
            ("Thing.x.io", with("Ready", "False", "Why"), "Progressing(\"Why"),
            ("Thing.x.io", with("Stalled", "True", "Why"), "Failed"),
            (
                "Thing.x.io",
                json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
                "Prog",
            ),
            ("ConfigMap", Value::Null, "Ready"),
            ("Service", json!({}), "Ready"),
        ] {
            check(kind, json!({}), status, expected);
        }
        check("Service", json!({"type": "LoadBalancer"}), json!({}), "Progressing");
    }
}
