//! Ends a pass's part in a paced release: says that its update waits, or judges whether it has come back from its restart.

use std::time::Duration;

use crate::assignment::restarts::{Obstacle, Pacer, Permit, TargetId};
use crate::cluster::events::Severity;
use crate::model::{ApiError, RELEASE_HALTED, Readiness, Result, UPDATE_WAITING};
use crate::pass::children::restarts;
use crate::pass::decide::conditions::ConditionEdit;
use crate::pass::decide::ending::{Ending, TargetState, Verdict};
use crate::pass::state::{PassContext, StatusRole};
use crate::pass::target::status;

/// How often the first in the line asks. The others are woken.
const ASK_AGAIN: Duration = Duration::from_secs(3);

pub(crate) async fn conclude(pass: &PassContext, ending: &Ending) {
    let pacer = pass
        .controller
        .pacer
        .as_deref()
        .filter(|_| !pass.cluster().is_dry_run());
    let Some(pacer) = pacer.filter(|_| !ending.is_offline()) else {
        return;
    };
    let (id, verdict) = (pass.controller.id_of(pass.key()), pass.verdict(ending));
    let held = pass.pacing.lock().held.clone();
    let is_settled = held.is_none()
        && matches!(
            verdict.state,
            TargetState::Ready | TargetState::Paused | TargetState::Released
        );
    if pacer.policy.has_canaries() && pacer.policy.is_a_canary(&pass.target.meta().labels) {
        pacer.set_canary_ready(&id, is_settled);
    }
    if let Some((obstacle, token)) = held {
        return wait(pass, pacer, &id, &obstacle, &token);
    }
    pacer.leave_line(&id);
    set_condition(pass, ConditionEdit::Remove(UPDATE_WAITING.to_owned()));
    if is_settled && verdict.state != TargetState::Paused {
        pass.controller.memory.of(pass.key(), |it| it.held_update = None);
    }
    if let Err(error) = follow_turn(pass, pacer, &id, ending, &verdict).await {
        tracing::warn!("{error}");
        if error.code() != Some(403) {
            pass.recheck_within(ASK_AGAIN);
        }
    }
}

/// For a controller that is not paced. It may have been before.
pub(crate) fn remove_conditions(pass: &PassContext) {
    for type_ in [UPDATE_WAITING, RELEASE_HALTED] {
        set_condition(pass, ConditionEdit::Remove(type_.to_owned()));
    }
}

fn wait(pass: &PassContext, pacer: &Pacer, id: &TargetId, obstacle: &Obstacle, token: &str) {
    let (reason, until) = match obstacle {
        Obstacle::Approval => {
            let subject = pass
                .subject()
                .map(|(cache, object)| cache.kind().annotate_command(&object.key));
            let command = subject.unwrap_or_default();
            let annotation = restarts::approval_annotation(pass);
            (
                "NeedsApproval",
                format!("it is approved with `{command} --overwrite {annotation}={token}`"),
            )
        }
        Obstacle::Halted(other) => (
            RELEASE_HALTED,
            format!("{other} is ready again, which has halted the release"),
        ),
        Obstacle::Window => ("OutsideWindow", "the maintenance window opens".to_owned()),
        Obstacle::Canary(_) => ("WaitingForCanaries", "every canary is ready".to_owned()),
        Obstacle::Budget => ("WaitingForTurn", "it is this object's turn".to_owned()),
    };
    let message = format!("the operator's new build would restart pods, and that waits until {until}");
    if !has_condition(pass, UPDATE_WAITING, reason) {
        tracing::info!(reason, "{message}");
        // Without a standard status, nothing else would say so.
        if pass.definition().handles.status != StatusRole::Owner {
            pass.event(Severity::Normal, reason, &message);
        }
    }
    set_condition(pass, ConditionEdit::set(UPDATE_WAITING, Some(true), reason, &message));
    let is_carried = pass
        .controller
        .memory
        .of(pass.key(), |it| it.held_update.as_ref().is_some_and(|it| it.is_carried));
    if is_carried || pacer.permit(id).is_some() {
        pass.recheck_within(Duration::ZERO);
    } else if pacer.is_first_in_line(id) {
        pass.recheck_within(ASK_AGAIN);
    }
}

