//! The parts of an object that the rules look at. They stay JSON, since any kind may give these names any shape.

use kubewright_internal::json::items;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Facts {
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
    pub(super) status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub(super) generation: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) replicas: Value,
    pub(super) r#type: Value,
    pub(super) update_strategy: Value,
    pub(super) suspend: Value,
}

impl Facts {
    pub(super) fn condition(&self, type_: &str, status: &str) -> Option<&Value> {
        items(&self.status["conditions"]).find(|condition| condition["type"] == type_ && condition["status"] == status)
    }

    /// Whether a status, or one condition, says that it is about an earlier spec.
    pub(super) fn is_stale(&self, report: &Value) -> bool {
        let observed = &report["observedGeneration"];
        // Argo Rollouts writes the number as a string.
        let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
        observed.is_some() && observed < self.metadata.generation
    }
}

/// `None` for an empty string, and for what is no string.
pub(super) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub(super) fn explain(condition: &Value) -> String {
    let [type_, status] = ["type", "status"].map(|field| text(&condition[field]).unwrap_or_default());
    let own_words = text(&condition["message"]).or_else(|| text(&condition["reason"]));
    own_words.map_or_else(|| format!("its condition {type_} is {status}"), str::to_owned)
}
