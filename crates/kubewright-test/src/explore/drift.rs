//! What people and other controllers do to a child. Pure.

use serde_json::{Value, json};

use super::field::Field;
use super::step::{Addition, Metadata};

const ADDED: &str = "added-by-another";
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
/// `changed` in base64.
const SECRET_VALUE: &str = "Y2hhbmdlZA==";

impl Addition {
    pub(super) const ALL: [Self; 5] = [
        Self::Label,
        Self::Annotation,
        Self::Sidecar,
        Self::Data,
        Self::RestartedAt,
    ];

    pub(super) fn field(self) -> Field {
        let parts = match self {
            Self::Label => json!(["metadata", "labels", ADDED]),
            Self::Annotation => json!(["metadata", "annotations", ADDED]),
            Self::Sidecar => json!(["spec", "template", "spec", "containers", {"name": ADDED}]),
            Self::Data => json!(["data", ADDED]),
            Self::RestartedAt => json!(["spec", "template", "metadata", "annotations", RESTARTED_AT]),
        };
        serde_json::from_value(parts).unwrap_or_default()
    }

    /// `None` if the child has no place for it.
    pub(super) fn add_to(self, child: &mut Value) -> Option<()> {
        match self {
            Self::Label => json_patch::merge(child, &json!({"metadata": {"labels": {ADDED: "yes"}}})),
            Self::Annotation => json_patch::merge(child, &json!({"metadata": {"annotations": {ADDED: "yes"}}})),
            // In another project's kind these may be one piece, which the operator's apply rightly replaces.
            Self::Sidecar | Self::RestartedAt if child["apiVersion"] != "apps/v1" => return None,
            Self::Data if child["apiVersion"] != "v1" => return None,
            Self::Sidecar => {
                let containers = child.pointer_mut("/spec/template/spec/containers")?.as_array_mut()?;
                containers.insert(0, json!({"name": ADDED, "image": "sidecar:1"}));
            }
            Self::RestartedAt => {
                // Each restart needs a new value, and a history must not depend on the time.
                let count = self.field().get(child).and_then(Value::as_str).map_or(0, str::len);
                let annotations = json!({RESTARTED_AT: "x".repeat(count + 1)});
                json_patch::merge(
                    child.pointer_mut("/spec/template")?,
                    &json!({"metadata": {"annotations": annotations}}),
                );
            }
            Self::Data => {
                let data = child.get_mut("data")?.as_object_mut()?;
                data.insert(ADDED.to_owned(), SECRET_VALUE.into());
            }
        }
        Some(())
    }
}

impl Metadata {
    pub(super) const ALL: [Self; 4] = [
        Self::Labels,
        Self::Annotations,
        Self::OwnerReferences,
        Self::ManagedFields,
    ];

    pub(super) fn strip_from(self, child: &mut Value) {
        let patch = match self {
            Self::Labels => json!({"labels": null}),
            Self::Annotations => json!({"annotations": null}),
            Self::OwnerReferences => json!({"ownerReferences": null}),
            // The API server takes an absent list to mean no change.
            Self::ManagedFields => json!({"managedFields": [{}]}),
        };
        json_patch::merge(&mut child["metadata"], &patch);
    }
}

/// Another value of the same shape. That for a Secret says nothing of the old one, because steps are printed.
pub(super) fn other_value(kind: &str, value: &Value) -> Option<Value> {
    Some(match value {
        _ if kind == "Secret" => SECRET_VALUE.into(),
        Value::Bool(flag) => (!flag).into(),
        Value::Number(number) => number.as_i64()?.checked_add(1)?.into(),
        Value::String(text) => format!("{text}x").into(),
        Value::Array(all) => {
            let mut all = all.clone();
            all[0] = other_value(kind, all.first()?)?;
            all.into()
        }
        Value::Object(members) => {
            let (name, member) = members.iter().next()?;
            let mut members = members.clone();
            members.insert(name.clone(), other_value(kind, member)?);
            members.into()
        }
        Value::Null => return None,
    })
}

/// An object as a backup tool would create it again: without what the cluster gave it.
pub(super) fn exported(kind: &str, object: &Value) -> Value {
    let mut object = object.clone();
    let metadata = json!({
        "uid": null,
        "resourceVersion": null,
        "generation": null,
        "creationTimestamp": null,
        "ownerReferences": null,
        "managedFields": null,
    });
    json_patch::merge(&mut object, &json!({"metadata": metadata, "status": null}));
    let given = match kind {
        "Service" if object["spec"]["clusterIP"] != "None" => json!({"spec": {"clusterIP": null, "clusterIPs": null}}),
        "PersistentVolumeClaim" => json!({
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": null}},
            "spec": {"volumeName": null},
        }),
        "Job" if object["spec"]["manualSelector"] != true => {
            let labels = json!({
                "controller-uid": null,
                "job-name": null,
                "batch.kubernetes.io/controller-uid": null,
                "batch.kubernetes.io/job-name": null,
            });
            json!({"spec": {"selector": null, "template": {"metadata": {"labels": labels}}}})
        }
        _ => json!({}),
    };
    json_patch::merge(&mut object, &given);
    object
}