async fn follow_turn(
    pass: &PassContext,
    pacer: &Pacer,
    id: &TargetId,
    ending: &Ending,
    verdict: &Verdict,
) -> Result<(), ApiError> {
    pacer
        .catch_up(pass.assignment.held_slot.as_ref().map(|it| it.since))
        .await?;
    set_condition(pass, ConditionEdit::Remove(RELEASE_HALTED.to_owned()));
    let Some(mut permit) = pacer.permit(id) else {
        return Ok(());
    };
    let now = pass.cluster().environment.clock.now();
    let has_restarted = pass.pacing.lock().has_restarted;
    // Another build has changed it again, and gets the whole time to bring it back.
    if has_restarted && (permit.failed || now.duration_since(permit.since).as_secs() > 10) {
        (permit.since, permit.failed) = (now, false);
        pacer.amend(id, |it| (it.since, it.failed) = (now, false)).await?;
    }
    let time_left = permit.time_left(pacer.policy.timeout, now);
    let facts = TurnFacts {
        are_children_ready: matches!(ending, Ending::Reconciled(_, Readiness::Ready)),
        ready_pods: restarts::all_ready_pods(pass),
        is_overdue: time_left.is_zero(),
        is_going: pass.target.terminating,
    };
    match judge(&permit, verdict, &facts) {
        Turn::Over => return Box::pin(pacer.end_turn(id)).await,
        Turn::UnderWay => pass.recheck_within(time_left),
        Turn::Failed => {
            let pause = pass
                .definition()
                .rules
                .pause_annotations
                .first()
                .cloned()
                .unwrap_or_default();
            let message = format!(
                "it has not come back from its restart for the operator's new build, so no other object is restarted. Mend it, roll \
                 the operator back, or leave it out with the annotation {pause}"
            );
            set_condition(
                pass,
                ConditionEdit::set(RELEASE_HALTED, Some(true), "NotReadyAgain", &message),
            );
            if !permit.failed {
                Box::pin(pacer.amend(id, |it| it.failed = true)).await?;
                tracing::error!("{message}");
                pass.event(Severity::Warning, RELEASE_HALTED, &message);
            }
        }
    }
    Ok(())
}

struct TurnFacts {
    are_children_ready: bool,
    ready_pods: i64,
    is_overdue: bool,
    is_going: bool,
}

#[derive(Debug, PartialEq)]
enum Turn {
    UnderWay,
    Over,
    Failed,
}

/// One that was not ready before has to be no worse than it was.
fn judge(permit: &Permit, verdict: &Verdict, facts: &TurnFacts) -> Turn {
    let before = &permit.before;
    let is_no_worse = before.unready.is_some() && facts.ready_pods >= before.ready_pods;
    let is_as_before = is_no_worse && facts.are_children_ready && before.unready.as_ref() == Some(&verdict.reason);
    let has_ended = facts.is_overdue || matches!(verdict.state, TargetState::ChildFailed | TargetState::Stalled);
    match verdict.state {
        TargetState::Ready | TargetState::Paused | TargetState::Released => Turn::Over,
        _ if facts.is_going || is_as_before || (is_no_worse && facts.is_overdue) => Turn::Over,
        _ if permit.failed || (has_ended && !is_no_worse) => Turn::Failed,
        _ => Turn::UnderWay,
    }
}

fn has_condition(pass: &PassContext, type_: &str, reason: &str) -> bool {
    let conditions = pass.subject().and_then(|(_, it)| it.conditions()).unwrap_or_default();
    conditions
        .iter()
        .any(|it| it.type_ == type_ && it.reason.as_deref() == Some(reason))
}

fn set_condition(pass: &PassContext, edit: ConditionEdit) {
    if pass.definition().handles.status == StatusRole::Owner {
        status::edit_condition(pass, edit);
    }
}
