//! Keeps the CRDs and the Namespace when the operator is removed. Deleting either deletes all that users stored in it.
//! An operator with a conversion webhook also keeps the few rights by which it leaves those CRDs in working order.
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

/// Whether this is that label, in any domain.
pub fn is_label(name: &str) -> bool {
    name.split_once('/').is_some_and(|(_, name)| name == LABEL_NAME)
}

/// Whether deleting such an object deletes others with it.
pub fn is_protected_kind(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition" || object["kind"] == "Namespace"
}

/// Whether `object` is the [`policy`] or its binding.
pub fn is_protection_policy(object: &Value) -> bool {
    is_label(object["metadata"]["finalizers"][0].as_str().unwrap_or_default())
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

/// `object`, marked so that the policy keeps it too.
pub fn protected(install: Install<'_>, mut object: Value) -> Value {
    object["metadata"]["labels"][label(&install.description.domain)] = "true".into();
    kept_by_gitops(object)
}

/// The operator's account and all its rights, with those that it needs during its removal marked to outlast that.
pub fn rbac(install: Install<'_>) -> Vec<Value> {
    let removal = install.removal_rbac();
    let mark = |object: Value| match object["kind"] == "ServiceAccount" && !removal.is_empty() {
        true => protected(install, object),
        false => object,
    };
    let mut objects = Vec::from_iter(install.rbac().into_iter().map(mark));
    objects.extend(removal.into_iter().map(|object| protected(install, object)));
    objects
}

/// The policy and its binding.
pub fn policy(install: Install<'_>) -> Vec<Value> {
    let label = label(&install.description.domain);
    let name = format!("{}-{LABEL_NAME}", install.name());
    let mut metadata = install.cluster_meta(&name);
    metadata.finalizers = Some(vec![label.clone()]);
    let rule = |group: &str, resource: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["DELETE"]});
    // The label is a DNS name and a fixed word, so it cannot end the CEL string.
    let refusal = |expression: &str, why: &str| {
        let message = format!(
            "'it is kept, since {why}. If you mean that, first run: kubectl label ' + request.resource.resource + ' ' + \
             oldObject.metadata.name + ' {label}-'"
        );
        json!({"expression": expression, "messageExpression": message, "reason": "Forbidden"})
    };
    let holds_data = "request.resource.resource in ['customresourcedefinitions', 'namespaces']";
    let mut rules = vec![
        rule("apiextensions.k8s.io", "customresourcedefinitions"),
        rule("", "namespaces"),
    ];
    let mut validations = vec![refusal(
        &format!("!({holds_data})"),
        "all that users stored in it would go with it",
    )];
    if !install.removal_rbac().is_empty() {
        let rbac = "rbac.authorization.k8s.io";
        rules.extend([
            rule("", "serviceaccounts"),
            rule(rbac, "clusterroles"),
            rule(rbac, "clusterrolebindings"),
        ]);
        let goes_with_its_namespace =
            "request.resource.resource == 'serviceaccounts' && has(namespaceObject.metadata.deletionTimestamp)";
        validations.push(refusal(
            &format!("{holds_data} || ({goes_with_its_namespace})"),
            "the operator needs it to end the calls to its conversion webhook as it stops",
        ));
    }
    let policy = json!({
        "matchConstraints": {"objectSelector": {"matchLabels": {&label: "true"}}, "resourceRules": rules},
        "validations": validations,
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
