use std::borrow::Cow;

use kubewright_internal::references::Referent;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A part of a pod template, with which a user changes the pods that the operator makes.
///
/// Whoever sets or changes it must be allowed to create pods in that namespace.
///
/// Its schema is a few lines, where that of a whole template is too large for `kubectl apply`. So a mistake in it is
/// reported in the object's status, and not when the object is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct PodOverrides(Map<String, Value>);

impl JsonSchema for PodOverrides {
    fn schema_name() -> Cow<'static, str> {
        "PodOverrides".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubewright-refers-to": Referent::Pods,
            "description": "A strategic merge patch to the pod template, with `metadata` and `spec`. `$patch: delete` removes a field or a list item.",
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
        })
    }
}
