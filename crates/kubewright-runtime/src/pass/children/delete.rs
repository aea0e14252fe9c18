use std::sync::Arc;

use super::ChildKind;
use crate::cluster::{Dependents, Intent, Live, Write, Writer};
use crate::model::{ApiError, Claim, Object};
use crate::pass::PassContext;

/// Deletes a child, for as long as it is ours.
pub(super) struct DeleteChild<'a> {
    pub(super) pass: &'a PassContext,
    pub(super) handle: &'a ChildKind,
    pub(super) proof: Proof,
    pub(super) dependents: Dependents,
}

/// What shows that an object may be deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Proof {
    /// The author's code has picked this very object.
    Name,
    /// Nobody has asked for it, so its marks must leave no doubt.
    Marks,
}

impl DeleteChild<'_> {
    /// Returns what is still there.
    pub(super) async fn through(mut self, writer: &mut Writer<'_>, child: Arc<Object>) -> Result<Live, ApiError> {
        let conclusion = writer.carry_out(&mut self, Some(child.clone())).await?;
        if conclusion.was_written {
            tracing::info!(child = %child.key, "deleted {}", self.handle.kind());
        }
        Ok(conclusion.live)
    }
}

impl Intent for DeleteChild<'_> {
    const VERB: &'static str = "delete";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let pass = self.pass;
        let Some(child) = live else { return Ok(None) };
        let meta = child.meta();
        let claim = self.handle.visible_claim(pass, child, &meta);
        let is_proven = match self.proof {
            Proof::Name => claim.holds_by_name(),
            Proof::Marks => claim == Claim::Ours { retained: false },
        };
        if child.terminating || !is_proven || !self.handle.is_in_shard(pass, child) {
            return Ok(None);
        }
        // If the Target has moved to another shard, this pass saw only the children that have not followed it yet, and
        // may have drawn the wrong conclusion from that. A missing reference may be the start of an orphan deletion,
        // and a child with another uid in its marks may be a newer Target's.
        let owner = self.handle.owner(pass);
        let lacks_reference = owner.can_be_referenced_by(&child.key) && !owner.controls(&child.key, &meta);
        if pass.runner.shard.is_some() || lacks_reference || !matches!(claim, Claim::Ours { .. }) {
            pass.runner.confirm(&pass.target).await?;
        }
        Ok(Some(Write::Delete(self.dependents)))
    }
}
