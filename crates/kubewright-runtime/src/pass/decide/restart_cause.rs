//! Whether a user has asked for a change that restarts pods, judged by a process that has just started. Pure.
//!
//! Nothing says which build wrote a child, as a release that restarts nothing writes nothing. So a change counts as the
//! build's unless the Target's spec, its metadata or a Secret explains it.

use kubewright_internal::json::{Difference, entries};
use serde_json::{Value, json};

use crate::model::{Meta, Object, READY, UPDATE_WAITING, stable_hash};

/// Names the Target's spec. The hash is short, so that it gives away nothing of a Target that is a Secret.
pub(crate) fn spec_of(target: &Object) -> String {
    target.generation.map_or_else(
        || {
            let mut content: Value = target.part().unwrap_or_default();
            json_patch::merge(
                &mut content,
                &json!({"apiVersion": null, "kind": null, "metadata": null, "status": null}),
            );
            format!("#{:04x}", stable_hash(&mut content) & 0xffff)
        },
        |generation| generation.to_string(),
    )
}

/// Whether an edit of the spec may have yet to reach a workload, which was last applied for the spec `applied_for`.
/// An edit that concerns other children leaves that behind too, but then the Target has become ready since.
pub(crate) fn has_a_pending_edit(target: &Object, applied_for: Option<&String>) -> bool {
    let status = target.status();
    let is_current = |report: &Value| target.generation.is_some_and(|it| report["observedGeneration"] == it);
    let holds = |it: &Value| (it["type"] == READY || it["type"] == UPDATE_WAITING) && it["status"] == "True";
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    if conditions.any(|it| holds(it) && (is_current(it) || is_current(&status))) {
        return false;
    }
    match applied_for {
        Some(applied_for) => *applied_for != spec_of(target),
        // Releases before 0.3 wrote none.
        None => status["observedGeneration"].is_i64() && !is_current(&status),
    }
}

/// Which of a pass's inputs have changed since a child last did.
#[derive(Clone, Copy, Default)]
pub(crate) struct NewerInputs {
    pub(crate) secret: bool,
    pub(crate) config_map: bool,
}

/// Whether one of the `changes` to a pod template follows from a rotation, or from a label or an annotation of the Target.
pub(crate) fn follows_from_an_input(
    changes: &[Difference],
    newer: NewerInputs,
    target: &Meta,
    has_a_secrets_value: impl Fn(&str) -> bool,
) -> bool {
    changes.iter().any(|Difference { path, old, new }| {
        // A new build adds and removes fields, where an input only gives one another value.
        let (Some(old), Some(new)) = (old.as_str(), new.as_str()) else {
            return false;
        };
        let is_metadata = path.contains("metadata.annotations.") || path.contains("metadata.labels.");
        let is_copied = |(name, value): (&String, &String)| value == new && path.ends_with(&format!(".{name}"));
        let name = path.to_ascii_lowercase();
        let is_newer = match (
            name.contains("secret"),
            name.contains("configmap") || name.contains("config-map"),
        ) {
            (true, false) => newer.secret,
            (false, true) => newer.config_map,
            _ => newer.secret || newer.config_map,
        };
        let is_a_checksum = names_a_checksum(&name) || [old, new].iter().all(|it| looks_like_a_checksum(it));
        (is_metadata && target.annotations.iter().chain(&target.labels).any(is_copied))
            || (is_newer && !name.ends_with(".image") && (is_a_checksum || (is_metadata && name.contains("secret"))))
            || (newer.secret && has_a_secrets_value(new))
    })
}

fn names_a_checksum(name: &str) -> bool {
    ["checksum", "digest", "hash", "sha256"]
        .iter()
        .any(|word| name.contains(word))
}

fn looks_like_a_checksum(value: &str) -> bool {
    value.len() >= 16 && value.chars().all(|c| c.is_ascii_hexdigit())
}

/// Whether a change to the ConfigMap or the Secret of this name would restart the workload's pods, by way of a checksum.
pub(crate) fn is_summed_up_in(workload: &Value, name: &str) -> bool {
    let template = &workload["spec"]["template"];
    let mut annotations = entries(&template["metadata"]["annotations"]);
    annotations.any(|(name, _)| names_a_checksum(&name.to_ascii_lowercase()))
        && ["name", "secretName"]
            .iter()
            .any(|field| refers(&template["spec"], field, name, false))
}

fn refers(value: &Value, field: &str, name: &str, is_in_a_reference: bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| refers(item, field, name, false)),
        Value::Object(_) if is_in_a_reference && value[field] == name => true,
        _ => entries(value).any(|(key, inner)| {
            refers(
                inner,
                field,
                name,
                key.starts_with("configMap") || key.starts_with("secret"),
            )
        }),
    }
}

/// How many of a workload's pods serve.
pub(crate) fn ready_pods(status: &Value, is_ready: bool, spec: &Value) -> i64 {
    let counted = ["readyReplicas", "availableReplicas", "numberReady", "readyInstances"];
    let counted = counted.iter().filter_map(|field| status[field].as_i64()).max();
    counted.unwrap_or((is_ready && spec["replicas"] != 0).into())
}

#[cfg(test)]
mod tests {
    use kubewright_internal::json::differences;

    use super::*;
    use crate::model::Identity;

    #[test]
    fn an_edit_is_pending_until_it_has_reached_the_workload_or_the_target_is_ready() {
        let is_pending = |observed: i64, ready: &str, applied_for: Option<&str>| {
            let status = json!({"observedGeneration": observed, "conditions": [{"type": "Ready", "status": ready}]});
            let target = json!({"metadata": {"name": "a", "generation": 2}, "status": status});
            let target = Object::parse(&target.to_string(), &Identity::new("op", "a.b")).unwrap();
            has_a_pending_edit(&target, applied_for.map(str::to_owned).as_ref())
        };
        assert!(is_pending(1, "True", Some("1")) && is_pending(1, "True", None));
        assert!(
            is_pending(2, "False", Some("1")),
            "it waits for a backup before it changes the workload"
        );
        assert!(!is_pending(2, "True", Some("1")), "the edit was to another child");
        assert!(!is_pending(2, "False", Some("2")) && !is_pending(2, "False", None));
    }

    #[test]
    fn only_a_checksum_or_a_copy_is_put_down_to_an_input() {
        let secret = NewerInputs {
            secret: true,
            config_map: false,
        };
        let target = Meta {
            annotations: [("restartedAt".to_owned(), "new".to_owned())].into(),
            ..Meta::default()
        };
        for (field, was, newer, follows) in [
            ("checksum/secrets", Some("old"), secret, true),
            ("checksum/secrets", Some("old"), NewerInputs::default(), false),
            ("checksum/secrets", None, secret, false),
            ("checksum/config-maps", Some("old"), secret, false),
            ("version", Some("old"), secret, false),
            ("restartedAt", Some("old"), NewerInputs::default(), true),
        ] {
            let [old, new] = [was, Some("new")].map(|value| json!({"metadata": {"annotations": {field: value}}}));
            assert_eq!(
                follows_from_an_input(&differences(&old, &new), newer, &target, |_| false),
                follows,
                "{field}"
            );
        }
    }
}
