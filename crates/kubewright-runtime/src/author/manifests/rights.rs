//! The rights that a set's own roles and bindings need. Pure.
//!
//! The API server lets nobody give a right that they lack. So the operator gets the rules of each role in the set. That
//! is less than `escalate`, with which it could write any rule into that role.

use kube::ResourceExt;
use kubewright_api::Grant;
use kubewright_internal::description::{NON_RESOURCE_GROUP, Rule};
use kubewright_internal::json::items;
use serde_json::Value;

use super::ManifestSet;
use super::documents::Document;

const RBAC: &str = "rbac.authorization.k8s.io";

/// `is_everywhere` says whether Roles and RoleBindings can be outside the namespaces that the operator watches.
pub(in crate::author) fn for_roles(set: &ManifestSet, is_everywhere: bool) -> Vec<Grant> {
    let mut all = Vec::new();
    for document in set.documents.iter().filter(|it| it.kind.group == RBAC) {
        let data = &document.object.data;
        let grants = match document.kind.kind.as_str() {
            // Its rules are those of other roles, which only the cluster knows.
            "ClusterRole" if is_aggregated(document) => {
                vec![Grant::new(RBAC, "clusterroles", ["escalate"]).named([document.object.name_any()])]
            }
            "ClusterRole" | "Role" => items(&data["rules"]).flat_map(held).collect(),
            _ => Vec::from_iter(to_bind(set, &data["roleRef"])),
        };
        let is_cluster_wide = is_everywhere || document.kind.kind.starts_with("Cluster");
        all.extend(
            grants
                .into_iter()
                .map(|it| if is_cluster_wide { it.cluster_wide() } else { it }),
        );
    }
    all
}

/// Whether one of the set's roles is for writing APIServices, as a workload needs that puts its CA into one.
pub(super) fn cover_api_services(set: &ManifestSet) -> bool {
    let rules = for_roles(set, false).into_iter().map(Rule::from);
    let mut named = rules.filter(|rule| rule.resource == "apiservices");
    named.any(|rule| {
        ["patch", "update"]
            .iter()
            .any(|verb| rule.covers(verb, "apiregistration.k8s.io", "apiservices"))
    })
}

fn is_aggregated(role: &Document) -> bool {
    role.object.data["aggregationRule"].is_object()
}

fn held(rule: &Value) -> Vec<Grant> {
    let texts = |field: &str| items(&rule[field]).filter_map(Value::as_str);
    let mut grants = Vec::new();
    for group in texts("apiGroups") {
        for resource in texts("resources") {
            grants.push(Grant::new(group, resource, texts("verbs")).named(texts("resourceNames")));
        }
    }
    grants.extend(texts("nonResourceURLs").map(|url| Grant::new(NON_RESOURCE_GROUP, url, texts("verbs"))));
    grants
}

/// `None` if the operator has the role's rules anyway.
fn to_bind(set: &ManifestSet, role: &Value) -> Option<Grant> {
    let kind = role["kind"].as_str()?;
    let name = role["name"].as_str()?;
    let is_held = |it: &Document| it.is(RBAC, kind) && it.has_name(name) && !is_aggregated(it);
    if set.documents.iter().any(is_held) {
        return None;
    }
    let resource = if kind == "Role" { "roles" } else { "clusterroles" };
    Some(Grant::new(RBAC, resource, ["bind"]).named([name]))
}
