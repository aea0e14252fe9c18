//! What a kind's schema says of its status. Discovery would not do: Velero's and Argo's kinds have a status and no status
//! subresource, and many a scaffolded kind has the subresource and nothing to put there.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::conditions::ATTACHMENTS;
use super::phase;
use crate::model::KindInfo;

/// `true` in one of these says that it is ready.
pub(super) const FLAGS: [&str; 4] = ["ready", "readyToUse", "completed", "succeeded"];
/// These count the replicas that work.
pub(super) const READY_COUNTS: [&str; 2] = ["readyReplicas", "availableReplicas"];
/// These say when its work ended.
pub(super) const END_TIMES: [&str; 6] = [
    "completedAt",
    "completionTime",
    "completionTimestamp",
    "endTime",
    "finishedAt",
    "stoppedAt",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StatusSchema {
    /// The schema has not been read.
    Unknown,
    /// Its objects have no status, or one that can hold nothing.
    NoStatus,
    Status {
        /// Whether it can hold something that the rules understand, such as conditions or a phase.
        has_signs: bool,
        /// Whether it is the status of work that comes to an end.
        has_an_end: bool,
    },
}

/// An OpenAPI v3 document for one version of a group. It can have megabytes, of which this keeps little.
#[derive(Deserialize)]
struct OpenApi {
    #[serde(default)]
    paths: BTreeMap<String, IgnoredAny>,
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, KindSchema>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KindSchema {
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Value>,
    properties: TopFields,
}

#[derive(Default, Deserialize)]
struct TopFields {
    status: Option<Value>,
}

impl StatusSchema {
    /// For a status that may hold anything.
    pub(crate) const OPEN: Self = Self::Status {
        has_signs: true,
        has_an_end: false,
    };

    /// `None` if `document` does not describe the kind.
    pub(crate) fn from_open_api(document: &str, kind: &KindInfo) -> Option<Self> {
        let OpenApi { paths, components } = serde_json::from_str(document).ok()?;
        let is_the_kind = |it: &Value| it["group"] == kind.api.group && it["kind"] == kind.api.kind;
        let schema = components
            .schemas
            .values()
            .find(|it| it.kinds.iter().any(is_the_kind))?;
        let subresource = format!("/{}/{{name}}/status", kind.api.plural);
        Some(match &schema.properties.status {
            Some(status) => Self::of(status),
            None if paths.keys().any(|path| path.ends_with(&subresource)) => Self::OPEN,
            None => Self::NoStatus,
        })
    }

    fn of(status: &Value) -> Self {
        let is_closed = status["type"] == "object"
            && status["x-kubernetes-preserve-unknown-fields"] != true
            && status["additionalProperties"].is_null();
        let fields = || status["properties"].as_object().into_iter().flatten();
        if is_closed && fields().next().is_none() {
            return Self::NoStatus;
        }
        let is_a_sign = |name: &str| {
            let lists = [&FLAGS[..], &READY_COUNTS, &ATTACHMENTS, &["conditions"]];
            phase::is_field(name) || lists.iter().any(|list| list.contains(&name))
        };
        let can_end = |(name, field): (&String, &Value)| {
            let mut words = field["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_an_end = |word: &str| ["completed", "succeeded"].contains(&&*word.to_lowercase());
            END_TIMES.contains(&&**name) || (["phase", "state"].contains(&&**name) && words.any(is_an_end))
        };
        Self::Status {
            has_signs: !is_closed || fields().any(|(name, _)| is_a_sign(name)),
            has_an_end: fields().any(can_end),
        }
    }
}
