//! The changes that most sets need for each Target. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::documents::Document;

/// Some objects work only there, such as the binding that lets an extension server read its clients' CA.
const FIXED_NAMESPACE: &str = "kube-system";
const CA_ANNOTATIONS: [&str; 2] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
];

pub(super) fn move_to(documents: &mut [Document], namespace: &str) {
    // Helm renders a reference to `default` for an object that it gives no namespace.
    let left_by = |document: &Document| document.object.namespace().unwrap_or_else(|| "default".to_owned());
    let can_be_referred_to = |it: &&Document| it.is("", "Service") || it.is("", "ServiceAccount");
    let named = documents.iter().filter_map(|document| document.object.namespace());
    let implied = documents.iter().filter(can_be_referred_to).map(left_by);
    let left: BTreeSet<String> = named.chain(implied).filter(|it| it != FIXED_NAMESPACE).collect();
    let follow = |reference: &mut Value| {
        if reference.is_object() && reference["namespace"].as_str().is_none_or(|it| left.contains(it)) {
            reference["namespace"] = namespace.into();
        }
    };
    for document in documents {
        let is_a_namespace = document.is("", "Namespace");
        let group = document.kind.group.as_str();
        let object = Arc::make_mut(&mut document.object);
        if is_a_namespace && left.contains(&object.name_any()) {
            object.metadata.name = Some(namespace.to_owned());
        }
        // It is ignored for a kind that has no namespace.
        if object.namespace().as_deref() != Some(FIXED_NAMESPACE) {
            object.metadata.namespace = Some(namespace.to_owned());
        }
        for (name, value) in object.metadata.annotations.iter_mut().flatten() {
            if let Some((from, certificate)) = value.split_once('/')
                && CA_ANNOTATIONS.contains(&name.as_str())
                && left.contains(from)
            {
                *value = format!("{namespace}/{certificate}");
            }
        }
        references(group, &mut object.data).into_iter().for_each(follow);
    }
}

/// The places at which a built-in kind names a ServiceAccount or a Service.
fn references<'a>(group: &str, data: &'a mut Value) -> Vec<&'a mut Value> {
    let each = |list: Option<&'a mut Value>| list.and_then(Value::as_array_mut).into_iter().flatten();
    match group {
        "rbac.authorization.k8s.io" => each(data.get_mut("subjects"))
            .filter(|subject| subject["kind"] == "ServiceAccount")
            .collect(),
        "admissionregistration.k8s.io" => each(data.get_mut("webhooks"))
            .filter_map(|webhook| webhook.pointer_mut("/clientConfig/service"))
            .collect(),
        "apiregistration.k8s.io" => Vec::from_iter(data.pointer_mut("/spec/service")),
        "apiextensions.k8s.io" => Vec::from_iter(data.pointer_mut("/spec/conversion/webhook/clientConfig/service")),
        _ => Vec::new(),
    }
}

/// Returns whether any container has such an image. Custom kinds have containers too, so they are looked for anywhere.
pub(super) fn set_image(value: &mut Value, name: &str, image: &str) -> bool {
    let mut is_found = false;
    for (field, value) in value.as_object_mut().into_iter().flatten() {
        let holds_containers = field == "containers" || field == "initContainers";
        let Value::Array(items) = value else {
            is_found |= set_image(value, name, image);
            continue;
        };
        for item in items {
            if holds_containers && item["image"].as_str().is_some_and(|it| without_version(it) == name) {
                item["image"] = image.into();
                is_found = true;
            }
            is_found |= set_image(item, name, image);
        }
    }
    is_found
}

fn without_version(image: &str) -> &str {
    let image = image.split_once('@').map_or(image, |(name, _)| name);
    match image.rsplit_once(':') {
        // A colon before the last slash is that of a registry's port.
        Some((name, tag)) if !tag.contains('/') => name,
        _ => image,
    }
}

pub(super) fn set_label(document: &mut Document, key: &str, value: &str) {
    let template = match (document.kind.group.as_str(), document.kind.kind.as_str()) {
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        ("apps" | "batch", _) => Some("/spec/template"),
        _ => None,
    };
    let object = Arc::make_mut(&mut document.object);
    object.labels_mut().insert(key.to_owned(), value.to_owned());
    if let Some(template) = template.and_then(|pointer| object.data.pointer_mut(pointer)) {
        json_patch::merge(template, &json!({"metadata": {"labels": {key: value}}}));
    }
}
