//! What a version has beside its schema: columns, selectable fields, scale and deprecation.

use std::collections::HashSet;

use kubewright_internal::json::items;
use kubewright_schema::node::{locate, root, text};
use serde_json::Value;

use crate::finding::Report;

pub(super) fn check(version: &Value, report: &mut Report) {
    if !root(version).is_object() {
        report.error("schema", "", "every version needs a schema.openAPIV3Schema");
    }
    if let Some(warning) = version["deprecationWarning"].as_str()
        && (version["deprecated"] != true || warning.len() > 256 || warning.contains(char::is_control))
    {
        report.error(
            "deprecation",
            "",
            "a deprecationWarning needs `deprecated: true`, and is one line of at most 256 bytes",
        );
    }
    for it in items(&version["additionalPrinterColumns"]) {
        column(it, report);
    }
    selectable(version, report);
    let scale = &version["subresources"]["scale"];
    let paths = [
        ("specReplicasPath", &[".spec."][..]),
        ("statusReplicasPath", &[".status."]),
        ("labelSelectorPath", &[".spec.", ".status."]),
    ];
    if scale.is_object() {
        for (field, starts) in paths {
            let path = text(&scale[field]);
            let left_out = field == "labelSelectorPath" && path.is_empty();
            if !left_out && !starts.iter().any(|start| path.starts_with(start)) {
                report.error(
                    "scale",
                    path,
                    format!(
                        "the scale subresource's {field} must start with {}",
                        starts.join(" or ")
                    ),
                );
            }
        }
    }
}

fn column(column: &Value, report: &mut Report) {
    let formats = [
        "",
        "byte",
        "date",
        "date-time",
        "double",
        "float",
        "int32",
        "int64",
        "password",
    ];
    let needs = [
        (!text(&column["name"]).is_empty(), "a name"),
        (
            ["boolean", "date", "integer", "number", "string"].contains(&text(&column["type"])),
            "the type boolean, date, integer, number or string",
        ),
        (
            formats.contains(&text(&column["format"])),
            "a format such as int32 or date-time, or none",
        ),
        (
            text(&column["jsonPath"]).starts_with('.'),
            "a jsonPath that starts with a dot",
        ),
    ];
    for (_, need) in needs.into_iter().filter(|(met, _)| !met) {
        report.error(
            "printer-column",
            text(&column["jsonPath"]),
            format!("the printer column {} needs {need}", column["name"]),
        );
    }
}

fn selectable(version: &Value, report: &mut Report) {
    let mut seen = HashSet::new();
    for path in items(&version["selectableFields"]).map(|field| text(&field["jsonPath"])) {
        let problem = match locate(root(version), path) {
            _ if !path.starts_with('.') => "must start with a dot",
            _ if path.contains('[') || path.starts_with(".metadata") => "cannot be in a list or in the metadata",
            None => "must be in the schema",
            Some(field) if !["boolean", "integer", "string"].contains(&text(&field["type"])) => {
                "must be a string, a boolean or an integer"
            }
            Some(_) if !seen.insert(path) => "must be listed only once",
            Some(_) if seen.len() > 8 => "must be one of at most 8",
            Some(_) => continue,
        };
        report.error("selectable-field", path, format!("a selectable field {problem}"));
    }
}
