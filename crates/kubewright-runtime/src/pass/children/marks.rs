//! The labels, annotations and reference that make an object a child, and putting them back when they are lost.

use std::sync::Arc;

use kubewright_internal::json::items;
use serde_json::{Value, json};

use super::ownership;
use crate::assignment::Assignment;
use crate::cluster::events::Severity;
use crate::cluster::{Live, Mutation, Write};
use crate::model::{ApiError, Key, Meta, Object, Owner, Ownership, Result};
use crate::pass::decide::predecessor::{self, Predecessor};
use crate::pass::decide::steps::Declarer;
use crate::pass::decide::{drift, restart_cause};
use crate::pass::state::{ChildKind, PassContext};
use crate::pass::target::confirm;
use crate::pass::writes;

/// Argo CD takes an object with this label and no owner for a part of the Application of that name, and would prune it.
const ARGO_CD_LABEL: &str = "app.kubernetes.io/instance";
const ARGO_CD_KEEP: [(&str, &str); 2] = [
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
];

/// The marks of one child.
#[derive(Clone, Copy)]
pub(crate) struct Marks<'a> {
    pub(crate) pass: &'a PassContext,
    pub(crate) handle: &'a ChildKind,
    pub(crate) declarer: &'a Declarer,
    pub(crate) is_retained: bool,
    /// Whether an apply follows. That makes the child a retained one by itself, in the same write.
    pub(crate) is_applied: bool,
}

