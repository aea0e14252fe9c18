//! Stores the progress that a Target's passes have left for later.

use crate::cluster::{Mutation, Write, WriteOptions, Writer};
use crate::model::{ApiError, Key, Object, Result};
use crate::pass::decide::progress::Progress;
use crate::pass::decide::status_draft::status_patch;
use crate::pass::state::{ControllerContext, PassContext};
use crate::store::ReconcileRequest;

/// Sends nothing if a pass has reported something else meanwhile.
pub(crate) async fn store(controller: &ControllerContext, target: &Key, progress: &Progress) -> Result<(), ApiError> {
    let Some(latest) = controller.targets.peek(target) else {
        return Ok(());
    };
    let request = ReconcileRequest {
        controller: controller.definition.id,
        key: target.clone(),
    };
    let write_options = WriteOptions {
        request: Some(&request),
        ..WriteOptions::new(&controller.definition.field_manager)
    };
    let mut mutation = StoreProgress {
        controller,
        target: &latest,
        progress,
    };
    let mut writer = Writer::new(&controller.cluster, controller.kind(), target, write_options);
    writer.mutate(&mut mutation, Some(latest.clone())).await.map(drop)
}

/// Whether the pass has been shown a count that is not stored.
pub(crate) fn has_unstored_counts(pass: &PassContext) -> bool {
    let progress = pass.controller.memory.progress(pass.key());
    progress.is_some_and(|progress| progress.has_counts())
}

/// This comes before a pass writes anything else. That may follow from a count, and must not outlast it in a crash.
pub(crate) async fn store_counts(pass: &PassContext) -> Result<(), ApiError> {
    let memory = &pass.controller.memory;
    if let Some(progress) = memory.progress(pass.key()).filter(Progress::has_counts) {
        store(&pass.controller, pass.key(), &progress).await?;
        memory.forget_progress(pass.key(), &progress);
    }
    Ok(())
}

struct StoreProgress<'a> {
    controller: &'a ControllerContext,
    target: &'a Object,
    progress: &'a Progress,
}

impl Mutation for StoreProgress<'_> {
    const VERB: &'static str = "write the status of";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let is_current = self.controller.memory.progress(&self.target.key).as_ref() == Some(self.progress);
        let Some(live) = live.filter(|live| is_current && live.uid == self.target.uid) else {
            return Ok(None);
        };
        let stored = live.status();
        Ok(status_patch(&stored, &self.progress.added_to(&stored)).map(Write::PatchStatus))
    }
}
