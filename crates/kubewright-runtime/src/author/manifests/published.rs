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

/// What becomes of a Job when a new file changes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ChangedJob {
    /// It is applied like any other object.
    Applied,
    /// The makers count on the old one being gone by then, so it runs once for each version.
    RunsAgain,
    /// It is a hook that `helm upgrade` would not run, and may set up what has been in use since.
    StaysAsItRan,
}

pub(super) fn changed_job(object: &Value) -> ChangedJob {
    let is_a_hook = object["metadata"]["annotations"]["helm.sh/hook"].is_string();
    let is_for = |event| helm::is_a_hook_for(object, event);
    if object["kind"] != "Job" {
        ChangedJob::Applied
    } else if is_a_hook && !is_for("pre-upgrade") && !is_for("post-upgrade") {
        ChangedJob::StaysAsItRan
    } else if is_a_hook || object["spec"]["ttlSecondsAfterFinished"].is_number() {
        ChangedJob::RunsAgain
    } else {
        ChangedJob::Applied
    }
}

/// The stage of an object that is not to be in that of its kind.
pub(super) fn stage(object: &Value) -> Option<Stage> {
    (object["kind"] == "Job" && helm::is_a_hook_for(object, "pre-install")).then_some(Stage::Preparation)
}
