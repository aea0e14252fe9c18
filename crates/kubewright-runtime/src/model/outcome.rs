use std::time::Duration;

/// How a pass ended, when it did not fail.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outcome {
    pub(crate) waiting: Option<Wait>,
    pub(crate) recheck: Option<Duration>,
    pub(crate) ends_pass: bool,
}

/// What a pass is waiting for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Outcome {
    /// Every child was declared, so those that were not are pruned. From a cleanup, it releases the finalizer.
    pub fn done() -> Self {
        Self {
            waiting: None,
            recheck: None,
            ends_pass: false,
        }
    }

    /// The pass stopped early, so nothing is pruned. `Ready` is false, with this CamelCase reason and this message.
    ///
    /// The object runs again when it changes, or a child does, or something that the pass read. To wait for anything
    /// else, add [`recheck_after`](Self::recheck_after). A waiting cleanup without one is polled with backoff.
    pub fn waiting(reason: impl Into<String>, message: impl Into<String>) -> Self {
        let wait = Wait {
            reason: reason.into(),
            message: message.into(),
        };
        Self {
            waiting: Some(wait),
            ..Self::done()
        }
    }

    /// From a workflow step: starts no further step, even one that does not require it. The pass counts as waiting.
    pub fn end_pass(mut self) -> Self {
        self.ends_pass = true;
        self
    }

    /// Runs the object again after `delay`, even if nothing changes.
    pub fn recheck_after(mut self, delay: Duration) -> Self {
        self.recheck = Some(delay);
        self
    }

    /// Keeps the earlier of its own recheck and `other`.
    pub(crate) fn recheck_no_later_than(&mut self, other: Option<Duration>) {
        self.recheck = self.recheck.into_iter().chain(other).min();
    }
}
