//! What a change to CRDs would break: stored objects, or existing clients.

mod fields;
#[cfg(test)]
mod tests;

use kubewright_schema::node::{root, text, versions};
use serde_json::Value;

use self::fields::missing;
use crate::finding::{Finding, Report, Severity};
use crate::lint::lint;

/// What is wrong with either side by itself, which makes a comparison worthless. The old side is past mending, so its
/// errors are only warnings.
pub fn invalid_sides(old: &[Value], new: &[Value]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (side, crds, severity) in [("old", old, Severity::Warning), ("new", new, Severity::Error)] {
        for finding in crds.iter().flat_map(lint) {
            if finding.severity == Severity::Error {
                findings.push(Finding {
                    severity,
                    code: "invalid",
                    message: format!("the {side} side is not a valid CRD: {}", finding.message),
                    ..finding
                });
            } else if finding.code == "served" {
                findings.push(Finding {
                    message: format!("on the {side} side {}", finding.message),
                    ..finding
                });
            }
        }
    }
    findings
}

pub fn diff(old: &[Value], new: &[Value]) -> Vec<Finding> {
    let each = old.iter().flat_map(|old| {
        let mut report = Report::new(old);
        match new
            .iter()
            .find(|new| new["metadata"]["name"] == old["metadata"]["name"])
        {
            Some(new) => crd(old, new, &mut report),
            None => report.error("crd-removed", "", "the CRD was removed"),
        }
        report.findings
    });
    let mut findings: Vec<Finding> = each.collect();
    findings.sort_by_key(|finding| finding.severity);
    findings
}

fn crd(old: &Value, new: &Value, report: &mut Report) {
    let before = &old["spec"];
    let after = &new["spec"];
    if before["scope"] != after["scope"] {
        report.error(
            "scope-changed",
            "spec.scope",
            format!("it changed from {} to {}", before["scope"], after["scope"]),
        );
    }
    let kind = &before["names"]["kind"];
    let new_kind = &after["names"]["kind"];
    if kind != new_kind {
        report.error(
            "name-changed",
            "spec.names.kind",
            format!("it changed from {kind} to {new_kind}"),
        );
    }
    for field in ["shortNames", "categories"] {
        for name in missing(&before["names"][field], &after["names"][field]) {
            report.warn(
                "name-changed",
                &format!("spec.names.{field}"),
                format!("{name} was removed, which scripts may use"),
            );
        }
    }
    let storage = |crd| {
        versions(crd)
            .find(|version| version["storage"] == true)
            .map_or("", |version| text(&version["name"]))
    };
    if storage(old) != storage(new) {
        let from = storage(old);
        let to = storage(new);
        report.warn(
            "storage-changed",
            "spec.versions",
            format!("{to} is stored in place of {from}; migrate before dropping {from}"),
        );
    }
    if before["conversion"]["strategy"] == "Webhook"
        && after["conversion"]["strategy"] != "Webhook"
        && versions(new).count() > 1
    {
        report.error(
            "conversion-removed",
            "spec.conversion",
            "the versions are no longer converted",
        );
    }
    for before in versions(old) {
        report.version = Some(text(&before["name"]).to_owned());
        let used = before["served"] == true || before["storage"] == true;
        match versions(new).find(|after| after["name"] == before["name"]) {
            None if used => report.error("version-removed", "", "the version was removed"),
            None => report.warn(
                "version-removed",
                "",
                "the version was removed; migrate first, if it was ever stored",
            ),
            Some(after) if used => version(before, after, report),
            Some(_) => {}
        }
    }
}

fn version(old: &Value, new: &Value, report: &mut Report) {
    if old["served"] == true && new["served"] != true {
        report.error("version-removed", "", "the version is no longer served");
    }
    let has = |version: &Value, name: &str| version["subresources"][name].is_object();
    for name in ["scale", "status"]
        .into_iter()
        .filter(|name| has(old, name) && !has(new, name))
    {
        report.error("subresource-changed", "", format!("the {name} subresource was removed"));
    }
    if has(new, "status") && !has(old, "status") && root(old)["properties"]["status"].is_object() {
        report.error(
            "subresource-changed",
            "status",
            "it is now a subresource, so writes to the object no longer set it",
        );
    }
    for field in missing(&old["selectableFields"], &new["selectableFields"]) {
        report.error(
            "selectable-field-removed",
            text(&field["jsonPath"]),
            "it can no longer be used in a field selector",
        );
    }
    fields::compare(root(old), root(new), "", report);
}
