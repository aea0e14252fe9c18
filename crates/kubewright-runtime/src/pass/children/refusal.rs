//! Remembers a hopeless write, so that it is not sent again each time the status of some child changes.

use tokio::time::Instant;

use super::{ChildKind, Desired};
use crate::model::{ApiError, Cause, Object};
use crate::pass::PassContext;

pub(in crate::pass) struct Refusal {
    circumstances: Circumstances,
    at: Instant,
    error: ApiError,
}

/// What the API server's answer depended on.
#[derive(PartialEq)]
struct Circumstances {
    body: u64,
    /// The live child's uid, and its generation or else its version.
    live: Option<(Box<str>, String)>,
}

impl Circumstances {
    fn of(desired: &Desired, live: Option<&Object>) -> Self {
        let state = |live: &Object| match live.generation {
            Some(generation) => generation.to_string(),
            None => live.version.as_str().to_owned(),
        };
        Self {
            body: desired.hashes.body,
            live: live.map(|live| (live.uid.clone(), state(live))),
        }
    }
}

pub(super) fn remember(
    pass: &PassContext,
    handle: &ChildKind,
    desired: &Desired,
    live: Option<&Object>,
    error: &ApiError,
) {
    let refusal = Refusal {
        circumstances: Circumstances::of(desired, live),
        at: Instant::now(),
        error: error.clone(),
    };
    pass.runner.memory.of(pass.key(), |it| {
        it.refusals
            .retain(|_, earlier| earlier.at.elapsed() < ApiError::SECOND_LOOK);
        it.refusals.insert(handle.kind().id(&desired.key), refusal);
    });
}

/// Fails as the same write did a short while ago. A pass that was not caused by a child always tries again.
pub(super) fn recall(
    pass: &PassContext,
    handle: &ChildKind,
    desired: &Desired,
    live: Option<&Object>,
) -> Result<(), ApiError> {
    let id = handle.kind().id(&desired.key);
    pass.runner.memory.of(pass.key(), |it| {
        let Some(refusal) = it.refusals.get(&id) else {
            return Ok(());
        };
        if matches!(pass.cause, Cause::Child(..))
            && refusal.at.elapsed() < ApiError::SECOND_LOOK
            && refusal.circumstances == Circumstances::of(desired, live)
        {
            return Err(refusal.error.clone());
        }
        it.refusals.remove(&id);
        Ok(())
    })
}
