//! Turns the author's value into the body of an apply.

use kubewright_internal::description::{first_values_annotation, is_dns_label};
use kubewright_internal::json::drop_nulls;
use serde_json::{Value, json};

use super::marks::Marks;
use crate::cluster::Write;
use crate::model::{ApiError, ApplyHashes, ErrorClass, Key, KindInfo, Owner, Result, masking, secret, stable_hash};
use crate::pass::decide::drift::FirstValues;
use crate::pass::state::{ChildKind, PassContext};

/// How the author declared a child.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ApplyMode {
    Apply,
    /// One of a batch. The author's code does not see its failure, so that does not hold up pruning.
    ApplyInBatch,
    CreateOnce,
    /// It is applied unless a stranger has its name.
    UnlessTaken,
    /// It is applied only if it exists.
    Update,
    /// It is applied only if its last apply had the same content, so that an edit is undone but no change begins.
    Repair,
}

impl ApplyMode {
    pub(crate) fn creates(self) -> bool {
        !matches!(self, Self::Update | Self::Repair)
    }
}

/// A child as the author gave it.
pub(crate) struct Input {
    pub(crate) value: serde_json::Result<Value>,
    /// See [`ApplyHashes::input`].
    pub(crate) hash: u64,
    pub(crate) mode: ApplyMode,
}

pub(crate) struct Desired {
    pub(crate) key: Key,
    /// It has only the marks that count as a change, and none of the `first_values`.
    pub(crate) body: Value,
    pub(crate) first_values: FirstValues,
    pub(crate) hashes: ApplyHashes,
    pub(crate) mode: ApplyMode,
}

impl Desired {
    pub(crate) fn new(marks: Marks<'_>, key: Key, input: Input) -> Result<Self, ApiError> {
        let Marks { pass, handle, .. } = marks;
        let kind = handle.kind();
        let owner = pass.owner_of(handle);
        let Ok(Value::Object(mut body)) = input.value else {
            return Err(misuse(kind, "it does not serialize to an object"));
        };
        for (field, expected) in [("apiVersion", &kind.api.api_version), ("kind", &kind.api.kind)] {
            if let Some(other) = body
                .get(field)
                .and_then(Value::as_str)
                .filter(|it| !it.is_empty() && it != expected)
            {
                let problem =
                    format!("its `{field}` is {other:?}, and the handle's is {expected:?}; use another handle");
                return Err(misuse(kind, &problem));
            }
        }
        let mut given = body.remove("metadata").unwrap_or_default();
        disinherit(&mut given, pass);
        check_key(&key, handle, owner)?;

        let mut metadata = metadata(&given, &key);
        marks.add_hashed(&key, &mut metadata);
        // The hash covers its own annotation as an empty one, whatever the author's value had there.
        metadata["annotations"][&owner.identity.hash_annotation] = "".into();

        body.remove("status");
        if kind.is_secret() {
            secret::fold_string_data(&mut body);
            masking::remember_secret(&json!({"data": body.get("data")}));
        }
        // The finished Job is the proof that it has run. Pruning deletes it once it is no longer declared.
        if kind.is_job()
            && !marks.is_retained
            && let Some(Value::Object(spec)) = body.get_mut("spec")
        {
            spec.remove("ttlSecondsAfterFinished");
        }
        // The rules of such a role are those of the roles that it selects, and a controller keeps them so.
        if kind.is("rbac.authorization.k8s.io", "ClusterRole")
            && body.get("aggregationRule").is_some_and(Value::is_object)
        {
            body.remove("rules");
        }
        body.insert("apiVersion".into(), kind.api.api_version.as_str().into());
        body.insert("kind".into(), kind.api.kind.as_str().into());
        body.insert("metadata".into(), metadata);
        let mut body = Value::Object(body);
        drop_nulls(&mut body);
        let first_values = FirstValues::take_from(&mut body, &handle.options.first_values);
        let hash = if first_values.is_empty() {
            stable_hash(&mut body)
        } else {
            let annotation = first_values_annotation(&owner.identity.domain);
            body["metadata"]["annotations"][annotation] = first_values.free_fields().join(" ").into();
            stable_hash(&mut json!([body, first_values.followed()]))
        };
        body["metadata"]["annotations"][&owner.identity.hash_annotation] = format!("{hash:016x}").into();
        Ok(Self {
            key,
            body,
            first_values,
            hashes: ApplyHashes {
                body: hash,
                input: input.hash,
            },
            mode: input.mode,
        })
    }

