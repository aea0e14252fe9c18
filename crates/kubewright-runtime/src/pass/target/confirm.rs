//! Asks the API server whether a Target still is what its cache says.
//!
//! Targets and children come through different watches. So a pass can hear that a child was deleted or orphaned before
//! it hears of the Target's deletion, which caused that. It must not undo such a change.

use std::sync::atomic::Ordering;

use crate::model::{ApiError, ErrorClass, Key, Result};
use crate::pass::state::PassContext;

/// Fails if the Target has gone, has begun to go, or has become another replica's.
pub(crate) async fn target(pass: &PassContext) -> Result<(), ApiError> {
    if !pass.definition().origin.is_cluster() {
        return Ok(());
    }
    let target = &pass.target;
    // Boxing keeps this rare and large future out of every write.
    match Box::pin(pass.controller.live_target(&target.key)).await? {
        Some(live) if live.uid != target.uid || live.terminating != target.terminating => Err(is_going(&target.key)),
        Some(live) => pass.assignment.require(&live),
        None => Err(is_going(&target.key)),
    }
}

/// Takes note of the children that have gone since the last pass began.
pub(crate) fn begin_pass(pass: &PassContext) {
    let lost_a_child = pass
        .controller
        .memory
        .of(pass.key(), |it| std::mem::take(&mut it.lost_a_child));
    pass.deletion.lost_a_child.store(lost_a_child, Ordering::Relaxed);
}

/// Fails if a child has gone because the Target is going. A new Target has lost none, so it costs no request.
pub(crate) async fn before_creating(pass: &PassContext) -> Result<(), ApiError> {
    let has_just_lost_one = || pass.controller.memory.of(pass.key(), |it| it.lost_a_child);
    if pass.deletion.lost_a_child.load(Ordering::Relaxed) || has_just_lost_one() {
        target(pass).await?;
        pass.deletion.lost_a_child.store(false, Ordering::Relaxed);
    }
    Ok(())
}

/// Has the retry of a failed pass confirm the Target, if this one still had to.
pub(crate) fn leave_to_retry(pass: &PassContext) {
    if pass.deletion.lost_a_child.load(Ordering::Relaxed) {
        pass.controller.memory.of(pass.key(), |it| it.lost_a_child = true);
    }
}

pub(crate) fn is_going(target: &Key) -> ApiError {
    ApiError::new(ErrorClass::Outdated, format!("{target} is being deleted"))
}
