use std::sync::Arc;

use crate::cluster::{Intent, Live, Write, Writer};
use crate::model::{ApiError, KindInfo, Object};
use crate::pass::{Handover, PassContext};

/// Deletes a child, for as long as it is ours.
pub(super) struct DeleteChild<'a> {
    pub(super) pass: &'a PassContext,
}

impl DeleteChild<'_> {
    /// Returns what is still there.
    pub(super) async fn through(
        mut self,
        writer: &mut Writer<'_>,
        kind: &KindInfo,
        child: Arc<Object>,
    ) -> Result<Live, ApiError> {
        let conclusion = writer.carry_out(&mut self, Some(child.clone())).await?;
        if conclusion.was_written {
            tracing::info!(child = %child.key, "deleted {kind}");
        }
        Ok(conclusion.live)
    }
}

impl Intent for DeleteChild<'_> {
    const VERB: &'static str = "delete";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let pass = self.pass;
        let Some(child) = live else { return Ok(None) };
        if child.terminating || !pass.owner().owns(child) || !pass.runner.is_in_shard(child) {
            return Ok(None);
        }
        // If the Target has moved to another shard, this pass saw only the children that have not followed it yet, and
        // may have drawn the wrong conclusion from that.
        if let Some(handover) = Handover::new(&pass.runner) {
            Box::pin(handover.confirm(&pass.target)).await?;
        }
        Ok(Some(Write::Delete))
    }
}
