//! The parts of a CRD that all of its versions share.

use std::collections::HashSet;

use kubewright_internal::description::{is_dns_label, is_dns_subdomain};
use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{text, versions};
use kubewright_schema::pattern;
use serde_json::Value;

use crate::finding::Report;

const LABEL: &str = "at most 63 lowercase letters, digits and dashes, starting with a letter";
const APPROVAL: &str = "api-approved.kubernetes.io";

fn is_label(name: &str) -> bool {
    is_dns_label(name) && name.starts_with(char::is_alphabetic)
}

pub(super) fn check(crd: &Value, report: &mut Report) {
    let spec = &crd["spec"];
    let group = text(&spec["group"]);
    // The API server limits only the whole name, not its parts.
    let parts_fit = group
        .split('.')
        .all(|part| pattern::matches("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", part));
    if !parts_fit || !group.contains('.') {
        report.error(
            "name",
            "spec.group",
            "it must be a lowercase DNS name with a dot, such as apps.example.com",
        );
    }
    let expected = format!("{}.{group}", text(&spec["names"]["plural"]));
    if crd["metadata"]["name"] != expected || expected.len() > 253 {
        report.error(
            "name",
            "metadata.name",
            format!("it must be the plural and the group, {expected}, in 253 characters"),
        );
    }
    let approval = text(&crd["metadata"]["annotations"][APPROVAL]);
    if ["k8s.io", "kubernetes.io"]
        .iter()
        .any(|theirs| format!(".{group}").ends_with(&format!(".{theirs}")))
        && !pattern::matches("^(unapproved|[A-Za-z][A-Za-z0-9+.-]*://[^/])", approval)
    {
        report.error(
            "name",
            "spec.group",
            format!("it belongs to Kubernetes; use your own domain, or annotate {APPROVAL}"),
        );
    }
    if !["Cluster", "Namespaced"].contains(&text(&spec["scope"])) {
        report.error("scope", "spec.scope", "it must be Namespaced or Cluster");
    }
    if spec["preserveUnknownFields"] == true {
        report.error(
            "schema",
            "spec.preserveUnknownFields",
            "use x-kubernetes-preserve-unknown-fields in the schema",
        );
    }
    kind_names(&spec["names"], report);
    metadata(&crd["metadata"], report);
    let mut seen = HashSet::new();
    for name in versions(crd)
        .map(|version| text(&version["name"]))
        .filter(|name| !is_label(name) || !seen.insert(*name))
    {
        report.error(
            "name",
            "spec.versions",
            format!("the version {name:?} must be unique, and {LABEL}"),
        );
    }
    if versions(crd).filter(|version| version["storage"] == true).count() != 1 {
        report.error(
            "storage",
            "spec.versions",
            "exactly one version must have `storage: true`",
        );
    }
    conversion(&spec["conversion"], report);
}

fn kind_names(names: &Value, report: &mut Report) {
    let kind = text(&names["kind"]);
    let given = |field: &str| Some(text(&names[field]).to_owned()).filter(|name| !name.is_empty());
    let list_kind = given("listKind").unwrap_or_else(|| format!("{kind}List"));
    let single = [
        ("plural", text(&names["plural"]).to_owned()),
        ("kind", kind.to_lowercase()),
        ("singular", given("singular").unwrap_or_else(|| "unset".to_owned())),
        ("listKind", list_kind.to_lowercase()),
    ];
    let listed =
        ["shortNames", "categories"].map(|field| items(&names[field]).map(move |name| (field, text(name).to_owned())));
    for (field, name) in single
        .into_iter()
        .chain(listed.into_iter().flatten())
        .filter(|(_, name)| !is_label(name))
    {
        report.error(
            "name",
            &format!("spec.names.{field}"),
            format!("{name:?} must be {LABEL}"),
        );
    }
    if list_kind == kind {
        report.error("name", "spec.names.listKind", "it must differ from the kind");
    }
}

fn metadata(metadata: &Value, report: &mut Report) {
    let is_word =
        |word: &str| word.len() <= 63 && pattern::matches("^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$", word);
    let is_key = |key: &str| {
        let (prefix, name) = key.split_once('/').unwrap_or(("unset", key));
        is_dns_subdomain(prefix) && !name.is_empty() && is_word(name)
    };
    for (key, _) in entries(&metadata["labels"]).filter(|(key, value)| !is_key(key) || !is_word(text(value))) {
        report.error(
            "name",
            "metadata.labels",
            format!("{key:?} and its value must be at most 63 letters, digits and -_."),
        );
    }
    for (key, _) in entries(&metadata["annotations"]).filter(|(key, _)| !is_key(&key.to_lowercase())) {
        report.error(
            "name",
            "metadata.annotations",
            format!("{key:?} must be at most 63 letters, digits and -_."),
        );
    }
    if entries(&metadata["annotations"])
        .map(|(key, value)| key.len() + text(value).len())
        .sum::<usize>()
        > 256 << 10
    {
        report.error("size", "metadata.annotations", "they must be at most 256 KiB together");
    }
}

fn conversion(conversion: &Value, report: &mut Report) {
    let webhook = &conversion["webhook"];
    let client = &webhook["clientConfig"];
    let mut reviews = items(&webhook["conversionReviewVersions"]);
    let service = &client["service"];
    let url = client["url"].as_str();
    let problem = match text(&conversion["strategy"]) {
        _ if conversion.is_null() => return,
        "None" if client.is_null() && reviews.clone().count() == 0 => return,
        "None" => "the strategy None takes no webhook",
        "Webhook" if !reviews.any(|version| version == "v1" || version == "v1beta1") => {
            "webhook.conversionReviewVersions must include v1"
        }
        "Webhook" if url.is_some() == service.is_object() => "webhook.clientConfig needs either a url or a service",
        "Webhook" if url.is_some_and(|url| !pattern::matches("^https://[^/@?#]+(/[^?#]*)?$", url)) => {
            "the webhook's url must be https, with no user, query or fragment"
        }
        "Webhook" if url.is_some() => return,
        "Webhook" if text(&service["name"]).is_empty() || text(&service["namespace"]).is_empty() => {
            "the webhook's service needs a name and a namespace"
        }
        "Webhook"
            if service["port"]
                .as_i64()
                .is_some_and(|port| !(1..=65535).contains(&port)) =>
        {
            "the webhook's port must be from 1 to 65535"
        }
        "Webhook" if !pattern::matches("^(/[a-z0-9]([-a-z0-9.]*[a-z0-9])?)*/?$", text(&service["path"])) => {
            "the webhook's path must start with a slash, and be lowercase"
        }
        "Webhook" => return,
        _ => "the strategy must be None or Webhook",
    };
    report.error("conversion", "spec.conversion", problem);
}
