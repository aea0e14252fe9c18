use std::time::Duration;

/// How a pass ended, when it did not fail.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outcome {
    pub(crate) waiting: Option<Wait>,
    /// Why a complete pass is not ready.
    pub(crate) unready: Option<Wait>,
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
            unready: None,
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

    /// Every child was declared, as with [`done`](Self::done), but `Ready` is false, with this CamelCase reason and this
    /// message. Use it for what the children do not show, such as a replica that lags. From a cleanup, it is `waiting`.
    pub fn not_ready(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            unready: Self::waiting(reason, message).waiting,
            ..Self::done()
        }
    }

    /// The outcome of two parts of a pass. It is waiting if either is, and otherwise not ready if either is not. The
    /// first reason is shown, and the earlier recheck is kept.
    pub fn and(mut self, other: Self) -> Self {
        self.waiting = self.waiting.or(other.waiting);
        self.unready = self.unready.or(other.unready);
        self.ends_pass |= other.ends_pass;
        self.recheck_no_later_than(other.recheck);
        self
    }

    /// Whether it is neither `waiting` nor `not_ready`.
    pub fn is_done(&self) -> bool {
        self.waiting.is_none() && self.unready.is_none()
    }

    /// For where something must not go on until this is ready.
    pub(crate) fn waiting_unless_ready(mut self) -> Self {
        self.waiting = self.waiting.or(self.unready.take());
        self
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
