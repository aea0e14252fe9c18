//! Notices that a Target is being deleted without its children, as by `kubectl delete --cascade=orphan`.
//!
//! The API server marks that with a finalizer, which the garbage collector removes as soon as it has removed the
//! children's references. That is often before a pass has run.

use super::{PassContext, notes};
use crate::model::{ApiError, Claim, Object};

const FINALIZER: &str = "orphan";

pub(super) fn is_marked(target: &Object) -> bool {
    target.terminating && target.meta().finalizers.iter().any(|name| name == FINALIZER)
}

impl PassContext {
    /// Whether the Target's children, and its fields on other objects, are to stay as they are.
    pub(super) fn is_orphaning(&self) -> bool {
        if !self.target.terminating {
            return false;
        }
        *self.is_orphaning.get_or_init(|| {
            self.runner.memory.of(self.key(), |it| it.orphans_its_children) || self.has_lost_every_reference()
        })
    }

    /// Looks for the trace that is left if the operator was not running to see the finalizer. It comes before `is_orphaning`.
    pub(super) async fn look_for_orphaning(&self) -> Result<(), ApiError> {
        if notes::is_backup_orphaned(self).await? {
            self.runner.memory.of(self.key(), |it| it.orphans_its_children = true);
        }
        Ok(())
    }

    /// This is the only trace on a Target that has no backup of its notes.
    fn has_lost_every_reference(&self) -> bool {
        let owner = self.owner();
        let mut has_lost_one = false;
        for (handle, child) in self.runner.possible_children(self.key()) {
            let meta = child.meta();
            if owner.controls(&child.key, &meta) {
                return false;
            }
            let never_had_one = meta.stamp(owner.identity).is_some_and(|stamp| stamp.unreferenced);
            has_lost_one |= !never_had_one
                && owner.can_be_referenced_by(&child.key)
                && handle.claim(owner, &child, &meta) == Claim::Ours { retained: false };
        }
        has_lost_one
    }
}
