//! Every write of a pass goes through a `Writer` from here. It is refused if the pass may be acting on a lost history, and
//! is counted towards a fight.

mod fights;

use crate::cluster::{Premise, Signature, Write, Writer};
use crate::model::{ApiError, Class, Key, KindInfo, Result};
use crate::pass::state::PassContext;

/// Marks a write as this pass's, made with the controller's field manager.
pub(crate) fn signature(pass: &PassContext) -> Signature<'_> {
    Signature {
        dependent: Some(&pass.dependent),
        witness: Some(pass),
        premise: Some(pass),
        ..Signature::new(&pass.definition().field_manager)
    }
}

pub(crate) fn writer<'a>(pass: &'a PassContext, kind: &'a KindInfo, key: &'a Key) -> Result<Writer<'a>, ApiError> {
    Ok(Writer::new(pass.cluster_of(kind)?, kind, key, signature(pass)))
}

/// A pass can outlast the outage during which its Target was taken back to an earlier spec.
impl Premise for PassContext {
    fn check(&self, write: &Write) -> Result<(), ApiError> {
        // A status can hold what must not be lost, such as the ID of an outside resource.
        if matches!(write, Write::PatchStatus(_)) || !self.definition().origin.is_cluster() {
            return Ok(());
        }
        let targets = &self.controller.targets;
        let standing = targets.standing(self.key().namespace());
        let is_replaced = || {
            targets
                .peek(self.key())
                .is_none_or(|now| now.version != self.target.version)
        };
        if standing.is_in_doubt || (standing.lists != self.lists_at_start && is_replaced()) {
            let message = format!("the watch of {} broke off during the pass", self.key());
            return Err(ApiError::new(Class::Outdated, message));
        }
        Ok(())
    }
}
