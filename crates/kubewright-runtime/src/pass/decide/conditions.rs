//! Changes to conditions, and the kstatus conditions that follow from how a pass ended.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kubewright_internal::condition::Condition;
use serde_json::{Value, json};

use super::ending::{TargetState, Verdict};
use crate::model::{PAUSED, READY, RECONCILING, STALLED, text};

const MESSAGE_LIMIT: usize = 4096;
const TRANSITION_TIME: &str = "lastTransitionTime";

#[derive(Clone, Debug)]
pub(crate) enum ConditionEdit {
    /// The condition has no time or generation yet.
    Set(Condition),
    /// Removes the condition of this type.
    Remove(String),
}

impl ConditionEdit {
    /// `holds` is `None` for `Unknown`.
    pub(crate) fn set(type_: &str, holds: Option<bool>, reason: &str, message: &str) -> Self {
        let status = match holds {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        Self::Set(Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: Some(text::reason(reason)),
            message: Some(text::truncate(message, MESSAGE_LIMIT)),
            other: serde_json::Map::new(),
        })
    }

    /// Its type, if that is one of those which `standard` decides.
    pub(crate) fn reserved_type(&self) -> Option<&str> {
        let (Self::Set(Condition { type_, .. }) | Self::Remove(type_)) = self;
        [READY, RECONCILING, STALLED, PAUSED]
            .contains(&type_.as_str())
            .then_some(type_)
    }

    /// The stored conditions stay JSON, so that those of other controllers are kept exactly, whatever their shape.
    pub(crate) fn apply(&self, stored: &mut Vec<Value>, generation: Option<i64>, now: Timestamp) {
        let condition = match self {
            Self::Set(condition) => condition,
            Self::Remove(type_) => return stored.retain(|stored| stored["type"] != *type_),
        };
        let old = stored.iter_mut().find(|stored| stored["type"] == condition.type_);
        let mut new = json!(condition);
        // The time moves only when the status flips.
        new[TRANSITION_TIME] = match &old {
            Some(old)
                if old["status"] == condition.status
                    && let Some(since) = old.get(TRANSITION_TIME) =>
            {
                since.clone()
            }
            _ => json!(Time(now)),
        };
        if let Some(generation) = generation {
            new["observedGeneration"] = generation.into();
        }
        match old {
            // A later release may have given its conditions more fields.
            Some(old) => json_patch::merge(old, &new),
            None => stored.push(new),
        }
    }
}

/// `Ready` is always there. `Reconciling`, `Stalled` and `Paused` are present only while they hold.
pub(crate) fn standard(verdict: &Verdict) -> Vec<ConditionEdit> {
    let (reason, message) = verdict.reason_and_message();
    let holding = match verdict.state {
        // A pause leaves the other conditions as the last real pass set them.
        TargetState::Paused => return vec![ConditionEdit::set(PAUSED, Some(true), reason, message)],
        TargetState::Ready => None,
        TargetState::ChildNotReady
        | TargetState::NotReady
        | TargetState::Waiting
        | TargetState::Released
        | TargetState::Failed => Some(RECONCILING),
        TargetState::ChildFailed | TargetState::Stalled => Some(STALLED),
    };
    let mut edits = vec![ConditionEdit::set(READY, Some(holding.is_none()), reason, message)];
    for type_ in [RECONCILING, STALLED, PAUSED] {
        edits.push(if holding == Some(type_) {
            ConditionEdit::set(type_, Some(true), reason, message)
        } else {
            ConditionEdit::Remove(type_.to_owned())
        });
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = vec![json!({"type": "Theirs", "extra": 1})];
        let mut set = |holds, message, now| {
            ConditionEdit::set(READY, holds, "Why", message).apply(&mut conditions, Some(1), at(now));
            assert_eq!(conditions[0], json!({"type": "Theirs", "extra": 1}));
            conditions[1][TRANSITION_TIME].clone()
        };
        let times = [
            set(Some(false), "a", 1),
            set(Some(false), "b", 2),
            set(Some(true), "b", 3),
            set(None, "b", 4),
        ];
        assert_eq!(times, [1, 1, 3, 4].map(|second| json!(Time(at(second)))));
        assert_eq!(conditions[1]["status"], "Unknown");
    }
}
