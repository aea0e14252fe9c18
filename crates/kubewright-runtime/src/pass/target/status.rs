//! The status write: a merge patch of what differs, guarded by `resourceVersion`.
//!
//! Mere progress is left for later, in the controller's memory. The next pass is shown it, and any status write takes it along.

use std::sync::atomic::Ordering;

use serde_json::Value;
use tokio::time::Instant;

use super::patch;
use super::patch::{AfterMove, Presence};
use crate::cluster::Write;
use crate::cluster::events::Severity;
use crate::model::{ApiError, CRD_OUTDATED, Cause, Error, ErrorClass, Object, READY, Result, crd_fields};
use crate::pass::decide::conditions::ConditionEdit;
use crate::pass::decide::ending::{Ending, TargetState, Verdict};
use crate::pass::decide::progress::Progress;
use crate::pass::decide::status_draft::{Draft, EditedFields, status_patch};
use crate::pass::state::{PassContext, StatusRole, UnstoredProgress};

/// The author's changes to the status's fields so far, if there are any.
pub(crate) fn edited_fields(pass: &PassContext) -> Option<EditedFields> {
    pass.status.lock().fields.clone()
}

pub(crate) fn set_edited_fields(pass: &PassContext, fields: EditedFields) {
    pass.status.lock().fields = Some(fields);
}

pub(crate) fn edit_condition(pass: &PassContext, edit: ConditionEdit) {
    if pass.definition().handles.status == StatusRole::Owner
        && let Some(type_) = edit.reserved_type()
    {
        let note = format!(
            "the condition {type_} follows from how the pass ends, so it cannot be set; return `Outcome::not_ready` or an \
             error, or keep a status of your own shape with `status_from_ending`"
        );
        if !pass.controller.has_warned_of_a_condition.swap(true, Ordering::Relaxed) {
            tracing::warn!("{note}");
        }
        pass.event(Severity::Warning, "ReservedCondition", &note);
    }
    pass.status.lock().conditions.push(edit);
}

/// The status as it was when the pass began, with any progress that is still to be stored. It is null if there is none.
pub(crate) fn stored(pass: &PassContext) -> Value {
    pass.subject().map(|(_, object)| object.status()).unwrap_or_default()
}

/// Stores what the author has set so far. It fails if the Target has gone, or if a field was dropped.
pub(crate) async fn checkpoint(pass: &PassContext) -> Result<(), ApiError> {
    let draft = pass.status.lock().clone();
    let presence = store(pass, draft.clone(), AfterMove::GoOn, Urgency::Now).await?;
    pass.status.lock().mark_stored(draft);
    match presence {
        Presence::Present => Ok(()),
        Presence::Gone => Err(ApiError::new(
            ErrorClass::Refused(404),
            format!("cannot store the status: {} has gone", pass.key()),
        )),
    }
}

/// The write at the end of a pass.
pub(crate) async fn write(pass: &PassContext, ending: &Ending) -> Result<(), ApiError> {
    let role = pass.definition().handles.status;
    let draft = std::mem::take(&mut *pass.status.lock());
    // A lost connection says nothing about the object, but what the author set before it still matters.
    if role == StatusRole::None || (ending.is_offline() && draft.fields.is_none()) {
        return Ok(());
    }
    let is_reported = role == StatusRole::Owner && !ending.is_offline();
    let store_with = async |draft: Draft, verdict: &Verdict| {
        let draft = if is_reported { draft.reporting(verdict) } else { draft };
        store(pass, draft, AfterMove::Stop, urgency(pass, verdict))
            .await
            .map(drop)
    };
    let verdict = pass.verdict(ending);
    let store_whole = async {
        // `Ready` would otherwise be true for a moment at each retry.
        if is_reported && draft.fields.is_some() && was_dropped_before(pass) {
            store(pass, draft.fields_only(), AfterMove::Stop, Urgency::Now).await?;
        }
        store_with(draft.clone(), &verdict).await
    };
    let refusal = match store_whole.await {
        Err(dropped) if dropped.class == ErrorClass::CrdOutdated => {
            // The rest has been stored, so only the conditions are left to say so.
            if is_reported {
                let _ = store_with(Draft::default(), &refused(verdict, &dropped)).await;
            }
            return Err(dropped);
        }
        Err(refusal) if is_about_content(&refusal) => refusal,
        result => return result,
    };
    // The conditions are how anyone learns of the refusal, so they are stored without what was refused.
    let verdict = refused(verdict, &refusal);
    for smaller in draft.fallbacks(&refusal.fields) {
        match store_with(smaller, &verdict).await {
            Err(again) if is_about_content(&again) => {}
            _ => break,
        }
    }
    Err(refusal)
}

/// A status that is too large for etcd is refused with 500, and no reason of its own.
fn is_about_content(refusal: &ApiError) -> bool {
    matches!(refusal.code(), Some(400 | 413 | 422))
        || ["request is too large", "larger than max"]
            .iter()
            .any(|words| refusal.to_string().contains(words))
}

