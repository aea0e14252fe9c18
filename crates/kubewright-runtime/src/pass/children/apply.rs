//! Whether a child is ours to write, and whether it needs a write.

use std::sync::Arc;

use serde_json::json;

use super::{ChildKind, DeleteChild, Desired, Mode, Relabel};
use crate::cluster::{Intent, Live, Write, Writer};
use crate::model::{ApiError, Claim, Class, Meta, Object};
use crate::pass::{Handover, PassContext, unchanged};

pub(super) struct ApplyChild<'a> {
    pub(super) pass: &'a PassContext,
    pub(super) handle: &'a ChildKind,
    pub(super) desired: &'a Desired,
    pub(super) mode: Mode,
}

impl Intent for ApplyChild<'_> {
    const VERB: &'static str = "apply";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let is_needed = match live {
            Some(live) => self.needs_apply(live).await?,
            None => true,
        };
        Ok(is_needed.then(|| self.desired.write(self.pass.runner.shard.as_ref())))
    }

    /// With the option `recreate`, a child whose immutable field has changed is deleted, and then created.
    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        match live {
            Some(live) if refusal.class == Class::Immutable && self.handle.recreate => {
                tracing::info!(child = %live.key, "recreating {}: {refusal}", self.handle.kind());
                Box::pin(DeleteChild { pass: self.pass }.through(writer, self.handle.kind(), live)).await
            }
            _ => Err(refusal),
        }
    }
}

impl ApplyChild<'_> {
    /// Fails if `live` is not ours to write.
    async fn needs_apply(&self, live: &Object) -> Result<bool, ApiError> {
        let pass = self.pass;
        let meta = live.meta();
        match pass.owner().claim(live, &meta) {
            Claim::Ours { .. } => {}
            Claim::Unclaimed if self.handle.adopt && self.mode != Mode::CreateOnce => return Ok(!live.terminating),
            claim => return Err(self.refuse_stranger(live, &claim)),
        }
        if self.needs_labels(live, &meta) {
            // Boxing keeps this rare and large future out of every other apply.
            Box::pin(self.restore_labels(live)).await?;
        }
        // When a deletion ends, the owner is woken, and creates the child again.
        if self.mode == Mode::CreateOnce || live.terminating {
            return Ok(false);
        }
        let Desired { body, hashes, .. } = self.desired;
        let annotation = &pass.cluster().identity.hash_annotation;
        let has_our_hash = meta.annotations.get(annotation).map(String::as_str)
            == body["metadata"]["annotations"][annotation].as_str();
        if unchanged::apply_changes_nothing(body, *hashes, live, &pass.definition().field_manager, has_our_hash) {
            pass.runner.stats.applies_skipped.inc();
            return Ok(false);
        }
        Ok(true)
    }

    fn refuse_stranger(&self, live: &Object, claim: &Claim) -> ApiError {
        // If the object has our label, this read has the Target woken as soon as the object is removed.
        if let Err(error) = self.pass.read_object(&self.handle.source, &live.key) {
            return error;
        }
        let kind = self.handle.kind();
        let message = format!(
            "{kind} {} already exists and {claim}; delete it, or use another name",
            live.key
        );
        ApiError::new(Class::Stranger, message)
    }

    /// Whether the child lacks labels that our cache selects by, and that no apply will bring back. A child that is
    /// created once gets no further apply, and an apply cannot remove a shard label that a patch has set.
    fn needs_labels(&self, live: &Object, meta: &Meta) -> bool {
        let identity = &self.pass.cluster().identity;
        let has_lost_our_label = meta.labels.get(&identity.label) != Some(&identity.name);
        !self.pass.runner.is_in_shard(live) || (self.mode == Mode::CreateOnce && has_lost_our_label)
    }

    async fn restore_labels(&self, live: &Object) -> Result<(), ApiError> {
        let pass = self.pass;
        let identity = &pass.cluster().identity;
        // A child in another shard may be there because its Target has just moved, and must not be fetched back then.
        if !pass.runner.is_in_shard(live)
            && let Some(handover) = Handover::new(&pass.runner)
        {
            handover.confirm(&pass.target).await?;
        }
        let mut labels = json!({&identity.label: identity.name});
        if let Some(shard) = &pass.runner.shard {
            labels[&shard.label] = json!(shard.name);
        }
        // After a clash the child may be in another shard than it was, and that has not been confirmed.
        let is_unmoved = |child: &Object| child.version == live.version || pass.runner.is_in_shard(child);
        let mut intent = Relabel {
            owner: pass.owner(),
            labels,
            is_wanted: is_unmoved,
        };
        let mut writer = pass.writer(self.handle.kind(), &live.key);
        writer
            .carry_out(&mut intent, Some(Arc::new(live.duplicate())))
            .await
            .map(drop)
    }
}