    /// The apply of a marked body. It is forced, because every field that we declare on our own child is ours to set.
    pub(crate) fn apply(&self, body: Value) -> Write {
        Write::Apply {
            body,
            force: true,
            is_once: self.mode == ApplyMode::CreateOnce,
            hashes: self.hashes,
        }
    }
}

fn misuse(kind: &KindInfo, problem: &str) -> ApiError {
    ApiError::new(ErrorClass::Misuse, format!("cannot apply a {kind}: {problem}"))
}

/// Where the child goes.
pub(crate) fn key(input: &Input, kind: &KindInfo, target: &Key) -> Result<Key, ApiError> {
    let value = input.value.as_ref();
    let value =
        value.map_err(|error| ApiError::new(ErrorClass::Misuse, format!("cannot serialize a {kind}: {error}")))?;
    let text = |field: &str| value["metadata"][field].as_str().filter(|text| !text.is_empty());
    let Some(name) = text("name") else {
        return Err(misuse(
            kind,
            "set `metadata.name`; a generated name would differ on each pass",
        ));
    };
    match kind.scope(text("namespace").or(target.namespace())) {
        None if kind.namespaced => Err(misuse(
            kind,
            &format!("set `metadata.namespace` on {name}, since its owner has none"),
        )),
        Some(namespace) if namespace.contains('/') => Err(impossible(kind, namespace, "namespace")),
        namespace => Ok(Key::new(namespace, name)),
    }
}

fn check_key(key: &Key, handle: &ChildKind, owner: Owner<'_>) -> Result<(), ApiError> {
    let kind = handle.kind();
    // The API server takes these for no kind, and as a part of the path they would make a request for something else.
    if key.name().contains(['/', '%']) || [".", ".."].contains(&key.name()) {
        return Err(impossible(kind, key.name(), "name"));
    }
    if let Some(namespace) = key.namespace().filter(|it| !is_dns_label(it)) {
        return Err(impossible(kind, namespace, "namespace"));
    }
    if !handle.allows(owner, key) {
        let fix = "give the handle the option `other_namespaces`";
        return Err(misuse(kind, &format!("{key} is outside its owner's namespace; {fix}")));
    }
    Ok(())
}

fn impossible(kind: &KindInfo, text: &str, what: &str) -> ApiError {
    ApiError::new(
        ErrorClass::Invalid(422),
        format!("cannot apply a {kind}: {text:?} cannot be a {what}"),
    )
}

/// Removes what a child gets by mistake when its metadata starts as a copy of the Target's. Nothing would ever release
/// those finalizers on the child.
fn disinherit(given: &mut Value, pass: &PassContext) {
    let Some(given) = given.as_object_mut() else { return };
    let is_a_copy = given.get("uid").is_some_and(|uid| *uid == *pass.target.uid);
    if !is_a_copy && !given.contains_key("finalizers") {
        return;
    }
    let target = pass.target.meta();
    let our_prefix = pass.cluster().identity.finalizer("");
    let is_ours = |name: &String| name.starts_with(&our_prefix) || pass.definition().handles.finalizers.contains(name);
    let inherited: Vec<&String> = target
        .finalizers
        .iter()
        .filter(|name| is_a_copy || is_ours(name))
        .collect();
    if let Some(Value::Array(finalizers)) = given.get_mut("finalizers") {
        finalizers.retain(|name| !inherited.iter().any(|other| name == *other));
    }
    if is_a_copy && let Some(Value::Array(references)) = given.get_mut("ownerReferences") {
        references.retain(|reference| {
            !target
                .owner_references
                .iter()
                .any(|other| reference["uid"] == other.uid)
        });
    }
}

/// Only what an author can mean is kept from `given`, so that a value which was read from the cluster can be applied.
fn metadata(given: &Value, key: &Key) -> Value {
    let mut metadata = json!({"name": key.name(), "namespace": key.namespace(), "labels": {}, "annotations": {}});
    for field in ["labels", "annotations"] {
        if given[field].is_object() {
            metadata[field] = given[field].clone();
        }
    }
    for field in ["finalizers", "ownerReferences"] {
        if given[field].is_array() {
            metadata[field] = given[field].clone();
        }
    }
    metadata
}
