//! What schemars leaves unsaid about the standard library's types, and about Kubernetes' own.

use serde_json::{Value, json};

use kubewright_internal::json::entries;

const QUANTITY: &str = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
/// The API server's `ipv4` format allows leading zeros, and Rust does not.
const IPV4: &str = r"^((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])$";

pub(super) fn is_kubernetes(name: &str) -> bool {
    name.starts_with("io.k8s.")
}

fn short(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((_, short)) if name.contains("io.k8s.") => short,
        _ => "",
    }
}

/// For the named type's own schema.
pub(super) fn refine(name: &str, schema: &mut Value) {
    if is_kubernetes(name)
        && let Some(keywords) = schema.as_object_mut()
    {
        keywords.remove("description");
    }
    match short(name) {
        "Quantity" => schema["pattern"] = QUANTITY.into(),
        "IntOrString" => bound(schema, i32::MIN.into(), i32::MAX.into()),
        _ => {}
    }
}

/// Gives a list of these items the merge key that it has in the built-in kinds.
pub(super) fn key_list(item: &str, list: &mut Value) {
    let key = match short(item) {
        "Condition" => {
            list["items"] = conditions()["items"].take();
            "type"
        }
        "Container" | "EnvVar" | "EphemeralContainer" | "Volume" => "name",
        "VolumeMount" => "mountPath",
        _ => return,
    };
    list["x-kubernetes-list-type"] = "map".into();
    list["x-kubernetes-list-map-keys"] = json!([key]);
}

/// The API server checks no number's format, and warns of one that it does not know.
pub(super) fn format(schema: &mut Value) {
    let Some(Value::String(format)) = schema.as_object_mut().and_then(|keywords| keywords.remove("format")) else {
        return;
    };
    let known = match format.as_str() {
        "int8" | "int16" | "uint8" | "uint16" => "int32",
        "int32" => {
            bound(schema, i32::MIN.into(), i32::MAX.into());
            "int32"
        }
        "uint32" => {
            bound(schema, 0, u32::MAX.into());
            "int64"
        }
        "int" | "uint" | "uint64" | "int128" | "uint128" => "int64",
        "ipv4" => return schema["pattern"] = IPV4.into(),
        "ip" => return schema["anyOf"] = json!([{"pattern": IPV4}, {"format": "ipv6"}]),
        "partial-date-time" | "partial-time" | "time" | "zoned-date-time" | "uri-reference" => return,
        other => other,
    };
    schema["format"] = known.into();
}

fn bound(schema: &mut Value, least: i64, most: i64) {
    for (keyword, limit) in [("minimum", least), ("maximum", most)] {
        if schema[keyword].is_null() {
            schema[keyword] = limit.into();
        }
    }
}

pub(super) fn problem(schema: &Value) -> Option<&'static str> {
    let has = |name: &str| schema["properties"][name].is_object();
    (entries(&schema["properties"]).count() == 2 && has("secs") && has("nanos")).then_some(
        "`std::time::Duration` makes users write `{secs, nanos}`; use `kube::core::Duration`, which reads `1m30s`",
    )
}

/// A map list, so that one manager's apply cannot erase another's conditions.
pub(crate) fn conditions() -> Value {
    json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["lastTransitionTime", "message", "reason", "status", "type"],
            "properties": {
                "type": { "description": "What the condition is about.", "type": "string", "maxLength": 316 },
                "status": { "description": "Whether it holds.", "type": "string", "enum": ["True", "False", "Unknown"] },
                "reason": { "description": "Why, in CamelCase, for programs.", "type": "string", "maxLength": 1024 },
                "message": { "description": "Why, for people.", "type": "string", "maxLength": 32768 },
                "observedGeneration": { "description": "The generation it describes.", "type": "integer", "format": "int64" },
                "lastTransitionTime": { "description": "When the status last changed.", "type": "string", "format": "date-time" },
            },
        },
    })
}
