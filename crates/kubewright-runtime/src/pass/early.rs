//! A pass that runs after a start, while the children are still being listed.
//!
//! Listing many thousands of children takes seconds, and a changed Target need not wait for that. An early pass reads each
//! child that it applies from the API server. It cannot know which other children there are, so it prunes nothing and
//! reports nothing, and a whole pass follows it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{PassContext, Runner};
use crate::model::{ApiError, Class, Object};
use crate::store::{Cache, Knowledge};

impl Runner {
    /// Whether it can have early passes at all. The features that are named here need all the children from the start.
    pub(crate) fn has_early_passes(&self) -> bool {
        let definition = &self.definition;
        definition.origin.is_cluster()
            && self.shard.is_none()
            && self.share.is_none()
            && definition.handles.places.is_none()
            && !definition.rules.predecessor.is_named()
    }

    pub(crate) fn holds_children(&self, cache: &Arc<Cache>) -> bool {
        self.child_caches().any(|(_, other)| Arc::ptr_eq(cache, other))
    }

    /// Whether this Target may have a pass although some of its children have not been listed.
    pub(crate) fn may_run_early(&self, target: &Object) -> bool {
        let namespace = target.key.namespace();
        let is_failing = |cache: &Cache| cache.standing(namespace).trouble.is_some();
        // A new Target would pay a read for each child, only to learn that there is none.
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
}

/// How every early pass ends. It is no failure of the Target's, so no condition changes.
pub(super) fn must_run_again() -> ApiError {
    ApiError::new(Class::Outdated, "the children have not all been listed yet")
}
