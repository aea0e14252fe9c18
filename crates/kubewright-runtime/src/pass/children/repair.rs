//! Finds what is in the way when a valid child is refused because of what is left on the live one.
//!
//! An edited port number, say, leaves a second port with our port's name. Only the API server knows its rules, so each
//! suspect is removed in a dry run, and stays removed only if that ends an objection.

use serde_json::Value;

use crate::cluster::Writer;
use crate::model::{ApiError, ErrorClass, Object, Result};
use crate::pass::decide::drift::Drift;

/// The most dry runs that one search may cost.
const TRIALS: usize = 24;

/// A patch that the API server accepts, and that gives the child every declared field.
pub(crate) struct Repair {
    pub(crate) patch: Value,
    /// The paths of the leftovers that it removes.
    pub(crate) removed: Vec<String>,
}

pub(crate) async fn search(
    writer: &Writer<'_>,
    live: &Object,
    drift: &Drift,
    desired: &Value,
) -> Result<Option<Repair>, ApiError> {
    let objections_to = async |wanted: &Value| match writer.try_patch(&drift.patch_to(wanted), live).await {
        Ok(_) => Ok(Some(Vec::new())),
        Err(error) if error.class == ErrorClass::Invalid(422) => Ok(Some(error.fields)),
        // This is the wrong way: it changes an immutable field, or a policy forbids it.
        Err(error) if matches!(error.code(), Some(400 | 403 | 413 | 422)) => Ok(None),
        Err(error) => Err(error),
    };
    let mut wanted = drift.tidied(desired);
    let Some(mut objections) = objections_to(&wanted).await? else {
        return Ok(None);
    };
    let mut removed = Vec::new();
    let mut suspects = drift.suspects(&wanted, desired, &objections).into_iter();
    for _ in 0..TRIALS {
        let Some(suspect) = suspects.next() else { break };
        let mut without = wanted.clone();
        suspect.remove_from(&mut without);
        if let Some(left) = objections_to(&without).await?
            && left.len() < objections.len()
        {
            wanted = without;
            objections = left;
            removed.push(suspect.to_string());
            suspects = drift.suspects(&wanted, desired, &objections).into_iter();
        }
    }
    Ok(objections.is_empty().then(|| Repair {
        patch: drift.patch_to(&wanted),
        removed,
    }))
}
