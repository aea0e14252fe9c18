//! What the API server accepts, and someone will regret.

use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{EMBEDDED, LIST_TYPE, PRESERVE, children, is_required, locate, root, text, versions};
use kubewright_schema::pattern;
use serde_json::Value;

use crate::finding::Report;

/// `kubectl apply` keeps a copy of the object in an annotation.
const CLIENT_APPLY_BYTES: usize = 256 << 10;
const ETCD_BYTES: usize = 1536 << 10;
const REQUEST_BYTES: usize = 3 << 20;

pub(super) fn size(crd: &Value, report: &mut Report) {
    let bytes = crd["spec"].to_string().len();
    let size = format!("it is {} KiB as JSON", bytes >> 10);
    if bytes > REQUEST_BYTES {
        report.error(
            "size",
            "",
            format!("{size}, and a request can be 3 MiB; shorten its descriptions"),
        );
    } else if bytes > ETCD_BYTES {
        report.warn(
            "size",
            "",
            format!("{size}, and etcd stores 1.5 MiB by default; shorten its descriptions"),
        );
    } else if bytes > CLIENT_APPLY_BYTES {
        report.warn(
            "size",
            "",
            format!("{size}, and `kubectl apply` takes 256 KiB; use --server-side, or shorten its descriptions"),
        );
    }
}

pub(super) fn served(crd: &Value, report: &mut Report) {
    for (index, _) in versions(crd)
        .enumerate()
        .filter(|(_, version)| version["served"].is_null())
    {
        report.warn(
            "served",
            &format!("spec.versions[{index}].served"),
            "it is missing, so the version is not served; write true or false",
        );
    }
}

pub(super) fn check(version: &Value, report: &mut Report) {
    let schema = root(version);
    for column in items(&version["additionalPrinterColumns"]) {
        let path = text(&column["jsonPath"]);
        let shows = text(&column["type"]);
        let problem = match follow(schema, path).map(|field| text(&field["type"])) {
            _ if !path.starts_with('.') => continue,
            None => "points to no field".to_owned(),
            Some(kind) if [shows, ""].contains(&kind) || shows == "string" => continue,
            Some("integer" | "number") if shows == "integer" || shows == "number" => continue,
            Some("string") if shows == "date" => continue,
            Some(kind) => format!("has the type {shows}, but the field has the type {kind}"),
        };
        report.warn(
            "empty-column",
            path,
            format!("the printer column {} {problem}, so it stays empty", column["name"]),
        );
    }
    for (name, path) in
        entries(&version["subresources"]["scale"]).filter(|(_, path)| follow(schema, text(path)).is_none())
    {
        report.warn(
            "scale",
            text(path),
            format!("the scale subresource's {name} points to no field"),
        );
    }
    if !pattern::matches(r"^v[1-9]\d*((alpha|beta)[1-9]\d*)?$", text(&version["name"])) {
        report.warn(
            "convention",
            "",
            "name versions like v1, v2beta1 or v1alpha1, which Kubernetes knows how to order",
        );
    }
    match (
        schema["properties"]["status"].is_object(),
        version["subresources"]["status"].is_object(),
    ) {
        (true, false) => report.warn(
            "convention",
            "status",
            "without the status subresource, every status write is a new generation",
        ),
        (true, true) if is_required(schema, "status") && schema["properties"]["status"]["default"].is_null() => {
            report.warn(
                "convention",
                "status",
                "it is required, but a create cannot set it; make it optional",
            );
        }
        (false, true) if schema[PRESERVE] != true => {
            report.warn("pruned", "status", "the schema lacks it, so every status is dropped")
        }
        _ => {}
    }
    if locate(schema, ".status.conditions").is_some_and(|list| list["type"] == "array" && list[LIST_TYPE] != "map") {
        report.warn(
            "convention",
            "status.conditions",
            "make it a map list keyed by type, or one manager erases another's",
        );
    }
    entries(&schema["properties"])
        .filter(|(name, _)| *name != "metadata")
        .for_each(|(name, field)| node(field, &format!(".{name}"), report));
}

fn node(schema: &Value, path: &str, report: &mut Report) {
    let open = schema[PRESERVE] == true || !schema["additionalProperties"].is_null();
    if schema["type"] == "object" && !open {
        if schema["properties"].is_null() && !path.ends_with(".metadata") {
            let fix = "list its fields, or add x-kubernetes-preserve-unknown-fields, unless it is meant to be empty";
            report.warn("pruned", path, format!("the API server drops everything in it; {fix}"));
        }
        let standard = |name: &str| schema[EMBEDDED] == true && ["apiVersion", "kind", "metadata"].contains(&name);
        for name in items(&schema["required"])
            .map(text)
            .filter(|name| schema["properties"].get(name).is_none() && !standard(name))
        {
            report.warn(
                "pruned",
                &format!("{path}.{name}"),
                "it is required but has no schema, so no object is valid",
            );
        }
    }
    if schema["additionalProperties"] == true && schema[PRESERVE] != true {
        report.warn(
            "pruned",
            path,
            "objects inside it are emptied; add x-kubernetes-preserve-unknown-fields",
        );
    }
    for (name, _) in entries(&schema["properties"]).filter(|(name, _)| name.trim_matches('_').contains('_')) {
        report.warn(
            "convention",
            &format!("{path}.{name}"),
            "Kubernetes names fields in camelCase",
        );
    }
    for (path, inner) in children(schema, path) {
        node(inner, &path, report);
    }
}

/// The field that a JSONPath leads to. It is null where the schema cannot tell.
fn follow<'a>(schema: &'a Value, path: &str) -> Option<&'a Value> {
    let standard = [".metadata", ".apiVersion", ".kind"]
        .iter()
        .any(|name| path.starts_with(name));
    if standard || path.contains("..") || path.contains(".*") {
        Some(&Value::Null)
    } else {
        step(schema, path)
    }
}

fn step<'a>(schema: &'a Value, path: &str) -> Option<&'a Value> {
    let (inner, rest) = match path.strip_prefix('[') {
        _ if path.is_empty() => return Some(schema),
        Some(filter) if !filter.starts_with(['\'', '"']) => (schema.get("items"), filter.split_once(']')?.1),
        quoted => {
            let plain = path.strip_prefix('.').map(|path| {
                let ends = path
                    .match_indices(['.', '['])
                    .map(|(at, _)| at)
                    .find(|at| !path[..*at].ends_with('\\'));
                path.split_at(ends.unwrap_or(path.len()))
            });
            let (name, rest) = plain.or_else(|| quoted?.split_once(']'))?;
            let name = name.trim_matches(['\'', '"']).replace('\\', "");
            (
                schema["properties"].get(name).or(schema.get("additionalProperties")),
                rest,
            )
        }
    };
    match inner {
        Some(inner) => step(inner, rest),
        None => (schema[PRESERVE] == true).then_some(&Value::Null),
    }
}
