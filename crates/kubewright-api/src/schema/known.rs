//! What schemars leaves unsaid about the standard library's types, and about Kubernetes' own.

use serde_json::{Value, json};

use kubewright_internal::json::entries;

use super::forms::{IPV4, ipv6};

const QUANTITY: &str = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
/// The largest `f32`, as it is written.
const LARGEST_FLOAT: f64 = 3.4028235e38;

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
        "IntOrString" => bound(schema, i32::MIN, i32::MAX),
        // A template that overrides an operator's own may have no containers, and Go then writes null.
        "PodSpec" => {
            make_optional(schema, "containers");
            schema["properties"]["containers"]["nullable"] = true.into();
        }
        _ => {}
    }
    if is_kubernetes(name) {
        make_optional(schema, "metadata");
        // Go writes a time that is not set as null, which a server-side apply would be refused for.
        let fields = schema
            .get_mut("properties")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten();
        for (_, time) in fields.filter(|(_, field)| field["format"] == "date-time") {
            time["nullable"] = true.into();
        }
    }
}

fn make_optional(schema: &mut Value, name: &str) {
    let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) else {
        return;
    };
    required.retain(|other| other != name);
    if required.is_empty()
        && let Some(keywords) = schema.as_object_mut()
    {
        keywords.remove("required");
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
            bound(schema, i32::MIN, i32::MAX);
            "int32"
        }
        "uint32" => {
            bound(schema, 0, u32::MAX);
            "int64"
        }
        "int" | "uint" | "uint64" | "int128" | "uint128" => "int64",
        // A larger number would be read as infinity, which cannot be written back.
        "float" => {
            bound(schema, -LARGEST_FLOAT, LARGEST_FLOAT);
            "float"
        }
        "ipv4" => return schema["pattern"] = format!("^{IPV4}$").into(),
        "ipv6" => return schema["pattern"] = format!("^{}$", ipv6()).into(),
        "ip" => return schema["pattern"] = format!("^({IPV4}|{})$", ipv6()).into(),
        "partial-date-time" | "partial-time" | "time" | "zoned-date-time" | "uri-reference" => return,
        other => other,
    };
    schema["format"] = known.into();
}

fn bound<N: Into<Value>>(schema: &mut Value, least: N, most: N) {
    for (keyword, limit) in [("minimum", least), ("maximum", most)] {
        if schema[keyword].is_null() {
            schema[keyword] = limit.into();
        }
    }
}

/// What is wrong with a well-known type, from the schema that schemars gives it.
pub(super) fn problem(source: &Value) -> Option<&'static str> {
    let has = |name: &str| source["properties"][name].is_object();
    if entries(&source["properties"]).count() == 2 && has("secs") && has("nanos") {
        return Some(
            "`std::time::Duration` makes users write `{secs, nanos}`; use `kube::core::Duration`, which reads `1m30s`",
        );
    }
    (source["format"] == "zoned-date-time").then_some(
        "the API server cannot check the name of a time zone; use a `Timestamp`, and a `String` for the zone",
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
