//! Admission policies that keep a user from borrowing the operator's right to read Secrets.

use kubewright_internal::description::{POD_OVERRIDES_TITLE, SECRET_KEY_TITLE};
use kubewright_internal::json::{entries, items};
use serde_json::{Value, json};

use crate::{Component, Install};

const SECRETS: &str = "authorizer.group('').resource('secrets').namespace(variables.home)";
const PODS: &str = "authorizer.group('').resource('pods').namespace(variables.home)";

/// A step from a value to those inside it.
#[derive(Clone)]
enum Step {
    Field(String),
    Items,
    MapValues,
}

/// There is none unless a kind has a `SecretKey` or `PodOverrides`.
pub(crate) fn component(install: Install<'_>) -> Option<Component> {
    let mut objects = Vec::new();
    for crd in &install.description.crds {
        let spec = json!(crd.spec);
        for version in items(&spec["versions"]).filter(|version| version["served"] == true) {
            objects.extend(policy_and_binding(install, &spec, version).into_iter().flatten());
        }
    }
    (!objects.is_empty()).then(|| Component {
        name: "secret-access",
        about: "Only those who may read a Secret can name it, and only those who may create pods can override them.",
        objects,
        patches: Vec::new(),
    })
}

fn policy_and_binding(install: Install<'_>, crd: &Value, version: &Value) -> Option<[Value; 2]> {
    let paths_to = |title| {
        let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        paths(spec, title, &[Step::Field("spec".to_owned())])
    };
    let secrets = paths_to(SECRET_KEY_TITLE).into_iter().map(|path| secret_rule(&path));
    let overrides = paths_to(POD_OVERRIDES_TITLE)
        .into_iter()
        .map(|path| overrides_rule(&path));
    let validations: Vec<Value> = secrets.chain(overrides).collect();
    if validations.is_empty() {
        return None;
    }
    let (group, plural, version) = (
        crd["group"].as_str()?,
        crd["names"]["plural"].as_str()?,
        version["name"].as_str()?,
    );
    let name = format!("{}-secret-access-{version}.{plural}.{group}", install.name());
    let mut metadata = install.meta(&name);
    metadata.namespace = None;
    let rule = json!({"apiGroups": [group], "apiVersions": [version], "resources": [plural], "operations": ["CREATE", "UPDATE"]});
    let policy = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicy",
        "metadata": metadata,
        "spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {"matchPolicy": "Exact", "resourceRules": [rule]},
            "variables": [
                {"name": "home", "expression": "has(request.namespace) ? request.namespace : ''"},
                // One expression can afford two checks, and this one saves most users all others.
                {"name": "mayReadAll", "expression": format!("{SECRETS}.check('get').allowed()")},
            ],
            "validations": validations,
        },
    });
    let binding = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": metadata,
        "spec": {"policyName": name, "validationActions": ["Deny"]},
    });
    Some([policy, binding])
}

/// The places in a schema that have this title.
fn paths(schema: &Value, title: &str, here: &[Step]) -> Vec<Vec<Step>> {
    if schema["title"] == title {
        return vec![here.to_vec()];
    }
    let fields = entries(&schema["properties"]).map(|(name, inner)| (Step::Field(name.clone()), inner));
    let others = [
        (Step::Items, &schema["items"]),
        (Step::MapValues, &schema["additionalProperties"]),
    ];
    let inside = fields.chain(others).filter(|(_, inner)| inner.is_object());
    inside
        .flat_map(|(step, inner)| paths(inner, title, &[here, &[step]].concat()))
        .collect()
}

/// A reference that was there before is let through, so that anyone can still edit the rest, or remove a finalizer.
fn secret_rule(path: &[Step]) -> Value {
    let holds = |new: &str| {
        format!(
            "{} || variables.mayReadAll || {SECRETS}.name({new}.name).check('get').allowed()",
            was_there(path, new)
        )
    };
    denial(
        path,
        &holds,
        "names a Secret that you may not read; ask for the right to get it",
    )
}

/// Overrides can mount any Secret, and take any ServiceAccount.
fn overrides_rule(path: &[Step]) -> Value {
    let holds = |new: &str| {
        format!(
            "size({new}) == 0 || {} || {PODS}.check('create').allowed()",
            was_there(path, new)
        )
    };
    denial(
        path,
        &holds,
        "changes pods; ask for the right to create pods in this namespace",
    )
}

fn denial(path: &[Step], holds: &dyn Fn(&str) -> String, problem: &str) -> Value {
    let show = |step: &Step| match step {
        Step::Field(name) => format!(".{name}"),
        Step::Items | Step::MapValues => "[*]".to_owned(),
    };
    let field: String = path.iter().map(show).collect();
    json!({
        "expression": for_all("dyn(object)", path, "new", holds),
        "message": format!("{} {problem}", field.trim_start_matches('.')),
        "reason": "Forbidden",
    })
}

fn was_there(path: &[Step], new: &str) -> String {
    format!(
        "!{}",
        for_all("dyn(oldObject)", path, "old", &|old| format!("{old} != {new}"))
    )
}

/// CEL that is true if `holds` is, for each value at `path` under `value`. The names of its variables start with `prefix`.
fn for_all(value: &str, path: &[Step], prefix: &str, holds: &dyn Fn(&str) -> String) -> String {
    let each = format!("{prefix}{}", path.len());
    let inner = match path {
        [] => holds(value),
        [Step::Field(name), rest @ ..] => {
            // A JSON string is a CEL string too, so any name is safe.
            let name = json!(name);
            format!(
                "!({name} in {value}) || {}",
                for_all(&format!("{value}[{name}]"), rest, prefix, holds)
            )
        }
        [Step::Items, rest @ ..] => format!("{value}.all({each}, {})", for_all(&each, rest, prefix, holds)),
        [Step::MapValues, rest @ ..] => format!(
            "{value}.all({each}, {})",
            for_all(&format!("{value}[{each}]"), rest, prefix, holds)
        ),
    };
    format!("({value} == null || {inner})")
}