impl Marks<'_> {
    /// Adds the marks that the hash of an apply covers, and takes the others out of what the author gave.
    pub(crate) fn add_hashed(&self, key: &Key, metadata: &mut Value) {
        let owner = self.owner();
        let identity = owner.identity;
        for (label, _) in self.pass.assignment.labels(identity) {
            metadata["labels"][label] = Value::Null;
        }
        for annotation in [
            &identity.declared_annotation,
            &identity.child_annotation,
            &identity.spec_annotation,
            &identity.outside_steps_annotation,
        ] {
            metadata["annotations"][annotation] = Value::Null;
        }
        let others = items(&metadata["ownerReferences"]).filter(|other| other["uid"] != *owner.object.uid);
        let references: Vec<Value> = others.cloned().chain(self.reference(key)).collect();
        metadata["ownerReferences"] = (!references.is_empty()).then_some(references).into();
        let has_argo_cd_label = !metadata["labels"][ARGO_CD_LABEL].is_null();
        for (name, value) in ARGO_CD_KEEP
            .into_iter()
            .filter(|_| self.is_retained && has_argo_cd_label)
        {
            if metadata["annotations"][name].is_null() {
                metadata["annotations"][name] = value.into();
            }
        }
        metadata["labels"][&identity.label] = identity.name.as_str().into();
        metadata["annotations"][&identity.owner_annotation] = self.owner_annotation().into();
    }

    /// `hashed`, with the other marks too. Those are left out of the hash so that neither a Target's move to another
    /// replica, nor an upgrade from release 0.1.0, looks like a change.
    pub(crate) fn complete(&self, key: &Key, hashed: &Value) -> Value {
        let identity = &self.pass.cluster().identity;
        let mut body = hashed.clone();
        let metadata = &mut body["metadata"];
        metadata["annotations"][&identity.declared_annotation] = drift::declared_fields(hashed).into();
        metadata["annotations"][&identity.child_annotation] = self.handle.kind().child_annotation(key).into();
        if self.handle.kind().may_run_pods() && !self.handle.is_shared {
            metadata["annotations"][&identity.spec_annotation] = restart_cause::spec_of(&self.pass.target).into();
        }
        if *self.declarer == Declarer::OutsideSteps {
            metadata["annotations"][&identity.outside_steps_annotation] = "true".into();
        }
        for (label, value) in self.assignment().labels(identity) {
            if let Some(value) = value {
                metadata["labels"][label] = value.into();
            }
        }
        body
    }

    /// The patch that marks `child`, unless it has every mark. It changes nothing else, so no pod restarts.
    pub(crate) async fn mend(
        &self,
        child: &Object,
        meta: &Meta,
        ownership: &Ownership,
    ) -> Result<Option<Write>, ApiError> {
        if self.are_intact(child, meta, ownership) {
            return Ok(None);
        }
        // The Target's deletion may be why a mark is missing, or its move to another replica. A new reference to a Target
        // that has gone would have the garbage collector delete the child.
        confirm::target(self.pass).await?;
        let mut patch = self.patch(child, meta);
        let former_managers = self.owner().former_managers(child, meta);
        // What a former manager went on holding would stay when it is no longer declared.
        if !former_managers.is_empty() && patch["metadata"].get("managedFields").is_none() {
            let kind = self.handle.kind();
            let entries = Box::pin(self.pass.cluster_of(kind)?.fetch_managed_fields(kind, &child.key)).await?;
            if let Some(entries) = predecessor::hand_over(entries, &former_managers, self.owner().manager) {
                patch["metadata"]["managedFields"] = entries.into();
            }
        }
        Ok(Some(Write::Patch(patch)))
    }

    /// Marks a child that no apply will, for as long as it is ours. Returns what is there afterwards.
    pub(crate) async fn put_on(mut self, child: Arc<Object>) -> Result<Live, ApiError> {
        let key = child.key.clone();
        let mut writer = writes::writer(self.pass, self.handle.kind(), &key)?;
        Ok(writer.mutate(&mut self, Some(child)).await?.live)
    }

    fn owner(&self) -> Owner<'_> {
        self.pass.owner_of(self.handle)
    }

    fn assignment(&self) -> &Assignment {
        self.pass.assignment.for_children(&self.handle.source)
    }

    fn predecessor(&self) -> &Predecessor {
        &self.pass.definition().rules.predecessor
    }

    fn owner_annotation(&self) -> String {
        self.owner()
            .owner_annotation(self.is_retained, self.declarer.step())
            .to_text()
    }

    fn reference(&self, child: &Key) -> Option<Value> {
        (!self.is_retained && self.owner().can_be_referenced_by(child)).then(|| json!(self.owner().reference()))
    }

    fn missing_for_argo_cd(&self, meta: &Meta) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_needed = self.is_retained && meta.labels.contains_key(ARGO_CD_LABEL);
        ARGO_CD_KEEP
            .into_iter()
            .filter(move |(name, _)| is_needed && !meta.annotations.contains_key(*name))
    }

    fn are_intact(&self, child: &Object, meta: &Meta, ownership: &Ownership) -> bool {
        let Ownership::Ours { retained } = ownership else {
            return false;
        };
        let owner = self.owner();
        let needs_reference = !retained && owner.can_be_referenced_by(&child.key);
        // A child of release 0.1.0 has neither of these, and must not be written for that.
        let has = |annotation| meta.annotations.contains_key(annotation);
        let has_lost_its_name = has(&owner.identity.declared_annotation) && !has(&owner.identity.child_annotation);
        let is_unprotected = self.is_retained && (!retained || self.missing_for_argo_cd(meta).next().is_some());
        meta.labels.get(&owner.identity.label) == Some(&owner.identity.name)
            && (self.is_applied || !is_unprotected)
            && !has_lost_its_name
            && self.assignment().is_labelled(meta, owner.identity)
            && (!needs_reference || owner.controls(&child.key, meta))
            && !self.predecessor().holds_fields_of(child)
            && owner.former_managers(child, meta).is_empty()
    }

    fn patch(&self, child: &Object, meta: &Meta) -> Value {
        let owner = self.owner();
        let identity = owner.identity;
        let mut labels = json!({&identity.label: identity.name});
        for (label, value) in self.assignment().labels(identity) {
            labels[label] = value.into();
        }
        let mut annotations = json!({
            &identity.owner_annotation: self.owner_annotation(),
            &identity.child_annotation: self.handle.kind().child_annotation(&child.key),
        });
        for (name, value) in self.missing_for_argo_cd(meta) {
            annotations[name] = value.into();
        }
        let others = meta
            .owner_references
            .iter()
            .filter(|reference| !owner.is_named_by(reference));
        let references: Vec<Value> = others
            .map(|other| json!(other))
            .chain(self.reference(&child.key))
            .collect();
        let mut metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": references});
        if let Some(entries) = self.predecessor().yield_to(owner.manager, child) {
            metadata["managedFields"] = entries.into();
            // We now hold more than we last applied, so the next apply must not be skipped.
            metadata["annotations"][&identity.hash_annotation] = Value::Null;
        }
        json!({"metadata": metadata})
    }
}

impl Mutation for Marks<'_> {
    const VERB: &'static str = "take back";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Some(child) = live else { return Ok(None) };
        let meta = child.meta();
        let ownership = ownership::visible_ownership(self.pass, self.handle, child, &meta);
        if !ownership.holds_by_name() {
            return Ok(None);
        }
        self.mend(child, &meta, &ownership).await
    }

    fn changed(&self, before: &Object, after: &Object) {
        let kind = self.handle.kind();
        self.handle.seen_specs.note(kind, before, after);
        if self.predecessor().holds_fields_of(before) {
            let note = format!("took over {kind} {} from the earlier operator", before.key.name());
            tracing::info!("{note}");
            self.pass.event(Severity::Normal, "TookOver", &note);
        } else {
            tracing::info!(child = %before.key, "marked {kind} as a child");
        }
    }
}
