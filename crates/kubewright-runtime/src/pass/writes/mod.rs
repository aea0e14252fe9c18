//! Every write of a pass goes through a `Writer` from here. It is refused if the pass may be acting on a lost history, and
//! is counted towards a fight.

mod fights;
pub(crate) mod progress;

use futures::future::BoxFuture;

use crate::cluster::{Write, WriteGuard, WriteOptions, Writer};
use crate::model::{ApiError, ErrorClass, Key, KindInfo, Result};
use crate::pass::state::PassContext;

/// Marks a write as this pass's, made with the controller's field manager.
pub(crate) fn write_options(pass: &PassContext) -> WriteOptions<'_> {
    WriteOptions {
        request: Some(&pass.request),
        observer: Some(pass),
        guard: Some(pass),
        ..WriteOptions::new(&pass.definition().field_manager)
    }
}

pub(crate) fn writer<'a>(pass: &'a PassContext, kind: &'a KindInfo, key: &'a Key) -> Result<Writer<'a>, ApiError> {
    Ok(Writer::new(pass.cluster_of(kind)?, kind, key, write_options(pass)))
}

/// A pass can outlast the outage during which its Target was taken back to an earlier spec.
impl WriteGuard for PassContext {
    fn prerequisite(&self, write: &Write) -> Option<BoxFuture<'_, Result<(), ApiError>>> {
        // A write of the status takes the counts along.
        if matches!(write, Write::PatchStatus(_)) || !progress::has_unstored_counts(self) {
            return None;
        }
        Some(Box::pin(progress::store_counts(self)))
    }

    fn check(&self, write: &Write) -> Result<(), ApiError> {
        // A status can hold what must not be lost, such as the ID of an outside resource.
        if matches!(write, Write::PatchStatus(_)) || !self.definition().origin.is_cluster() {
            return Ok(());
        }
        let targets = &self.controller.targets;
        let watch_status = targets.watch_status(self.key().namespace());
        let is_replaced = || {
            targets
                .peek(self.key())
                .is_none_or(|now| now.version != self.target.version)
        };
        if watch_status.may_be_stale || (watch_status.lists != self.lists_at_start && is_replaced()) {
            let message = format!("the watch of {} broke off during the pass", self.key());
            return Err(ApiError::new(ErrorClass::Outdated, message));
        }
        Ok(())
    }

    fn begins(&self, kind: &KindInfo, key: &Key) {
        self.headway.begin(&subject(kind, key));
    }

    fn ends(&self, kind: &KindInfo, key: &Key) {
        // A batch gets further by a refusal too, and has to reach its end to prune.
        self.headway.end(&subject(kind, key), true);
    }
}

fn subject(kind: &KindInfo, key: &Key) -> String {
    format!("{kind} {key}{}", kind.site_suffix())
}
