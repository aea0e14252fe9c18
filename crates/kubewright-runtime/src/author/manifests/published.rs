//! What the makers of an install file mean by the way that they write an object. Pure.

use kube::core::GroupVersionKind;
use kubewright_internal::helm;
use kubewright_internal::json::{entries, items};
use serde_json::Value;

use crate::model::Stage;
use crate::pass::decide::drift::{FirstValue, Yields};

/// The fields that the add-on, or an injector, fills in by itself. Each comes with its JSON pointer.
pub(super) fn placeholders(kind: &GroupVersionKind, object: &Value) -> Vec<(String, FirstValue)> {
    let mut found = Vec::new();
    let mut add = |pointer: String, field: String, yields| {
        found.extend(
            object
                .pointer(&pointer)
                .map(|_| (pointer, FirstValue { field, yields })),
        );
    };
    let mut add_plain = |field: &str| {
        add(
            format!("/{}", field.replace('.', "/")),
            field.to_owned(),
            Yields::ToOthers,
        )
    };
    match (kind.group.as_str(), kind.kind.as_str()) {
        ("apiextensions.k8s.io", _) => add_plain("spec.conversion.webhook.clientConfig.caBundle"),
        ("apiregistration.k8s.io", _) => add_plain("spec.caBundle"),
        ("admissionregistration.k8s.io", _) => {
            for (place, webhook) in items(&object["webhooks"]).enumerate() {
                let name = webhook["name"].as_str().unwrap_or_default();
                let mut add = |field: &str, yields| {
                    let pointer = format!("/webhooks/{place}/{}", field.replace('.', "/"));
                    add(pointer, format!("webhooks[{name}].{field}"), yields);
                };
                add("clientConfig.caBundle", Yields::ToOthers);
                // Some servers, such as Istio's, turn this to `Fail` once they run.
                if webhook["failurePolicy"] == "Ignore" {
                    add("failurePolicy", Yields::ToOthers);
                }
                // Knative's server sets these, and AKS adds to the second.
                for field in ["rules", "namespaceSelector", "objectSelector"] {
                    add(field, Yields::ToControllers);
                }
            }
        }
        ("", "ConfigMap" | "Secret") => {
            for map in ["data", "stringData"] {
                for (key, _) in entries(&object[map]).filter(|(_, value)| *value == "") {
                    add(format!("/{map}/{key}"), format!("data.{key}"), Yields::ToOthers);
                }
            }
        }
        _ => {}
    }
    found
}

/// Whether the makers count on a Job being gone when they next publish one of its name. It then runs once for each version.
pub(super) fn is_a_passing_job(object: &Value) -> bool {
    let is_a_hook = object["metadata"]["annotations"]["helm.sh/hook"].is_string();
    object["kind"] == "Job" && (is_a_hook || object["spec"]["ttlSecondsAfterFinished"].is_number())
}

/// The stage of an object that is not to be in that of its kind.
pub(super) fn stage(object: &Value) -> Option<Stage> {
    (object["kind"] == "Job" && helm::is_a_hook_for(object, "pre-install")).then_some(Stage::Preparation)
}
