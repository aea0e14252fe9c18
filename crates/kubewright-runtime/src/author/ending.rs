use crate::pass::decide::ending::{TargetState, Verdict};

/// How a pass ended, for the hook of [`Setup::status_from_ending`](crate::Setup::status_from_ending).
#[derive(Debug)]
pub struct PassEnding {
    verdict: Verdict,
    generation: Option<i64>,
}

impl PassEnding {
    pub(super) fn new(verdict: Verdict, generation: Option<i64>) -> Self {
        Self { verdict, generation }
    }

    /// Whether `reconcile` is done and every child is ready.
    pub fn is_ready(&self) -> bool {
        self.verdict.state == TargetState::Ready
    }

    /// Whether the pass failed, or a child has.
    pub fn is_failed(&self) -> bool {
        self.verdict.state == TargetState::Failed || self.is_stalled()
    }

    /// Whether `Stalled` would be true: the pass or a child has failed in a way that a retry cannot mend.
    pub fn is_stalled(&self) -> bool {
        matches!(self.verdict.state, TargetState::Stalled | TargetState::ChildFailed)
    }

    /// The reason that `Ready` would have, such as `Reconciled`, `ChildNotReady` or `Paused`.
    pub fn reason(&self) -> &str {
        self.verdict.reason_and_message().0
    }

    /// What the Target waits for, or why the pass failed. It is empty if all is well.
    pub fn message(&self) -> &str {
        self.verdict.reason_and_message().1
    }

    /// The generation of the Target that the pass saw.
    pub fn generation(&self) -> Option<i64> {
        self.generation
    }
}
