//! A pass that runs after a start, while the children are still being listed.
//!
//! Listing many thousands of children takes seconds, and a changed Target need not wait for that. An early pass reads each
//! child that it applies from the API server. It cannot know which other children there are, so it prunes nothing and
//! sets no standard condition, and a whole pass follows it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{PassContext, Runner};
use crate::model::{ApiError, Class, Object};
use crate::store::{Cache, Knowledge};

impl Runner {
    /// Whether it can have early passes at all. Most of what is named here needs all the children from the start. A write to
    /// an outside system cannot be stopped when a read turns out to be too early.
    pub(crate) fn has_early_passes(&self) -> bool {
        let definition = &self.definition;
        definition.origin.is_cluster()
            && !definition.reaches_outside
            && self.shard.is_none()
            && self.share.is_none()
            && definition.handles.places.is_none()
            && !definition.rules.predecessor.is_named()
    }

    /// No change is noticed before the Targets are listed, and one list alone is faster than several at once.
    pub(crate) fn list_targets_first(&self) {
        if !self.has_early_passes() {
            return;
        }
        for (_, cache) in self.child_caches() {
            cache.listed_after.get_or_init(|| Arc::downgrade(&self.targets));
        }
    }

    pub(crate) fn is_child_cache(&self, cache: &Arc<Cache>) -> bool {
        self.child_caches().any(|(_, other)| Arc::ptr_eq(cache, other))
    }

    /// Whether this Target may have a pass although some of its children have not been listed.
    pub(crate) fn allows_early_pass_for(&self, target: &Object) -> bool {
        let namespace = target.key.namespace();
        let is_failing = |cache: &Cache| cache.standing(namespace).trouble.is_some();
        // Generation 1 usually means a new Target. It has no children, so reading each from the API server would be wasted.
        let has_been_edited = target.generation.is_some_and(|generation| generation > 1);
        self.has_early_passes()
            && has_been_edited
            && !target.terminating
            && !self.child_caches().any(|(_, cache)| is_failing(cache))
    }

    pub(super) fn is_listing_children(&self, target: &Object) -> bool {
        let is_unsynced = |cache: &Cache| cache.knowledge(target.key.namespace()) == Knowledge::Unsynced;
        self.child_caches().any(|(_, cache)| is_unsynced(cache))
    }
}

impl PassContext {
    /// Passes a read's result on. If an early pass is refused an answer, it writes no more: the author's code might take
    /// the error for an absent child, and replace a password.
    pub(super) fn noting_a_gap<T>(&self, read: Result<T, ApiError>) -> Result<T, ApiError> {
        if self.is_early && read.as_ref().is_err_and(|error| error.class == Class::Unsynced) {
            self.has_met_a_gap.store(true, Ordering::Relaxed);
        }
        read
    }

    pub(crate) fn require_no_gap(&self) -> Result<(), ApiError> {
        if self.has_met_a_gap.load(Ordering::Relaxed) {
            return Err(must_run_again());
        }
        Ok(())
    }
}

/// How every early pass ends. It is no failure of the Target's, so no condition changes.
pub(super) fn must_run_again() -> ApiError {
    ApiError::new(Class::Outdated, "the children have not all been listed yet")
}
