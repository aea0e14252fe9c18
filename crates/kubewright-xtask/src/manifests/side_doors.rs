//! Finds the ways to change an object that bypass its validator. Pure.

use kubewright_internal::description::Webhook;
use kubewright_internal::json::items;
use serde_json::Value;

/// A warning for each CRD whose replicas `kubectl scale` can set without any validator seeing it.
pub(super) fn warnings(crds: &[Value], webhooks: &[Webhook]) -> Vec<String> {
    let mut warnings = Vec::new();
    for crd in crds {
        let spec = &crd["spec"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let plural = text(&spec["names"]["plural"]);
        let kind = text(&spec["names"]["kind"]);
        let validators_of = |resource: String| {
            webhooks.iter().filter(move |hook| {
                !hook.mutating
                    && spec["group"] == hook.group
                    && hook.operations.contains("UPDATE")
                    && hook.resources.contains(&resource)
            })
        };
        let can_be_scaled = items(&spec["versions"]).any(|version| version["subresources"]["scale"].is_object());
        let is_validated = validators_of(plural.clone()).any(|hook| !hook.allows_scale);
        if can_be_scaled && is_validated && validators_of(format!("{plural}/scale")).next().is_none() {
            warnings.push(format!(
                "warning: `kubectl scale` and autoscalers bypass the validator of {kind}, through its scale subresource. \
                 Add a validator of `Scale` with the option `subresource_of::<{kind}>(\"scale\")`, or if no rule is about \
                 replicas, give this one the option `allow_scale()`"
            ));
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_validated_kind_that_can_be_scaled_unseen_gets_a_warning() {
        let count = |subresources: Value, hooks: &[(&str, bool)]| {
            let names = json!({"plural": "apps", "kind": "App"});
            let crd = json!({"spec": {"group": "a.b", "names": names, "versions": [{"subresources": subresources}]}});
            let hook = |(resource, allows_scale): &(&str, bool)| {
                let hook = json!({
                    "mutating": false, "path": "", "group": "a.b", "version": "v1", "plural": "apps", "resources": [resource],
                    "allowsScale": allows_scale, "operations": ["UPDATE"], "failOpen": false, "timeoutSeconds": 10,
                });
                serde_json::from_value(hook).unwrap()
            };
            warnings(&[crd], &hooks.iter().map(hook).collect::<Vec<_>>()).len()
        };
        let scale = || json!({"scale": {}});
        assert_eq!(count(scale(), &[("apps", false)]), 1);
        assert_eq!(count(scale(), &[("apps", true)]), 0);
        assert_eq!(count(scale(), &[("apps", false), ("apps/scale", false)]), 0);
        assert_eq!(count(scale(), &[]), 0);
        assert_eq!(count(json!({"status": {}}), &[("apps", false)]), 0);
    }
}
