//! Whether the API server would store a value: a default, or a sample.

use kubewright_internal::description::is_dns_subdomain;
use kubewright_schema::node::{root, text, versions};
use kubewright_schema::validate::{self, Problems, fill};
use serde_json::Value;

use crate::finding::{Finding, Report};

/// Checks an object against whichever of these CRDs has its group. Objects of other groups pass.
pub fn validate_object(crds: &[Value], object: &Value) -> Vec<Finding> {
    let (group, name) = text(&object["apiVersion"]).split_once('/').unwrap_or_default();
    let ours = crds.iter().filter(|crd| crd["spec"]["group"] == group);
    let Some(crd) = ours.clone().find(|crd| crd["spec"]["names"]["kind"] == object["kind"]) else {
        let mut report = Report::new(object);
        if ours.count() > 0 {
            report.error(
                "sample",
                "kind",
                format!("the group {group} has no kind {}", object["kind"]),
            );
        }
        return report.findings;
    };
    let mut report = Report::new(crd);
    report.version = Some(name.to_owned());
    if !is_dns_subdomain(text(&object["metadata"]["name"])) && object["metadata"]["generateName"].is_null() {
        report.error(
            "sample",
            "metadata.name",
            "it must be lowercase letters, digits, dashes and dots",
        );
    }
    match versions(crd).find(|version| version["name"] == name && version["served"] == true) {
        None => report.error("sample", "apiVersion", "that version is not served"),
        Some(version) => {
            let mut object = object.clone();
            fill(root(version), &mut object);
            for (path, problem) in problems(root(version), &object, true, None) {
                report.error("sample", &path, problem);
            }
        }
    }
    report.findings
}

/// `resource` says that the value is a whole object, which has a kind and metadata.
#[cfg_attr(not(feature = "cel"), allow(unused_variables, clippy::let_and_return))]
pub(crate) fn problems(schema: &Value, value: &Value, resource: bool, old: Option<&Value>) -> Problems {
    let found = validate::problems(schema, value, resource);
    #[cfg(feature = "cel")]
    if found.is_empty() {
        return crate::cel::failures(schema, value, old);
    }
    found
}
