use std::marker::PhantomData;

use kubewright_internal::json::{merge_patch, replay};
use serde_json::{Value, json};

use crate::author::Pass;
use crate::model::{ApiError, Key, Kind, KindInfo, Object, secret};
use crate::pass::children::{edit, fields};
use crate::pass::state::{FieldsOf, FieldsPolicy};

/// A few fields of objects that the Target does not own, or of the Target itself.
///
/// It never creates an object, and never takes a field from another manager. Fields that a pass no longer declares are
/// released when it returns `Outcome::done()`, and when the Target is deleted, even after a restore. `spec.replicas` keeps its
/// value. [`FieldsOptions`] change the rest. For a change that is made once and stays, there is [`edit`](Self::edit).
///
/// ```
/// # use k8s_openapi::api::core::v1::Node;
/// # use kubewright_runtime::*;
/// async fn claim<T>(nodes: &Fields<Node>, pass: &Pass<T>, node: &Node) -> Result<Outcome> {
///     nodes.apply(pass, node, serde_json::json!({"metadata": {"labels": {"example.com/pool": "a"}}})).await?;
///     Ok(Outcome::done())
/// }
/// ```
pub struct Fields<K> {
    objects: FieldsOf,
    kind: PhantomData<fn() -> K>,
}

impl<K: Kind> Fields<K> {
    pub(in crate::author) fn new(objects: FieldsOf) -> Self {
        Self {
            objects,
            kind: PhantomData,
        }
    }

    /// Sets `fields`, a part of an object such as `json!({"metadata": {"labels": {"a": "b"}}})`, on `object`.
    ///
    /// Give all of one object's fields in one call. Nothing happens if it has gone, or been replaced by another of its
    /// name. If this fails, so does the pass, even if you ignore the error.
    pub async fn apply<T>(&self, pass: &Pass<T>, object: &K, fields: Value) -> Result<(), ApiError> {
        let meta = object.meta();
        let key = Key::new(meta.namespace.as_deref(), meta.name.as_deref().unwrap_or_default());
        fields::apply(
            &pass.context,
            &self.objects,
            &key,
            meta.uid.as_deref(),
            &pass.declarer,
            fields,
        )
        .await
    }

    /// Changes `object` once, and forgets that: nothing is recorded or released, and any field can be set or removed, whoever has it.
    /// Returns whether it was written.
    ///
    /// `edit` gets the latest version, and is called again if that turns out to be outdated. Only what it changes is sent, so
    /// have it change nothing when the object is as it should be. If this fails, so does the pass.
    pub async fn edit<T>(&self, pass: &Pass<T>, object: &K, edit: impl Fn(&mut K) + Sync) -> Result<bool, ApiError> {
        let meta = object.meta();
        let key = Key::new(meta.namespace.as_deref(), meta.name.as_deref().unwrap_or_default());
        let kind = KindInfo::of::<K>();
        let patch_for = |live: &Object| {
            let mut typed: K = live.decode(&kind)?;
            let before = json!(typed);
            edit(&mut typed);
            let stored: Value = live.part().unwrap_or_default();
            let mut wanted = replay(stored.clone(), &before, json!(typed));
            if let Some(fields) = wanted.as_object_mut().filter(|_| kind.is_secret()) {
                secret::fold_string_data(fields);
            }
            let mut patch = merge_patch(&stored, &wanted);
            patch.as_object_mut().map(|fields| fields.remove("status"));
            Ok(patch)
        };
        edit::edit(&pass.context, &self.objects, &key, meta.uid.as_deref(), &patch_for).await
    }
}

/// Options for [`Setup::fields_with`](crate::Setup::fields_with) and [`Setup::target_fields_with`](crate::Setup::target_fields_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FieldsOptions(pub(in crate::author) FieldsPolicy);

impl FieldsOptions {
    /// Takes a field that another manager has set to another value. Without this, that fails the pass.
    pub fn force(mut self) -> Self {
        self.0.force = true;
        self
    }

    /// Leaves the fields on an object that a pass does not set them on, and when the Target is deleted, which then needs no
    /// finalizer. A later `apply` to the same object still replaces them all.
    pub fn retain(mut self, retain: bool) -> Self {
        self.0.retain = retain;
        self
    }
}
