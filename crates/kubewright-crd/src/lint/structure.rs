//! Whether a schema is structural, and uses the `x-kubernetes-` keywords as they may be used.

use std::collections::HashSet;

use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{
    EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE, RULES, branches, children, is_required, root,
    text,
};
use kubewright_schema::pattern;
use serde_json::{Value, json};

use crate::finding::Report;

const UNSUPPORTED: [&str; 7] = [
    "$ref",
    "$schema",
    "additionalItems",
    "definitions",
    "dependencies",
    "id",
    "patternProperties",
];
const NOT_IN_BRANCHES: [&str; 13] = [
    "additionalProperties",
    "default",
    "description",
    "nullable",
    "title",
    "type",
    EMBEDDED,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    PRESERVE,
    RULES,
];
/// With a status subresource, the status is validated by itself.
const NOT_AT_ROOT_WITH_STATUS: [&str; 13] = [
    "allOf",
    "anyOf",
    "default",
    "enum",
    "maxProperties",
    "minProperties",
    "not",
    "oneOf",
    EMBEDDED,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
];

/// Go cannot tell a zero from an absent keyword.
fn has(schema: &Value, keyword: &str) -> bool {
    let value = &schema[keyword];
    let zero = *value == false || *value == "" || *value == json!([]) || *value == json!({});
    !value.is_null() && (!zero || ["additionalItems", "additionalProperties", "default", "not"].contains(&keyword))
}

pub(super) fn check(version: &Value, report: &mut Report) {
    let schema = root(version);
    if has(schema, "type") && schema["type"] != "object" {
        report.error("not-structural", "", "the root must have `type: object`");
    }
    let mut forbidden = Vec::new();
    if version["subresources"]["status"].is_object() {
        forbidden.extend(NOT_AT_ROOT_WITH_STATUS);
    }
    forbidden.extend(["additionalProperties", "nullable"]);
    for keyword in forbidden.into_iter().filter(|keyword| has(schema, keyword)) {
        report.error(
            "not-structural",
            "",
            format!("the root cannot have {keyword}; move it to spec"),
        );
    }
    let metadata = &schema["properties"]["metadata"];
    let mut keywords = entries(metadata)
        .map(|(keyword, _)| keyword.as_str())
        .filter(|keyword| has(metadata, keyword));
    if keywords.any(|keyword| !["example", "externalDocs", "properties", "type"].contains(&keyword))
        || entries(&metadata["properties"]).any(|(name, _)| name != "name" && name != "generateName")
    {
        report.error(
            "not-structural",
            "metadata",
            "it can have only `type: object`, and limits on name and generateName",
        );
    }
    for pointer in [
        "/apiVersion",
        "/kind",
        "/metadata/properties/name",
        "/metadata/properties/generateName",
    ] {
        if schema["properties"]
            .pointer(pointer)
            .is_some_and(|field| has(field, "default"))
        {
            report.error(
                "default",
                &pointer.replace("/properties", "").replace('/', "."),
                "it cannot have a default",
            );
        }
    }
    for branch in branches(schema) {
        specified(branch, schema, "", report);
    }
    node(schema, "", report);
}

fn node(schema: &Value, path: &str, report: &mut Report) {
    keywords(schema, path, report);
    let kind = text(&schema["type"]);
    let embedded = schema[EMBEDDED] == true;
    let int_or_string = schema[INT_OR_STRING] == true;
    let problems = [
        (
            kind.is_empty() && !int_or_string && schema[PRESERVE] != true,
            "it needs a type, or x-kubernetes-preserve-unknown-fields",
        ),
        (kind == "array" && schema["items"].is_null(), "a list needs `items`"),
        (
            int_or_string && (embedded || schema[PRESERVE] == true),
            "an int-or-string cannot be an object too",
        ),
        (
            embedded && kind != "object",
            "an embedded resource needs `type: object`",
        ),
        (
            embedded && has(schema, "additionalProperties"),
            "an embedded resource cannot have additionalProperties",
        ),
        (
            embedded && schema[PRESERVE] != true && !has(schema, "properties"),
            "an embedded resource needs properties, or x-kubernetes-preserve-unknown-fields",
        ),
        (
            has(schema, MAP_TYPE) && kind != "object",
            "x-kubernetes-map-type is only for an object",
        ),
        (
            !["", "atomic", "granular"].contains(&text(&schema[MAP_TYPE])),
            "x-kubernetes-map-type must be atomic or granular",
        ),
    ];
    for (_, problem) in problems.iter().filter(|(found, _)| *found) {
        report.error("not-structural", path, problem);
    }
    for (name, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if (embedded || path.is_empty())
            && schema["properties"]
                .get(name)
                .is_some_and(|field| field["type"] != kind)
        {
            report.error(
                "not-structural",
                &format!("{path}.{name}"),
                format!("it must have `type: {kind}`"),
            );
        }
    }
    list(schema, path, report);
    // The one place where a branch may have a type.
    let either = json!([{"type": "integer"}, {"type": "string"}]);
    let exempt = |branch: &&Value| {
        let among =
            |holder: &Value| holder["anyOf"] == either && items(&holder["anyOf"]).any(|it| std::ptr::eq(it, *branch));
        among(schema) || (std::ptr::eq(*branch, &schema["allOf"][0]) && **branch == json!({"anyOf": either}))
    };
    for it in branches(schema).filter(|branch| !exempt(branch)) {
        branch(it, path, report);
    }
    for (path, inner) in children(schema, path) {
        node(inner, &path, report);
    }
}

