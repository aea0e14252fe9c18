//! Remembers a hopeless write, so that it is not sent again each time the status of some child changes.

use tokio::time::Instant;

use super::desired::Desired;
use crate::model::{ApiError, Cause, Object, Result};
use crate::pass::state::{ChildKind, Circumstances, PassContext, Refusal};

fn circumstances(desired: &Desired, live: Option<&Object>) -> Circumstances {
    let state = |live: &Object| match live.generation {
        Some(generation) => generation.to_string(),
        None => live.version.as_str().to_owned(),
    };
    Circumstances {
        body: desired.hashes.body,
        live: live.map(|live| (live.uid.clone(), state(live))),
    }
}

pub(crate) fn remember(
    pass: &PassContext,
    handle: &ChildKind,
    desired: &Desired,
    live: Option<&Object>,
    error: &ApiError,
) {
    let refusal = Refusal {
        circumstances: circumstances(desired, live),
        at: Instant::now(),
        error: error.clone(),
    };
    pass.controller.memory.of(pass.key(), |it| {
        it.refusals
            .retain(|_, earlier| earlier.at.elapsed() < ApiError::SECOND_LOOK);
        it.refusals.insert(handle.kind().id(&desired.key), refusal);
    });
}

/// Fails as the same write did a short while ago. A pass that was not caused by a child always tries again.
pub(crate) fn recall(
    pass: &PassContext,
    handle: &ChildKind,
    desired: &Desired,
    live: Option<&Object>,
) -> Result<(), ApiError> {
    let id = handle.kind().id(&desired.key);
    pass.controller.memory.of(pass.key(), |it| {
        let Some(refusal) = it.refusals.get(&id) else {
            return Ok(());
        };
        if matches!(pass.cause, Cause::Child(..))
            && refusal.at.elapsed() < ApiError::SECOND_LOOK
            && refusal.circumstances == circumstances(desired, live)
        {
            return Err(refusal.error.clone());
        }
        it.refusals.remove(&id);
        Ok(())
    })
}
