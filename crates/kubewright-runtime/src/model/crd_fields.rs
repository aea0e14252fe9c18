//! The fields that this build has and the cluster's CRD lacks. The API server drops those from a write, and answers 200.

use std::sync::Arc;

use kube::core::ApiResource;
use kubewright_internal::shape::{EACH, Shape};
use serde_json::Value;

use super::{ApiError, ErrorClass, qualify};

/// The runtime adds it to any condition, and nothing depends on it. A CRD of another design may have no place for it.
const OPTIONAL: [&str; 4] = ["status", "conditions", EACH, "observedGeneration"];
/// How many fields a message names.
const NAMED: usize = 10;

/// What this build needs of one version of a kind.
pub(crate) struct Expected {
    pub(crate) version: ApiResource,
    pub(crate) fields: OwnSchema,
}

pub(crate) enum OwnSchema {
    /// It makes the schema, which is too large to keep.
    Whole(Box<dyn Fn() -> Value + Send + Sync>),
    /// For a kind whose CRD the operator does not ship. Only its status has a schema.
    Status(Arc<Shape>),
}

impl Expected {
    pub(crate) fn missing_from(&self, served: &Shape) -> Vec<String> {
        match &self.fields {
            OwnSchema::Whole(schema) => shown(served.lacks(&Shape::of(schema()))),
            OwnSchema::Status(ours) => {
                let paths = served
                    .field("status")
                    .map_or(vec![Vec::new()], |theirs| theirs.lacks(ours));
                shown(paths.into_iter().map(|path| [vec!["status"], path].concat()).collect())
            }
        }
    }
}

/// The fields of a status patch that the stored status lacks.
pub(crate) fn dropped(sent: &Value, stored: &Value) -> Vec<String> {
    let mut found = Vec::new();
    search(sent, stored, &mut vec!["status"], &mut found);
    shown(found)
}

fn search<'a>(sent: &'a Value, stored: &Value, here: &mut Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    let mut descend = |step, sent, stored| {
        here.push(step);
        search(sent, stored, here, found);
        here.pop();
    };
    match (sent, stored) {
        (Value::Object(fields), _) => fields.iter().for_each(|(name, it)| descend(name, it, &stored[name])),
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter()
                .zip(theirs)
                .for_each(|(ours, theirs)| descend(EACH, ours, theirs));
        }
        (_, Value::Null) if !is_zero(sent) && !found.contains(here) => found.push(here.clone()),
        _ => {}
    }
}

/// Go leaves these out when it writes an object, as it does for a built-in kind or in a webhook.
fn is_zero(value: &Value) -> bool {
    value.is_null()
        || *value == false
        || *value == ""
        || value.as_f64() == Some(0.0)
        || value.as_array().is_some_and(Vec::is_empty)
}

fn shown(paths: Vec<Vec<&str>>) -> Vec<String> {
    let needed = paths.into_iter().filter(|path| *path != OPTIONAL);
    needed.map(|path| path.join(".").replace(".*", "[*]")).collect()
}

pub(crate) fn outdated(version: &ApiResource, fields: &[String]) -> ApiError {
    let crd = qualify(&version.plural, &version.group);
    let mut named = fields[..fields.len().min(NAMED)].join(", ");
    if fields.len() > NAMED {
        named += &format!(" and {} more", fields.len() - NAMED);
    }
    let message = format!(
        "the CRD {crd} is older than this operator: {} lacks {named}, which the API server drops; apply this release's CRD, \
         as with `kubectl apply --server-side -f crds/{crd}.yaml`",
        version.version
    );
    ApiError::new(ErrorClass::CrdOutdated, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_value_that_is_absent_counts_as_dropped() {
        let sent = json!({
            "id": "a", "removed": null, "zero": 0, "rewritten": "a", "disk": {"id": 1}, "zones": ["a"],
            "members": [{"name": "a", "volume": "1"}, {"name": "b", "volume": "2"}],
            "conditions": [{"type": "Ready", "observedGeneration": 1}],
        });
        let stored =
            json!({"rewritten": "b", "members": [{"name": "a"}, {"name": "b"}], "conditions": [{"type": "Ready"}]});
        let mut found = dropped(&sent, &stored);
        found.sort();
        assert_eq!(
            found,
            [
                "status.disk.id",
                "status.id",
                "status.members[*].volume",
                "status.zones"
            ]
        );
    }
}
