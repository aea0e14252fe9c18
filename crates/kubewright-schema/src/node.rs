//! Finding one's way in a structural schema.

use kubewright_internal::json::{entries, items};
use serde_json::Value;

pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
pub const RULES: &str = "x-kubernetes-validations";

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn versions(crd: &Value) -> impl Iterator<Item = &Value> + Clone {
    items(&crd["spec"]["versions"])
}

pub fn root(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

/// The schemas of a node's fields, items or values, with their paths.
pub fn children<'a>(schema: &'a Value, path: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
    let fields = entries(&schema["properties"]).map(move |(name, field)| (format!("{path}.{name}"), field));
    let inner = [&schema["items"], &schema["additionalProperties"]]
        .into_iter()
        .filter(|inner| inner.is_object());
    fields.chain(inner.map(move |inner| (format!("{path}[*]"), inner)))
}

/// The schemas inside `allOf`, `anyOf`, `oneOf` and `not`.
pub fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(|junctor| items(&schema[junctor]))
        .chain(schema.get("not"))
}

pub fn is_required(schema: &Value, name: &str) -> bool {
    items(&schema["required"]).any(|other| other == name)
}

/// The schema of a field that is named as in `.spec.labels['a.b']`. Lists cannot be entered.
pub fn locate<'a>(schema: &'a Value, path: &str) -> Option<&'a Value> {
    let (name, rest) = match path.strip_prefix("['") {
        _ if path.is_empty() => return Some(schema),
        Some(quoted) => quoted.split_once("']")?,
        None => path
            .strip_prefix('.')
            .map(|path| path.split_at(path.find(['.', '[']).unwrap_or(path.len())))?,
    };
    let field = schema["properties"]
        .get(name)
        .or(schema.get("additionalProperties").filter(|inner| inner.is_object()));
    if name.is_empty() { None } else { locate(field?, rest) }
}

/// A value as a message shows it.
pub fn brief(value: &Value) -> String {
    let full = match value.as_f64() {
        Some(number) if value.is_f64() => number.to_string(),
        _ => value.to_string(),
    };
    if full.len() <= 200 {
        full
    } else {
        format!("{}...", &full[..full.floor_char_boundary(197)])
    }
}

/// JSON equality, in which 1 and 1.0 are the same.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) if x.is_f64() || y.is_f64() => x.as_f64() == y.as_f64(),
        (Value::Array(x), Value::Array(y)) => x.len() == y.len() && x.iter().zip(y).all(|(x, y)| same(x, y)),
        (Value::Object(x), Value::Object(y)) => {
            x.len() == y.len() && x.iter().all(|(name, x)| y.get(name).is_some_and(|y| same(x, y)))
        }
        _ => a == b,
    }
}
