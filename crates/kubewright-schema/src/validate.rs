//! Whether a value fits a schema, as the API server decides it before it runs any CEL rule.

use std::collections::HashSet;

use kubewright_internal::json::{entries, items};
use serde_json::Value;

use crate::format::has_format;
use crate::node::{EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE, brief, same, text};
use crate::pattern;

const INTEGER_OR_STRING: &str = "it must be an integer or a string";
const REPEATS: &str = "it has the same entry twice";
/// What the API server looks for in objects, but not in defaults.
pub const UNCHECKED_IN_DEFAULTS: [&str; 2] = [INTEGER_OR_STRING, REPEATS];

/// A path, and what is wrong there.
pub type Problems = Vec<(String, String)>;

/// Drops nulls and adds defaults, as the API server does before it validates.
pub fn fill(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let schema_of = |name: &str| {
                schema["properties"]
                    .get(name)
                    .unwrap_or(&schema["additionalProperties"])
            };
            fields.retain(|name, field| {
                !field.is_null() || !schema_of(name).is_object() || schema_of(name)["nullable"] == true
            });
            for (name, field) in entries(&schema["properties"]).filter(|(_, field)| !field["default"].is_null()) {
                fields.entry(name).or_insert_with(|| field["default"].clone());
            }
            for (name, field) in fields.iter_mut() {
                fill(schema_of(name), field);
            }
        }
        Value::Array(all) => {
            for item in all.iter_mut() {
                fill(&schema["items"], item);
            }
        }
        _ => {}
    }
}

/// `resource` says that the value is a whole object, which has a kind and metadata.
pub fn problems(schema: &Value, value: &Value, resource: bool) -> Problems {
    let absent = ["apiVersion", "kind"]
        .into_iter()
        .filter(|name| resource && value[name].is_null());
    let mut found: Problems = absent
        .map(|name| (format!(".{name}"), "it is required".to_owned()))
        .collect();
    unknown_fields(schema, value, resource, "", &mut found);
    check(schema, value, "", &mut found);
    found
}

fn unknown_fields(schema: &Value, value: &Value, resource: bool, path: &str, found: &mut Problems) {
    let standard =
        |name: &str| (resource || schema[EMBEDDED] == true) && ["apiVersion", "kind", "metadata"].contains(&name);
    for (name, field) in entries(value).filter(|(name, _)| !standard(name)) {
        let path = format!("{path}.{name}");
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(inner) => unknown_fields(inner, field, false, &path, found),
            None if schema[PRESERVE] == true => {}
            None => found.push((path, "the schema has no such field".to_owned())),
        }
    }
    if schema["items"].is_object() {
        for (index, item) in items(value).enumerate() {
            unknown_fields(&schema["items"], item, false, &format!("{path}[{index}]"), found);
        }
    }
}

pub fn fits(schema: &Value, value: &Value) -> bool {
    let mut found = Problems::new();
    check(schema, value, "", &mut found);
    found.is_empty()
}

fn check(schema: &Value, value: &Value, path: &str, found: &mut Problems) {
    let whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (typed, wanted) = match text(&schema["type"]) {
        _ if value.is_null() && schema["nullable"] == true => (true, ""),
        _ if schema[INT_OR_STRING] == true => (whole || value.is_string(), INTEGER_OR_STRING),
        "array" => (value.is_array(), "it must be a list"),
        "boolean" => (value.is_boolean(), "it must be true or false"),
        "integer" => (whole, "it must be an integer"),
        "number" => (value.is_number(), "it must be a number"),
        "object" => (value.is_object(), "it must be an object"),
        "string" => (value.is_string(), "it must be a string, so quote it"),
        _ => (true, ""),
    };
    if !typed {
        return found.push((path.to_owned(), wanted.to_owned()));
    }
    found.extend(
        own_problems(schema, value)
            .into_iter()
            .map(|problem| (path.to_owned(), problem)),
    );
    for name in items(&schema["required"])
        .map(text)
        .filter(|name| value.is_object() && value.get(name).is_none())
    {
        found.push((format!("{path}.{name}"), "it is required".to_owned()));
    }
    for (name, field) in entries(value) {
        check(
            schema["properties"]
                .get(name)
                .unwrap_or(&schema["additionalProperties"]),
            field,
            &format!("{path}.{name}"),
            found,
        );
    }
    for (index, item) in items(value).enumerate() {
        check(&schema["items"], item, &format!("{path}[{index}]"), found);
    }
    if value.is_null() {
        return;
    }
    for branch in items(&schema["allOf"]) {
        check(branch, value, path, found);
    }
    let fitting = |junctor: &str| items(&schema[junctor]).filter(|branch| fits(branch, value)).count();
    let choice = [
        (
            schema["anyOf"][0].is_object() && fitting("anyOf") == 0,
            "one of its alternatives",
        ),
        (
            schema["oneOf"][0].is_object() && fitting("oneOf") != 1,
            "exactly one of its alternatives",
        ),
        (
            schema["not"].is_object() && fits(&schema["not"], value),
            "its `not` rule",
        ),
    ];
    found.extend(
        choice
            .iter()
            .filter(|(fails, _)| *fails)
            .map(|(_, what)| (path.to_owned(), format!("it must fit {what}"))),
    );
}

/// Values are not quoted, as a sample may hold a secret.
fn own_problems(schema: &Value, value: &Value) -> Vec<String> {
    let mut found = Vec::new();
    if schema["enum"][0] != Value::Null
        && !items(&schema["enum"]).any(|choice| !choice.is_null() && same(choice, value))
    {
        found.push(format!("it must be one of {}", brief(&schema["enum"])));
    }
    let (size, least, most) = match value {
        Value::Number(number) => (number.as_f64().unwrap_or(0.0), "minimum", "maximum"),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength"),
        Value::Array(all) => (all.len() as f64, "minItems", "maxItems"),
        Value::Object(all) => (all.len() as f64, "minProperties", "maxProperties"),
        _ => return found,
    };
    for (keyword, exclusive, sign) in [(least, "exclusiveMinimum", -1.0), (most, "exclusiveMaximum", 1.0)] {
        let past = |bound: f64| {
            (size - bound) * sign > 0.0 || (size == bound && value.is_number() && schema[exclusive] == true)
        };
        if schema[keyword].as_f64().is_some_and(past) {
            found.push(format!("it is past its {keyword} of {}", brief(&schema[keyword])));
        }
    }
    let uneven = |step: f64| value.is_number() && (size / step - (size / step).round()).abs() > 1e-9;
    if schema["multipleOf"].as_f64().is_some_and(uneven) {
        found.push(format!("it must be a multiple of {}", brief(&schema["multipleOf"])));
    }
    if let Value::String(string) = value {
        if schema["pattern"]
            .as_str()
            .is_some_and(|pattern| !pattern::matches(pattern, string))
        {
            found.push(format!("it must match {}", text(&schema["pattern"])));
        }
        if !has_format(text(&schema["format"]), string) {
            found.push(format!("it must have the format {}", text(&schema["format"])));
        }
    }
    let identity = |item: &Value| match text(&schema[LIST_TYPE]) {
        "map" => items(&schema[LIST_KEYS])
            .map(|key| item[text(key)].to_string())
            .collect(),
        _ => item.to_string(),
    };
    let mut seen = HashSet::new();
    if ["map", "set"].contains(&text(&schema[LIST_TYPE])) && !items(value).all(|item| seen.insert(identity(item))) {
        found.push(REPEATS.to_owned());
    }
    found
}
