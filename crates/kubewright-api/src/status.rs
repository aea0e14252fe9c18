use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

// A doc comment here would be copied into every CRD that flattens this type.
#[cfg_attr(
    doc,
    doc = "The status fields that Kubewright maintains: `observedGeneration` and `conditions`.

A `#[resource]` has it, and `#[status]` adds it to fields of your own. In another type, use `#[serde(flatten)]`.
The conditions follow kstatus, so `kubectl wait` and Flux
understand them. Until the first pass, `observedGeneration` is stored as -1, or they would take the object for ready.

```
#[derive(Default, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct BackupStatus {
    #[serde(default)]
    bytes: u32,
    #[serde(flatten)]
    standard: kubewright_api::StandardStatus,
}
assert!(BackupStatus::default().standard.condition(\"Ready\").is_none());
```"
)]
#[cfg_attr(not(doc), allow(missing_docs))]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StandardStatus {
    /// The generation that the controller last acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i64")]
    observed_generation: Option<i64>,
    /// The latest observations of the object's state.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "lenient_conditions"
    )]
    #[schemars(schema_with = "conditions_schema")]
    conditions: Vec<Condition>,
}

impl StandardStatus {
    /// The `metadata.generation` that the controller last acted on.
    pub fn observed_generation(&self) -> Option<i64> {
        self.observed_generation.filter(|generation| *generation >= 0)
    }

    /// Whether `Ready` is true of this `metadata.generation`, and not only of an earlier spec.
    pub fn is_ready_at(&self, generation: Option<i64>) -> bool {
        let is_current = self.observed_generation().is_some_and(|seen| Some(seen) == generation);
        is_current && self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// Every condition.
    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    /// The condition of this type, such as `Ready`.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }
}

fn conditions_schema(_: &mut SchemaGenerator) -> Schema {
    crate::schema::conditions().try_into().unwrap_or_default()
}

/// Anyone may add a condition, with a time that the API server takes and jiff does not, such as the last day of the year 9999.
/// That must not make the object unreadable. The runtime keeps the stored text, so only readers see the substitute.
fn lenient_conditions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Condition>, D::Error> {
    let each = Vec::<Value>::deserialize(deserializer)?
        .into_iter()
        .map(|mut condition| {
            if let Some(time) = condition.get_mut("lastTransitionTime")
                && Time::deserialize(&*time).is_err()
            {
                *time = json!(Time(Timestamp::UNIX_EPOCH));
            }
            Condition::deserialize(condition).map_err(D::Error::custom)
        });
    each.collect()
}
