//! Keeps the CRDs and the Namespace when the operator is removed. Deleting either deletes all that users stored in it.
//!
//! Argo CD and Flux honour annotations. `kubectl delete` honours none, so an admission policy refuses it. That policy is
//! among the objects that kubectl deletes, and no admission can protect it. A finalizer does: the API server goes on
//! enforcing a policy that is terminating.

use serde_json::{Value, json};

use crate::Install;

const ARGO_CD: &str = "argocd.argoproj.io/sync-options";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/prune";
const LABEL_NAME: &str = "deletion-protection";

/// The label of what the policy keeps. It is also the name of the policy's finalizer.
pub fn label(domain: &str) -> String {
    format!("{domain}/{LABEL_NAME}")
}

/// Whether deleting such an object deletes others with it.
pub fn is_protected_kind(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition" || object["kind"] == "Namespace"
}

/// Whether `object` is the [`policy`] or its binding.
pub fn is_protection_policy(object: &Value) -> bool {
    let finalizer = object["metadata"]["finalizers"][0].as_str().unwrap_or_default();
    finalizer.split_once('/').is_some_and(|(_, name)| name == LABEL_NAME)
}

/// `object`, with the annotations that keep Argo CD and Flux from deleting it. Its other sync options stay.
pub fn kept_by_gitops(mut object: Value) -> Value {
    let annotations = &mut object["metadata"]["annotations"];
    let given = annotations[ARGO_CD]
        .as_str()
        .unwrap_or_default()
        .split(',')
        .map(str::trim);
    let others = given.filter(|it| !it.is_empty() && !it.starts_with("Prune=") && !it.starts_with("Delete="));
    let options: Vec<&str> = others.chain(["Prune=false", "Delete=false"]).collect();
    annotations[ARGO_CD] = options.join(",").into();
    annotations[FLUX] = "disabled".into();
    object
}

/// A CRD or a Namespace, marked so that the policy keeps it too.
pub fn protected(install: Install<'_>, mut object: Value) -> Value {
    object["metadata"]["labels"][label(&install.description.domain)] = "true".into();
    kept_by_gitops(object)
}

/// The policy and its binding.
pub fn policy(install: Install<'_>) -> Vec<Value> {
    let label = label(&install.description.domain);
    let name = format!("{}-{LABEL_NAME}", install.name());
    let mut metadata = install.cluster_meta(&name);
    metadata.finalizers = Some(vec![label.clone()]);
    let rule = |group: &str, resource: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["DELETE"]});
    // The label is a DNS name and a fixed word, so it cannot end the CEL string.
    let message = format!(
        "'it is kept, since all that users stored in it would go with it. If you mean that, first run: kubectl label ' + \
         request.resource.resource + ' ' + oldObject.metadata.name + ' {label}-'"
    );
    let policy = json!({
        "matchConstraints": {
            "objectSelector": {"matchLabels": {&label: "true"}},
            "resourceRules": [rule("apiextensions.k8s.io", "customresourcedefinitions"), rule("", "namespaces")],
        },
        "validations": [{"expression": "false", "messageExpression": message, "reason": "Forbidden"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let object = |(kind, spec): (&str, Value)| {
        kept_by_gitops(
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        )
    };
    [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ]
    .map(object)
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authors_other_sync_options_stay() {
        let crd = json!({"metadata": {"annotations": {ARGO_CD: "ServerSideApply=true, Prune=confirm"}}});
        assert_eq!(
            kept_by_gitops(crd)["metadata"]["annotations"][ARGO_CD],
            "ServerSideApply=true,Prune=false,Delete=false"
        );
    }
}