/// What holds inside branches too.
fn keywords(schema: &Value, path: &str, report: &mut Report) {
    for keyword in UNSUPPORTED.iter().filter(|keyword| has(schema, keyword)) {
        report.error(
            "not-structural",
            path,
            format!("a CRD cannot have {keyword}; write the schema out in place"),
        );
    }
    let problems = [
        (
            !["", "array", "boolean", "integer", "number", "object", "string"].contains(&text(&schema["type"])),
            "its type must be array, boolean, integer, number, object or string",
        ),
        (
            schema["items"].is_array(),
            "`items` must be one schema, not a list of them",
        ),
        (
            schema["uniqueItems"] == true,
            "uniqueItems is not allowed; use `x-kubernetes-list-type: set`",
        ),
        (
            schema[PRESERVE] == false,
            "x-kubernetes-preserve-unknown-fields must be true or absent",
        ),
        (
            has(schema, "properties") && has(schema, "additionalProperties") && schema["additionalProperties"] != true,
            "it cannot have both properties and additionalProperties",
        ),
    ];
    for (_, problem) in problems.iter().filter(|(found, _)| *found) {
        report.error("not-structural", path, problem);
    }
    if let Some(Err(why)) = schema["pattern"].as_str().map(pattern::check) {
        report.error(
            "pattern",
            path,
            format!("its pattern is not a Go regular expression: {why}"),
        );
    }
}

fn branch(schema: &Value, path: &str, report: &mut Report) {
    keywords(schema, path, report);
    let barred = NOT_IN_BRANCHES
        .iter()
        .filter(|keyword| has(schema, keyword) && schema[keyword] != false);
    for keyword in barred.chain(schema["properties"].get("metadata").map(|_| &"metadata")) {
        report.error(
            "not-structural",
            path,
            format!("{keyword} cannot be inside allOf, anyOf, oneOf or not; move it out"),
        );
    }
    for inner in branches(schema) {
        branch(inner, path, report);
    }
    for (path, inner) in children(schema, path) {
        branch(inner, &path, report);
    }
}

/// Whatever a branch mentions must also be outside it. The API server checks this only for the root's branches.
fn specified(branch: &Value, outside: &Value, path: &str, report: &mut Report) {
    if !outside.is_object() {
        return report.error(
            "not-structural",
            path,
            "it is inside allOf, anyOf, oneOf or not, so it must also be outside",
        );
    }
    for inner in branches(branch) {
        specified(inner, outside, path, report);
    }
    for (name, field) in entries(&branch["properties"]) {
        specified(field, &outside["properties"][name], &format!("{path}.{name}"), report);
    }
    branch
        .get("items")
        .into_iter()
        .for_each(|inner| specified(inner, &outside["items"], &format!("{path}[*]"), report));
}

fn list(schema: &Value, path: &str, report: &mut Report) {
    let item = &schema["items"];
    let keys = items(&schema[LIST_KEYS]).map(text);
    let problem = match text(&schema[LIST_TYPE]) {
        "" if !has(schema, LIST_KEYS) => return,
        list_type if list_type != "map" && has(schema, LIST_KEYS) => "list-map keys need `x-kubernetes-list-type: map`",
        _ if schema["type"] != "array" => "x-kubernetes-list-type is only for a list",
        "atomic" => return,
        "map" | "set" if item["nullable"] == true => "the items of a set or a map list cannot be nullable",
        "set" if item["type"] == "object" && item[MAP_TYPE] != "atomic" => {
            "objects in a set need `x-kubernetes-map-type: atomic`"
        }
        "set" if item["type"] == "array" && !["", "atomic"].contains(&text(&item[LIST_TYPE])) => {
            "lists in a set must be atomic"
        }
        "set" => return,
        "map" if item["type"] != "object" => "the items of a map list must be objects",
        "map" if !has(schema, LIST_KEYS) => "a map list needs x-kubernetes-list-map-keys",
        "map" => {
            let mut seen = HashSet::new();
            for key in keys {
                let problem = match item["properties"].get(key) {
                    None => "must be a field of the items",
                    Some(field) if field["type"] == "array" || field["type"] == "object" => "must be a scalar",
                    Some(field) if !is_required(item, key) && !has(field, "default") => {
                        "must be required, or have a default"
                    }
                    Some(field) if field["nullable"] == true => "cannot be nullable",
                    Some(_) if !seen.insert(key) => "must be listed only once",
                    Some(_) => continue,
                };
                report.error("list-type", path, format!("the list-map key {key:?} {problem}"));
            }
            return;
        }
        _ => "x-kubernetes-list-type must be atomic, set or map",
    };
    report.error("list-type", path, problem);
}
