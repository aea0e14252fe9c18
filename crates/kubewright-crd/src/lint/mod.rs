//! An error is what the API server would refuse. A warning is for the rest.

mod advice;
mod names;
mod rules;
mod structure;
mod version;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{root, text, versions};
use serde_json::{Value, json};

use crate::finding::{Finding, Report};

pub fn lint(file: &Value) -> Vec<Finding> {
    let mut report = Report::new(file);
    advice::size(file, &mut report);
    // The other checks take many times a CRD's size in memory.
    if report.errors() > 0 {
        return report.findings;
    }
    // What a cluster adds is not the file's own.
    let written = json!({"metadata": file["metadata"], "spec": file["spec"]});
    let crd = match serde_path_to_error::deserialize::<_, CustomResourceDefinition>(&written) {
        Ok(typed) => json!(typed),
        Err(error) => {
            report.error("malformed", &error.path().to_string(), in_plain_words(error.inner()));
            return report.findings;
        }
    };
    unknown_keywords(&written, &crd, "", &mut report);
    names::check(&crd, &mut report);
    advice::served(file, &mut report);
    for version in versions(&crd) {
        report.version = Some(text(&version["name"]).to_owned());
        version::check(version, &mut report);
        if root(version).is_object() {
            let before = report.errors();
            structure::check(version, &mut report);
            // In a broken schema, rules and defaults would only fail again for the same reason.
            if report.errors() == before {
                rules::check(root(version), &mut report);
            }
            advice::check(version, &mut report);
        }
    }
    report.findings.sort_by_key(|finding| finding.severity);
    report.findings
}

/// serde names the Rust type that it wanted.
fn in_plain_words(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let wanted = match message.rsplit_once(", expected ").map(|(_, wanted)| wanted) {
        Some("f64") => "a number, without quotes",
        Some("i32" | "i64") => "a whole number, without quotes",
        Some("a boolean") => "true or false, without quotes",
        Some("a string") => "a string, so quote it",
        Some("a sequence") => "a list",
        Some(_) => "an object",
        None => return message,
    };
    format!("it must be {wanted}")
}

fn unknown_keywords(written: &Value, kept: &Value, path: &str, report: &mut Report) {
    for (name, value) in entries(written).filter(|(_, value)| !value.is_null()) {
        match kept.get(name) {
            Some(_) if !value.is_object() && !value.is_array() => {}
            Some(kept) => unknown_keywords(value, kept, &format!("{path}.{name}"), report),
            None => {
                let effect =
                    "so the API server drops it, and kubectl refuses the file; check its spelling and indentation";
                report.warn(
                    "unknown-keyword",
                    &format!("{path}.{name}"),
                    format!("a CRD has no such field, {effect}"),
                );
            }
        }
    }
    for (index, (value, kept)) in items(written).zip(items(kept)).enumerate() {
        unknown_keywords(value, kept, &format!("{path}[{index}]"), report);
    }
}
