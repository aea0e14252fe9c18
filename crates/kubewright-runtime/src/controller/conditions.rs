//! The kstatus conditions that follow from how a pass ended.

use serde_json::{Value, json};

use super::steps::Ending;
use crate::error::Retry;
use crate::readiness::Readiness;
use crate::text;

const MESSAGE_LIMIT: usize = 4096;

/// A condition to set, or without a state, to remove.
#[derive(Clone, Debug)]
pub(crate) struct Edit {
    type_: String,
    state: Option<(Option<bool>, String, String)>,
}

impl Edit {
    pub(crate) fn set(type_: &str, holds: impl Into<Option<bool>>, reason: &str, message: &str) -> Self {
        Self {
            type_: type_.to_owned(),
            state: Some((holds.into(), text::reason(reason), text::truncate(message, MESSAGE_LIMIT))),
        }
    }

    pub(crate) fn remove(type_: &str) -> Self {
        Self { type_: type_.to_owned(), state: None }
    }
}

/// `Reconciling`, `Stalled` and `Paused` are present only while they hold.
pub(super) fn standard(ending: &Ending) -> Vec<Edit> {
    let text;
    let (abnormal, reason, message): (_, &str, &str) = match ending {
        Ending::Paused(annotation) => {
            return vec![Edit::set("Paused", true, "Paused", &format!("remove the annotation {annotation} to resume"))];
        }
        Ending::Reconciled(outcome, _) | Ending::Cleaning(outcome)
            if let Some((reason, message)) = &outcome.waiting =>
        {
            (Some("Reconciling"), reason, message)
        }
        Ending::Released | Ending::Cleaning(_) => (Some("Reconciling"), "Terminating", "the object is being deleted"),
        Ending::Reconciled(_, Readiness::Ready) => (None, "Reconciled", ""),
        Ending::Reconciled(_, Readiness::Progressing(why)) => (Some("Reconciling"), "ChildNotReady", why),
        Ending::Reconciled(_, Readiness::Failed(why)) => (Some("Stalled"), "ChildFailed", why),
        Ending::Failed(error) => {
            text = error.to_string();
            (Some(if error.retry == Retry::Never { "Stalled" } else { "Reconciling" }), error.reason_text(), &text)
        }
    };
    let others = ["Reconciling", "Stalled", "Paused"].map(|type_| {
        if abnormal == Some(type_) { Edit::set(type_, true, reason, message) } else { Edit::remove(type_) }
    });
    [Edit::set("Ready", abnormal.is_none(), reason, message)].into_iter().chain(others).collect()
}

/// Leaves every other condition as it is, and moves `lastTransitionTime` only when the status flips.
pub(super) fn apply(conditions: &mut Vec<Value>, edit: &Edit, generation: Option<i64>, now: &Value) {
    let place = conditions.iter().position(|condition| condition["type"] == edit.type_);
    let Some((holds, reason, message)) = &edit.state else {
        conditions.retain(|condition| condition["type"] != edit.type_);
        return;
    };
    let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let unflipped = place.map(|place| &conditions[place]).filter(|old| old["status"] == status);
    let since = unflipped.and_then(|old| old.get("lastTransitionTime")).unwrap_or(now);
    let mut condition = json!({"type": edit.type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": since});
    if let Some(generation) = generation {
        condition["observedGeneration"] = generation.into();
    }
    match place {
        Some(place) => conditions[place] = condition,
        None => conditions.push(condition),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = vec![json!({"type": "Theirs", "extra": 1})];
        let mut set = |holds, message, now: &str| {
            apply(&mut conditions, &Edit::set("Ready", holds, "Why", message), Some(1), &now.into());
            assert_eq!(conditions[0], json!({"type": "Theirs", "extra": 1}));
            conditions[1]["lastTransitionTime"].clone()
        };
        let times = [
            set(Some(false), "a", "t1"),
            set(Some(false), "b", "t2"),
            set(Some(true), "b", "t3"),
            set(None, "b", "t4"),
        ];
        assert_eq!(times, ["t1", "t1", "t3", "t4"]);
        assert_eq!(conditions[1]["status"], "Unknown");
    }
}