/// What the conditions say when the status was refused. A failure of the pass itself still comes first.
fn refused(verdict: Verdict, refusal: &ApiError) -> Verdict {
    match verdict.state {
        TargetState::Paused => verdict,
        TargetState::Failed | TargetState::Stalled if verdict.message.contains(&refusal.to_string()) => verdict,
        TargetState::Failed | TargetState::Stalled => Verdict {
            message: format!("{}; {refusal}", verdict.message),
            ..verdict
        },
        _ => Verdict {
            state: TargetState::Failed,
            reason: if refusal.class == ErrorClass::CrdOutdated {
                CRD_OUTDATED
            } else {
                "StatusRefused"
            }
            .to_owned(),
            message: refusal.to_string(),
        },
    }
}

/// What may be left for later.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Urgency {
    Now,
    MessagesMayWait,
    ProgressMayWait,
}

fn urgency(pass: &PassContext, verdict: &Verdict) -> Urgency {
    let definition = pass.definition();
    let is_under_way = matches!(
        verdict.state,
        TargetState::ChildNotReady | TargetState::NotReady | TargetState::Waiting
    );
    let owns_the_status = definition.handles.status == StatusRole::Owner && definition.origin.is_cluster();
    // Whoever has just edited the Target is looking at it.
    if !is_under_way || !owns_the_status || pass.cause == Cause::Changed || pass.cluster().is_on_demand() {
        Urgency::Now
    } else if pass.has_waited.load(Ordering::Relaxed) {
        // A number may be the record of what it has done, which no later pass could work out again.
        Urgency::MessagesMayWait
    } else {
        Urgency::ProgressMayWait
    }
}

/// Leaves the way from `stored` to `wanted` for later, if it may wait.
fn put_off(pass: &PassContext, stored: &Value, wanted: &Value, urgency: Urgency) -> bool {
    let progress = Progress::between(stored, wanted).filter(|progress| match urgency {
        Urgency::Now => false,
        Urgency::MessagesMayWait => !progress.has_counts(),
        Urgency::ProgressMayWait => true,
    });
    let Some(progress) = progress else { return false };
    let now = Instant::now();
    pass.controller.memory.of(pass.key(), |it| {
        let first = (now + pass.cluster().environment.progress_delay, false);
        let (due, is_awaited) = it.progress.as_ref().map_or(first, |it| (it.due, it.is_awaited));
        if now < due {
            it.progress = Some(Box::new(UnstoredProgress {
                progress,
                due,
                is_awaited,
            }));
        }
        now < due
    })
}

async fn store(
    pass: &PassContext,
    draft: Draft,
    after_move: AfterMove,
    urgency: Urgency,
) -> Result<Presence, ApiError> {
    let draft = masked(pass, draft);
    let generation = pass.subject().and_then(|(_, object)| object.generation);
    let now = pass.cluster().environment.clock.now();
    let earlier = pass.controller.memory.progress(pass.key());
    let (mut sent, mut is_put_off) = (None, false);
    let decide = |latest: &Object| {
        let stored = latest.status();
        let shown = earlier.as_ref().map(|progress| progress.added_to(&stored));
        let wanted = draft.added_to(shown.as_ref().unwrap_or(&stored), generation, now);
        let patch = status_patch(&stored, &wanted);
        is_put_off = patch.is_some() && put_off(pass, &stored, &wanted, urgency);
        sent = patch.filter(|_| !is_put_off);
        sent.clone().map(Write::PatchStatus)
    };
    let written = patch::write_and_read(pass, after_move, decide).await;
    // After any other failure, the next write takes the earlier progress along.
    if let Some(earlier) = &earlier
        && written.as_ref().map_or_else(is_about_content, |_| !is_put_off)
    {
        pass.controller.memory.forget_progress(pass.key(), earlier);
    }
    let Some(live) = written? else {
        return Ok(Presence::Gone);
    };
    let Some((sent, (cache, _))) = sent.zip(pass.subject()) else {
        return Ok(Presence::Present);
    };
    let dropped = crd_fields::dropped(&sent["status"], &live.status());
    if dropped.is_empty() {
        return Ok(Presence::Present);
    }
    pass.cluster().crds.doubt();
    Err(crd_fields::outdated(&cache.kind().api, &dropped))
}

/// Fails while the CRD lacks fields. Users' values for those are lost, and so is what a pass would record there.
pub(crate) fn require_current_crd(pass: &PassContext) -> Result<()> {
    match pass
        .subject()
        .and_then(|(cache, _)| pass.cluster().crds.problem_of(cache.kind()))
    {
        // Every Target is woken when that changes.
        Some(problem) => Err(Error::terminal(problem)),
        None => Ok(()),
    }
}

/// Whether the last pass ended as the API server had dropped a field.
fn was_dropped_before(pass: &PassContext) -> bool {
    let conditions = pass.subject().and_then(|(_, object)| object.conditions());
    let mut conditions = conditions.into_iter().flatten();
    conditions.any(|it| it.type_ == READY && it.reason.as_deref() == Some(CRD_OUTDATED))
}

/// A field that held a credential is of no use once it is masked, so its author is told.
fn masked(pass: &PassContext, mut draft: Draft) -> Draft {
    let spec = || pass.target.part::<Value>().unwrap_or_default()["spec"].to_string();
    if let Some(fields) = &mut draft.fields
        && pass.secret_values.mask_fields(&mut fields.after, spec)
    {
        let note = "a field of the status has a Secret's value, which is masked; give the Secret's name in its place";
        pass.event(Severity::Warning, "StatusMasked", note);
    }
    draft
}
