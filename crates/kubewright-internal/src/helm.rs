//! The hooks of a Helm chart.

use serde_json::Value;

/// Whether `object` is a hook for this event, such as `pre-install`.
pub fn is_a_hook_for(object: &Value, event: &str) -> bool {
    let events = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
    events.is_some_and(|events| events.split(',').any(|it| it.trim() == event))
}

/// Whether `helm install` would not create it: a test, or a hook that is only for an upgrade, a rollback or a deletion.
pub fn is_not_installed(object: &Value) -> bool {
    let at_install = ["pre-install", "post-install", "crd-install"];
    object["metadata"]["annotations"]["helm.sh/hook"].is_string()
        && !at_install.iter().any(|event| is_a_hook_for(object, event))
}
