//! Turns the author's value into the body of an apply.

use kubewright_internal::json::{drop_nulls, items};
use serde_json::{Value, json};

use super::{ChildKind, Input, Mode, drift, marks};
use crate::cluster::Write;
use crate::model::{ApiError, ApplyHashes, Class, Key, KindInfo, Owner, secret, stable_hash};
use crate::pass::PassContext;

pub(super) struct Desired {
    pub(super) key: Key,
    /// It has no shard or slot label, so that a move to another shard does not look like a change. Nor does it have the
    /// annotations that release 0.1.0 did not write, so that an upgrade does not.
    pub(super) body: Value,
    pub(super) hashes: ApplyHashes,
    pub(super) mode: Mode,
    pub(super) is_retained: bool,
    is_outside_steps: bool,
}

impl Desired {
    pub(super) fn new(pass: &PassContext, handle: &ChildKind, key: Key, input: Input<'_>) -> Result<Self, ApiError> {
        let kind = handle.kind();
        let owner = handle.owner(pass);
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

        let is_retained = handle.retains(pass, &key, input.mode == Mode::CreateOnce);
        let mut metadata = metadata(&given, &key, is_retained, owner);
        if let Some(shard) = &pass.runner.shard {
            metadata["labels"][&shard.label] = Value::Null;
        }
        if pass.tenure.is_some() {
            metadata["labels"][&owner.identity.slot_label] = Value::Null;
        }
        metadata["annotations"][&owner.identity.outline_annotation] = Value::Null;
        metadata["annotations"][&owner.identity.place_annotation] = Value::Null;
        metadata["annotations"][&owner.identity.stepless_annotation] = Value::Null;
        let stamp = owner.stamp(is_retained, input.step).to_text();
        metadata["annotations"][&owner.identity.owner_annotation] = stamp.into();
        // The hash covers its own annotation as an empty one, whatever the author's value had there.
        metadata["annotations"][&owner.identity.hash_annotation] = "".into();

        body.remove("status");
        if kind.is_secret() {
            secret::fold_string_data(&mut body);
        }
        // The finished Job is the proof that it has run. Pruning deletes it once it is no longer declared.
        if kind.is_job()
            && !is_retained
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
        let hash = stable_hash(&mut body);
        body["metadata"]["annotations"][&owner.identity.hash_annotation] = format!("{hash:016x}").into();
        Ok(Self {
            key,
            body,
            hashes: ApplyHashes {
                body: hash,
                input: input.hash,
            },
            mode: input.mode,
            is_retained,
            is_outside_steps: input.step.is_none() && pass.definition().handles.has_steps(),
        })
    }

    /// The body with every mark.
    pub(super) fn marked_body(&self, pass: &PassContext, handle: &ChildKind) -> Value {
        let identity = &pass.cluster().identity;
        let mut body = self.body.clone();
        body["metadata"]["annotations"][&identity.outline_annotation] = drift::outline(&self.body).into();
        body["metadata"]["annotations"][&identity.place_annotation] = handle.kind().place(&self.key).into();
        if self.is_outside_steps {
            body["metadata"]["annotations"][&identity.stepless_annotation] = "true".into();
        }
        if let Some(shard) = handle.shard(pass)
            && let Some(name) = &shard.name
        {
            body["metadata"]["labels"][&shard.label] = name.as_str().into();
        }
        if let Some(slot) = handle.slot(pass) {
            body["metadata"]["labels"][&identity.slot_label] = slot.into();
        }
        body
    }

    /// The apply of a marked body. It is forced, because every field that we declare on our own child is ours to set.
    pub(super) fn apply(&self, body: Value) -> Write {
        Write::Apply {
            body,
            force: true,
            is_once: self.mode == Mode::CreateOnce,
            hashes: self.hashes,
        }
    }
}

fn misuse(kind: &KindInfo, problem: &str) -> ApiError {
    ApiError::new(Class::Misuse, format!("cannot apply a {kind}: {problem}"))
}

/// Where the child goes, if the author's value says so.
pub(super) fn named_key(value: &Value, handle: &ChildKind, pass: &PassContext) -> Option<Key> {
    let text = |field: &str| value["metadata"][field].as_str().filter(|text| !text.is_empty());
    if !handle.kind().namespaced {
        return Some(Key::new(None, text("name")?));
    }
    let namespace = text("namespace").or(pass.key().namespace());
    Some(Key::new(Some(namespace.filter(|it| !it.contains('/'))?), text("name")?))
}

/// Why `named_key` has no answer.
pub(super) fn unnamed(input: &Input<'_>, handle: &ChildKind) -> ApiError {
    let kind = handle.kind();
    let metadata = match &input.value {
        Ok(value) => &value["metadata"],
        Err(error) => return ApiError::new(Class::Misuse, format!("cannot serialize a {kind}: {error}")),
    };
    let text = |field: &str| metadata[field].as_str().filter(|text| !text.is_empty());
    match (text("name"), text("namespace")) {
        (None, _) => misuse(kind, "set `metadata.name`; a generated name would differ on each pass"),
        (Some(name), None) => misuse(
            kind,
            &format!("set `metadata.namespace` on {name}, since its owner has none"),
        ),
        (Some(_), Some(namespace)) => impossible(kind, namespace, "namespace"),
    }
}

fn check_key(key: &Key, handle: &ChildKind, owner: Owner<'_>) -> Result<(), ApiError> {
    let kind = handle.kind();
    if would_change_the_path(key.name()) {
        return Err(impossible(kind, key.name(), "name"));
    }
    if let Some(namespace) = key.namespace().filter(|it| would_change_the_path(it)) {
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
        Class::Invalid(422),
        format!("cannot apply a {kind}: {text:?} cannot be a {what}"),
    )
}

/// A name is a part of the request's path, so some names would make it a request for something else.
fn would_change_the_path(name: &str) -> bool {
    name.contains(|c: char| "/%?#".contains(c) || c.is_whitespace() || c.is_control()) || name == "." || name == ".."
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
fn metadata(given: &Value, key: &Key, is_retained: bool, owner: Owner<'_>) -> Value {
    let mut metadata = json!({"name": key.name(), "namespace": key.namespace(), "labels": {}, "annotations": {}});
    for field in ["labels", "annotations"] {
        if given[field].is_object() {
            metadata[field] = given[field].clone();
        }
    }
    if given["finalizers"].is_array() {
        metadata["finalizers"] = given["finalizers"].clone();
    }
    let others = items(&given["ownerReferences"]).filter(|other| other["uid"] != *owner.object.uid);
    let mut references: Vec<Value> = others.cloned().collect();
    if !is_retained && owner.can_be_referenced_by(key) {
        references.push(json!(owner.reference()));
    }
    if !references.is_empty() {
        metadata["ownerReferences"] = references.into();
    }
    if is_retained {
        for (name, value) in marks::annotations_for_argo_cd(|field, name| !given[field][name].is_null()) {
            metadata["annotations"][name] = value.into();
        }
    }
    metadata["labels"][&owner.identity.label] = owner.identity.name.as_str().into();
    metadata
}
