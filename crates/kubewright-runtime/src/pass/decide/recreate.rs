//! Whether a child can be replaced without losing anything. Pure.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::PropagationPolicy;
use kube::core::{Selector, SelectorExt};
use kubewright_internal::json::{drop_nulls, items};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{KindInfo, Result};

/// How `live` is deleted to make room for `new`, or why it must not be.
pub(crate) fn how_to_delete(kind: &KindInfo, live: &Value, new: &Value) -> Result<PropagationPolicy, String> {
    match &*kind.qualified {
        _ if kind.holds_data() => Err(format!(
            "a {kind} is never recreated, since its data would go with it; undo the change, or use a new name"
        )),
        // The new one finds the pods and the claims by their names and labels, and rolls the pods at its own pace.
        "StatefulSet.apps" => match why_pods_are_lost(&live["spec"], &new["spec"]) {
            None => Ok(PropagationPolicy::Orphan),
            Some(why) => Err(format!(
                "it cannot be replaced under its running pods, as {why}; undo the change, or delete the StatefulSet \
                 yourself once its pods may stop and its claims are safe"
            )),
        },
        _ => Ok(PropagationPolicy::Background),
    }
}

/// Why a StatefulSet with the spec `new` could not go on with the pods of one with the spec `old`.
fn why_pods_are_lost(old: &Value, new: &Value) -> Option<String> {
    let selector = LabelSelector::deserialize(&new["selector"])
        .ok()
        .and_then(|it| Selector::try_from(it).ok());
    let labels = Deserialize::deserialize(&old["template"]["metadata"]["labels"]).unwrap_or_default();
    if !selector.is_some_and(|selector| selector.matches(&labels)) {
        return Some("they do not match the new selector".to_owned());
    }
    let claims = |spec: &Value| -> Vec<String> {
        let templates = items(&spec["volumeClaimTemplates"]);
        templates
            .filter_map(|claim| Some(claim["metadata"]["name"].as_str()?.to_owned()))
            .collect()
    };
    // Its controller would try to add the volume to each running pod, and never get past that.
    if let Some(added) = claims(new).into_iter().find(|name| !claims(old).contains(name)) {
        return Some(format!("they lack the new claim {added}"));
    }
    None
}

/// `new`, without the addresses and ports that `live` holds. They will be free once it is deleted, but a dry run would
/// find them taken.
pub(crate) fn without_allocations(kind: &KindInfo, live: &Value, new: &Value) -> Value {
    let mut new = new.clone();
    let (true, Some(spec)) = (
        kind.is("", "Service"),
        new.get_mut("spec").filter(|spec| spec.is_object()),
    ) else {
        return new;
    };
    let old = &live["spec"];
    if spec["clusterIP"] != "None" && spec["clusterIP"] == old["clusterIP"] {
        spec["clusterIP"] = Value::Null;
        spec["clusterIPs"] = Value::Null;
    }
    if spec["healthCheckNodePort"] == old["healthCheckNodePort"] {
        spec["healthCheckNodePort"] = Value::Null;
    }
    let ports = spec["ports"].as_array_mut().into_iter().flatten();
    for node_port in ports.filter_map(|port| port.get_mut("nodePort")) {
        if items(&old["ports"]).any(|held| held["nodePort"] == *node_port) {
            *node_port = Value::Null;
        }
    }
    drop_nulls(&mut new);
    new
}
