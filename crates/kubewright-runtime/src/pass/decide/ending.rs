//! How a pass ended, and the one place where that is classified for the status, the log and `explain`.

use std::time::Duration;

use kubewright_internal::explanation::PassEnd;

use crate::model::{Error, Outcome, Readiness};

#[derive(Debug)]
pub(crate) enum Ending {
    Paused {
        annotation: String,
    },
    /// The Target is terminating and none of our finalizers hold it, or it is no longer ours to look after.
    Released,
    /// `reconcile` returned. The readiness is that of the worst child.
    Reconciled(Outcome, Readiness),
    /// A cleanup is waiting.
    Cleaning(Outcome),
    Failed(Error),
}

/// The state that a pass left its Target in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TargetState {
    Ready,
    ChildNotReady,
    ChildFailed,
    /// The author says that it is not ready.
    NotReady,
    Waiting,
    Paused,
    Released,
    /// It will be retried.
    Failed,
    Stalled,
}

#[derive(Debug)]
pub(crate) struct Verdict {
    pub(crate) state: TargetState,
    pub(crate) reason: String,
    /// What the Target waits for, or why the pass failed. It is empty if all is well.
    pub(crate) message: String,
}

impl Verdict {
    /// As a status gives them.
    pub(crate) fn reason_and_message(&self) -> (&str, &str) {
        match self.state {
            TargetState::Ready => ("Reconciled", ""),
            TargetState::Released => ("Terminating", "the object is being deleted"),
            _ => (&self.reason, &self.message),
        }
    }
}

impl Ending {
    pub(crate) fn verdict(&self) -> Verdict {
        let verdict = |state, reason: &str, message: &str| Verdict {
            state,
            reason: reason.to_owned(),
            message: message.to_owned(),
        };
        match self {
            Self::Paused { annotation } => verdict(
                TargetState::Paused,
                "Paused",
                &format!("remove the annotation {annotation} to resume"),
            ),
            Self::Reconciled(outcome, _) | Self::Cleaning(outcome) if let Some(wait) = &outcome.waiting => {
                verdict(TargetState::Waiting, &wait.reason, &wait.message)
            }
            Self::Released | Self::Cleaning(_) => verdict(TargetState::Released, "", ""),
            Self::Reconciled(_, Readiness::Failed(why)) => verdict(TargetState::ChildFailed, "ChildFailed", why),
            Self::Reconciled(outcome, _) if let Some(why) = &outcome.unready => {
                verdict(TargetState::NotReady, &why.reason, &why.message)
            }
            Self::Reconciled(_, Readiness::Ready) => verdict(TargetState::Ready, "", ""),
            Self::Reconciled(_, Readiness::Progressing(why)) => {
                verdict(TargetState::ChildNotReady, "ChildNotReady", why)
            }
            Self::Failed(error) => {
                let state = if error.is_terminal() {
                    TargetState::Stalled
                } else {
                    TargetState::Failed
                };
                verdict(state, error.reason_text(), &error.to_string())
            }
        }
    }

    /// The delay that the author asked for with `recheck_after`.
    pub(crate) fn recheck(&self) -> Option<Duration> {
        match self {
            Self::Reconciled(outcome, _) | Self::Cleaning(outcome) => outcome.recheck,
            Self::Paused { .. } | Self::Released | Self::Failed(_) => None,
        }
    }

    /// The reason of `Outcome::not_ready` or `but_not_ready`, unless the pass is waiting too.
    pub(crate) fn not_ready_reason(&self) -> Option<&str> {
        match self {
            Self::Reconciled(outcome, _) if outcome.waiting.is_none() => Some(&outcome.unready.as_ref()?.reason),
            _ => None,
        }
    }

    /// Whether the pass failed only because it could not write at all.
    pub(crate) fn is_offline(&self) -> bool {
        matches!(self, Self::Failed(error) if error.is_offline())
    }
}

impl TargetState {
    /// What `explain`, `plan` and the harness call it.
    pub(crate) fn pass_end(self) -> PassEnd {
        match self {
            Self::Ready | Self::ChildNotReady | Self::ChildFailed | Self::NotReady => PassEnd::Done,
            Self::Waiting => PassEnd::Waiting,
            Self::Paused => PassEnd::Paused,
            Self::Released => PassEnd::Released,
            Self::Failed => PassEnd::Failed,
            Self::Stalled => PassEnd::Stalled,
        }
    }
}
