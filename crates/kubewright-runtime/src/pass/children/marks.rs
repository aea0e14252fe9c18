//! The labels, annotations and reference that make an object a child, and putting them back when they are lost.

use std::sync::Arc;

use serde_json::{Value, json};

use super::ChildKind;
use crate::cluster::events::Severity;
use crate::cluster::{Intent, Live, Write};
use crate::model::{ApiError, Claim, Meta, Object};
use crate::pass::PassContext;

/// The marks of the children that one handle declares, in one workflow step or outside any.
#[derive(Clone, Copy)]
pub(super) struct Marks<'a> {
    pub(super) pass: &'a PassContext,
    pub(super) handle: &'a ChildKind,
    pub(super) step: Option<&'a str>,
    pub(super) is_retained: bool,
    /// Whether an apply follows. That makes the child a retained one by itself, in the same write.
    pub(super) is_applied: bool,
}

/// Argo CD takes an object with this label and no owner for a part of the Application of that name, and would prune it.
/// These are the annotations against that which a retained child lacks. `has` looks up a label or an annotation.
pub(super) fn annotations_for_argo_cd(has: impl Fn(&str, &str) -> bool) -> Vec<(&'static str, &'static str)> {
    let mut wanted = vec![
        ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
        ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ];
    wanted.retain(|(name, _)| has("labels", "app.kubernetes.io/instance") && !has("annotations", name));
    wanted
}

impl Marks<'_> {
    /// The patch that marks `child`, unless it has every mark. It changes nothing else, so no pod restarts.
    pub(super) async fn mend(&self, child: &Object, meta: &Meta, claim: &Claim) -> Result<Option<Write>, ApiError> {
        if self.are_intact(child, meta, claim) {
            return Ok(None);
        }
        // The Target's deletion may be why a mark is missing, or its move to another shard. A new reference to a Target
        // that has gone would have the garbage collector delete the child.
        self.pass.runner.confirm(&self.pass.target).await?;
        Ok(Some(Write::Patch(self.patch(child, meta))))
    }

    fn announce(&self, child: &Object) {
        let kind = self.handle.kind();
        if self.pass.definition().rules.predecessor.holds_fields_of(child) {
            let note = format!("took over {kind} {} from the earlier operator", child.key.name());
            tracing::info!("{note}");
            self.pass.event(Severity::Normal, "TookOver", &note);
        } else {
            tracing::info!(child = %child.key, "marked {kind} as a child");
        }
    }

    fn are_intact(&self, child: &Object, meta: &Meta, claim: &Claim) -> bool {
        let Claim::Ours { retained } = claim else { return false };
        let owner = self.handle.owner(self.pass);
        let needs_reference = !retained && owner.can_be_referenced_by(&child.key);
        // A child of release 0.1.0 has neither of these, and must not be written for that.
        let has = |annotation| meta.annotations.contains_key(annotation);
        let has_lost_its_place = has(&owner.identity.outline_annotation) && !has(&owner.identity.place_annotation);
        // A child without a slot label reaches every replica, but one with the wrong label may not reach its own.
        let slots = (meta.labels.get(&owner.identity.slot_label), self.handle.slot(self.pass));
        let is_in_another_slot = matches!(slots, (Some(found), Some(wanted)) if *found != wanted);
        let is_unprotected = self.is_retained && (!retained || !self.missing_protection(meta).is_empty());
        meta.labels.get(&owner.identity.label) == Some(&owner.identity.name)
            && (self.is_applied || !is_unprotected)
            && !has_lost_its_place
            && !is_in_another_slot
            && self.handle.is_in_shard(self.pass, child)
            && (!needs_reference || owner.controls(&child.key, meta))
            && !self.pass.definition().rules.predecessor.holds_fields_of(child)
    }

    fn missing_protection(&self, meta: &Meta) -> Vec<(&'static str, &'static str)> {
        let has = |field: &str, name: &str| match field {
            "labels" => meta.labels.contains_key(name),
            _ => meta.annotations.contains_key(name),
        };
        if self.is_retained {
            annotations_for_argo_cd(has)
        } else {
            Vec::new()
        }
    }

    fn patch(&self, child: &Object, meta: &Meta) -> Value {
        let owner = self.handle.owner(self.pass);
        let identity = owner.identity;
        let mut labels = json!({&identity.label: identity.name});
        if let Some(shard) = self.handle.shard(self.pass) {
            labels[&shard.label] = json!(shard.name);
        }
        if let Some(slot) = self.handle.slot(self.pass) {
            labels[&identity.slot_label] = slot.into();
        }
        let mut annotations = json!({
            &identity.owner_annotation: owner.stamp(self.is_retained, self.step).to_text(),
            &identity.place_annotation: self.handle.kind().place(&child.key),
        });
        for (name, value) in self.missing_protection(meta) {
            annotations[name] = value.into();
        }
        let mut references = meta.owner_references.clone();
        references.retain(|reference| !owner.is_named_by(reference));
        if !self.is_retained && owner.can_be_referenced_by(&child.key) {
            references.push(owner.reference());
        }
        let mut metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": references});
        if let Some(entries) = self.pass.definition().rules.predecessor.yield_to(owner.manager, child) {
            metadata["managedFields"] = entries.into();
            // We now hold more than we last applied, so the next apply must not be skipped.
            metadata["annotations"][&identity.hash_annotation] = Value::Null;
        }
        json!({"metadata": metadata})
    }

    /// Marks a child that no apply will, for as long as it is ours. Returns what is there afterwards.
    pub(super) async fn put_on(mut self, child: Arc<Object>) -> Result<Live, ApiError> {
        let key = child.key.clone();
        let mut writer = self.pass.writer(self.handle.kind(), &key)?;
        Ok(writer.carry_out(&mut self, Some(child)).await?.live)
    }
}

impl Intent for Marks<'_> {
    const VERB: &'static str = "take back";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Some(child) = live else { return Ok(None) };
        let meta = child.meta();
        let claim = self.handle.claim(self.handle.owner(self.pass), child, &meta);
        if !claim.holds_by_name() || self.handle.is_let_go(self.pass, child, &meta, &claim) {
            return Ok(None);
        }
        self.mend(child, &meta, &claim).await
    }

    fn changed(&self, before: &Object, after: &Object) {
        self.handle.seen_specs.note(self.handle.kind(), before, after);
        self.announce(before);
    }
}
