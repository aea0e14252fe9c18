//! Annotations of the Target that are changed only from the value that the pass has seen.

use serde_json::json;

use super::target::{self, AfterMove, Presence};
use super::{PassContext, confirm};
use crate::cluster::Write;
use crate::model::{ApiError, Class, Object};

fn stored(target: &Object, annotation: &str) -> Option<String> {
    target.meta().annotations.remove(annotation)
}

pub(crate) fn get(pass: &PassContext, name: &str) -> Option<String> {
    let set_here = pass.notes.lock().get(name).cloned();
    set_here.unwrap_or_else(|| stored(&pass.target, &pass.cluster().identity.note_annotation(name)))
}

pub(crate) async fn set(pass: &PassContext, name: &str, value: Option<&str>) -> Result<(), ApiError> {
    let seen = get(pass, name);
    if seen.as_deref() == value {
        return Ok(());
    }
    let annotation = pass.cluster().identity.note_annotation(name);
    // A note that has the new value already is our own write, whose reply was lost.
    let decide = |latest: &Object| {
        let patch = json!({"metadata": {"annotations": {&annotation: value}}});
        (stored(latest, &annotation) == seen).then_some(Write::Patch(patch))
    };
    if target::write(pass, AfterMove::Stop, decide).await? == Presence::Gone {
        return Err(confirm::is_going(pass.key()));
    }
    let latest = pass.runner.targets.peek(pass.key());
    let is_stored = latest.is_some_and(|latest| stored(&latest, &annotation).as_deref() == value);
    if !is_stored && !pass.cluster().is_dry_run() {
        let message = format!("cannot set the annotation {annotation}: another writer has changed it");
        return Err(ApiError::new(Class::Refused(409), message));
    }
    pass.notes.lock().insert(name.to_owned(), value.map(str::to_owned));
    Ok(())
}
