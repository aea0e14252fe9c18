//! The steps of a history, and their text. Authors keep that text in their tests, so a name here never changes.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::field::Field;
use super::id::Id;
use crate::Result;
use crate::proxy::Fault;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Step {
    #[serde(flatten)]
    pub(super) action: Action,
    /// Whether the next step follows at once, and not when the operator has gone quiet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) rush: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum Action {
    /// A JSON merge patch of a sample.
    Edit {
        object: Id,
        patch: Value,
    },
    /// Deletes a Target or a child.
    Delete {
        object: Id,
    },
    /// Deletes a Target, and leaves its children.
    Orphan {
        object: Id,
    },
    /// Creates a Target again.
    Create {
        object: Id,
    },
    Backup,
    /// Loses everything, and creates it again from the last backup, or from one that is taken now.
    Restore,
    /// The same, in Velero's order and form, and with the pods and their claims.
    VeleroRestore {
        /// Whether the operator runs meanwhile.
        running: bool,
    },
    Change {
        object: Id,
        field: Field,
        to: Value,
    },
    Remove {
        object: Id,
        field: Field,
    },
    Add {
        object: Id,
        what: Addition,
    },
    Strip {
        object: Id,
        what: Metadata,
    },
    /// `kubectl replace`, with a Target as its file has it, or a child as the last backup has it or as it is now.
    Replace {
        object: Id,
        force: bool,
    },
    /// Copies an object with its labels and annotations. A Target's copy is deleted again once it has settled.
    Copy {
        object: Id,
        to: Id,
    },
    /// `kubectl rollout restart` of a workload.
    RolloutRestart {
        object: Id,
    },
    /// Gives a workload a pod template that admission refuses, and takes that back once the operator has gone quiet.
    RefusePods {
        object: Id,
    },
    /// Moves the operator's clock forward.
    AdvanceClock {
        minutes: u32,
    },
    /// One of the author's.
    Own {
        name: String,
    },
    /// Without a standby, the operator stays down for as long as the steps are rushed.
    Crash,
    Restart,
    ChangeLeader,
    /// Replaces the earlier release with the current one.
    Upgrade,
    RollBack,
    /// The fault hits the write that follows `after` others.
    Inject {
        fault: Fault,
        after: usize,
    },
}

/// What another controller adds to a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Addition {
    Label,
    Annotation,
    Sidecar,
    Data,
    /// What `kubectl rollout restart` leaves in a pod template.
    RestartedAt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Metadata {
    Labels,
    Annotations,
    OwnerReferences,
    ManagedFields,
}

/// Each line is a step, in JSON.
pub(super) fn parse(text: &str) -> Result<Vec<Step>> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let step =
        |line| serde_json::from_str(line).with_context(|| format!("this is not a step as a failure prints it: {line}"));
    lines.filter(|line| !line.is_empty()).map(step).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    /// Authors have such lines in their tests. Add to this, and never change it.
    const RELEASED: &str = r#"
        {"do":"edit","object":"A a","patch":{"spec":{"n":null}},"rush":true}
        {"do":"delete","object":"A elsewhere/a"}
        {"do":"orphan","object":"A a"}
        {"do":"create","object":"A a"}
        {"do":"backup"}
        {"do":"restore"}
        {"do":"change","field":["l",{"name":"x"},"n"],"object":"B b","to":2}
        {"do":"remove","field":["set",["x"]],"object":"B b"}
        {"do":"add","object":"B b","what":"sidecar"}
        {"do":"strip","object":"B b","what":"managedFields"}
        {"do":"replace","force":true,"object":"B b"}
        {"do":"copy","object":"B b","to":"B (neighbour)/b"}
        {"do":"crash"}
        {"do":"restart"}
        {"do":"change-leader"}
        {"after":1,"do":"inject","fault":"lost-reply"}
        {"do":"add","object":"B b","what":"label"}
        {"do":"add","object":"B b","what":"annotation"}
        {"do":"add","object":"B b","what":"data"}
        {"do":"strip","object":"B b","what":"labels"}
        {"do":"strip","object":"B b","what":"annotations"}
        {"do":"strip","object":"B b","what":"ownerReferences"}
        {"after":0,"do":"inject","fault":"crash-before"}
        {"after":0,"do":"inject","fault":"crash-after"}
        {"after":0,"do":"inject","fault":"conflict"}
        {"after":0,"do":"inject","fault":"throttled"}
        {"after":0,"do":"inject","fault":"server-error"}
        {"after":0,"do":"inject","fault":"delayed-watches"}
        {"after":0,"do":"inject","fault":"coalesced-watches"}
        {"after":0,"do":"inject","fault":"expired-watches"}
        {"do":"velero-restore","running":true}
        {"do":"upgrade"}
        {"do":"roll-back"}
        {"do":"rollout-restart","object":"B b"}
        {"do":"refuse-pods","object":"B b"}
        {"do":"advance-clock","minutes":60}
        {"do":"add","object":"B b","what":"restarted-at"}
        {"do":"own","name":"drop the table"}
    "#;

    #[test]
    fn the_released_text_of_each_step_still_reads() {
        let printed = super::parse(RELEASED).unwrap().into_iter().map(|step| json!(step));
        let given = RELEASED
            .trim()
            .lines()
            .map(|line| line.parse::<serde_json::Value>().unwrap());
        assert_eq!(Vec::from_iter(printed), Vec::from_iter(given));
    }
}
