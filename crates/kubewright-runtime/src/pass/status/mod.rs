//! The status write: a merge patch of what differs, guarded by `resourceVersion`.

mod conditions;
mod draft;

use serde_json::Value;

pub(crate) use self::conditions::ConditionEdit;
pub(super) use self::draft::Draft;
pub(crate) use self::draft::EditedFields;
use super::target::{self, AfterMove, Presence};
use super::{Ending, PassContext, State, StatusRole};
use crate::cluster::Write;
use crate::model::{ApiError, Class, Object};

/// The author's changes to the status's fields so far, if there are any.
pub(crate) fn edited_fields(pass: &PassContext) -> Option<EditedFields> {
    pass.status.lock().fields.clone()
}

pub(crate) fn set_edited_fields(pass: &PassContext, fields: EditedFields) {
    pass.status.lock().fields = Some(fields);
}

pub(crate) fn edit_condition(pass: &PassContext, edit: ConditionEdit) {
    pass.status.lock().conditions.push(edit);
}

/// The status as it was stored when the pass began. It is null if there is none.
pub(crate) fn stored(pass: &PassContext) -> Value {
    pass.subject().map(|(_, object)| object.status()).unwrap_or_default()
}

/// Stores what the author has set so far. It fails if the Target has gone.
pub(crate) async fn checkpoint(pass: &PassContext) -> Result<(), ApiError> {
    let draft = pass.status.lock().clone();
    let presence = store(pass, &draft, AfterMove::GoOn).await?;
    pass.status.lock().mark_stored(draft);
    match presence {
        Presence::Present => Ok(()),
        Presence::Gone => Err(ApiError::new(
            Class::Refused(404),
            format!("cannot store the status: {} has gone", pass.key()),
        )),
    }
}

/// The write at the end of a pass.
pub(super) async fn write(pass: &PassContext, ending: &Ending) -> Result<(), ApiError> {
    let role = pass.definition().handles.status;
    let mut draft = std::mem::take(&mut *pass.status.lock());
    // A lost connection says nothing about the object, but what the author set before it still matters.
    if role == StatusRole::None || (ending.is_offline() && draft.fields.is_none()) {
        return Ok(());
    }
    if role == StatusRole::Owner && !ending.is_offline() {
        let verdict = ending.verdict();
        draft.conditions.extend(conditions::standard(&verdict));
        draft.observes_generation = verdict.state != State::Paused;
    }
    store(pass, &draft, AfterMove::Stop).await.map(drop)
}

async fn store(pass: &PassContext, draft: &Draft, after_move: AfterMove) -> Result<Presence, ApiError> {
    let generation = pass.subject().and_then(|(_, object)| object.generation);
    let now = pass.cluster().environment.clock.now();
    let decide = |latest: &Object| draft.patch(&latest.status(), generation, now).map(Write::PatchStatus);
    target::write(pass, after_move, decide).await
}
