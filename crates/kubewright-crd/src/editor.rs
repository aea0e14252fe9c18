//! JSON Schemas for editors, which know none of Kubernetes' keywords.

use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{EMBEDDED, INT_OR_STRING, PRESERVE, root, text};
use serde_json::{Value, json};

/// The draft-07 schema of one version's objects. An unknown field is an error, as it is for kubectl.
pub fn editor_schema(crd: &Value, version: &Value) -> Value {
    let mut schema = convert(root(version), true);
    let api_version = format!("{}/{}", text(&crd["spec"]["group"]), text(&version["name"]));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["properties"]["apiVersion"] = json!({"type": "string", "enum": [api_version]});
    schema["properties"]["kind"] = json!({"type": "string", "enum": [crd["spec"]["names"]["kind"]]});
    schema["properties"]["metadata"] = json!({"type": "object"});
    let standard = ["apiVersion", "kind", "metadata"].map(Value::from);
    schema["required"] = standard
        .iter()
        .chain(items(&schema["required"]).filter(|name| !standard.contains(name)))
        .cloned()
        .collect();
    schema.sort_all_objects();
    schema
}

/// A branch of `oneOf` lists only some of the fields, so it is not `whole`.
fn convert(source: &Value, whole: bool) -> Value {
    let mut schema = json!({});
    for (keyword, value) in entries(source) {
        schema[keyword] = match keyword.as_str() {
            "properties" => entries(value)
                .map(|(name, field)| (name.clone(), convert(field, whole)))
                .collect(),
            "items" | "additionalProperties" if value.is_object() => convert(value, whole),
            "allOf" | "anyOf" | "oneOf" => items(value).map(|branch| convert(branch, false)).collect(),
            "not" => convert(value, false),
            "type" if source["nullable"] == true => json!([value, "null"]),
            "exclusiveMinimum" | "exclusiveMaximum" if *value == true => {
                source[keyword["exclusive".len()..].to_lowercase()].clone()
            }
            "required" => items(value)
                .filter(|name| source["properties"][text(name)]["default"].is_null())
                .cloned()
                .collect(),
            "example" | "exclusiveMinimum" | "exclusiveMaximum" | "nullable" => continue,
            "format" if source["type"] != "string" && whole => continue,
            _ if keyword.starts_with("x-") => continue,
            _ => value.clone(),
        };
    }
    if source[INT_OR_STRING] == true {
        schema["type"] = json!(["integer", "string"]);
    }
    if whole
        && source["type"] == "object"
        && source[PRESERVE] != true
        && source[EMBEDDED] != true
        && source["additionalProperties"].is_null()
    {
        schema["additionalProperties"] = false.into();
    }
    schema
}
