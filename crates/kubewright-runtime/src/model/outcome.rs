use std::time::Duration;

/// How a pass ended, when it did not fail.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outcome {
    pub(crate) waiting: Option<Wait>,
    /// Why a pass that is not waiting is not ready.
    pub(crate) unready: Option<Wait>,
    pub(crate) recheck: Option<Duration>,
    pub(crate) ends_pass: bool,
    /// Whether the pass has declared everything. Only `done` starts that way, and nothing turns it on again.
    pub(crate) prunes: bool,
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
            prunes: true,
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
            ..Self::done().without_pruning()
        }
    }

    /// Work remains, so nothing is pruned, and `Ready` is false with this CamelCase reason and this message.
    ///
    /// It is for work that goes on by itself, such as a Job or an update. Unlike [`waiting`](Self::waiting), it gives way
    /// in `Ready` to a child that has failed.
    pub fn not_ready(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::done().without_pruning().but_not_ready(reason, message)
    }

    /// Makes `Ready` false for a reason that the children do not show, such as a replica that lags.
    /// `Outcome::done().but_not_ready(..)` says that every child was declared, so it prunes.
    pub fn but_not_ready(mut self, reason: impl Into<String>, message: impl Into<String>) -> Self {
        self.unready.get_or_insert(Wait {
            reason: reason.into(),
            message: message.into(),
        });
        self
    }

    /// The same outcome, but a pass that returns it, alone or joined with others, prunes nothing. It is for a function whose
    /// caller may return early with its result.
    pub fn without_pruning(mut self) -> Self {
        self.prunes = false;
        self
    }

    /// The outcome of two parts of a pass. It is waiting if either is, and otherwise not ready if either is not. The
    /// first reason is shown, and the earlier recheck is kept. It prunes only if both do.
    pub fn and(mut self, other: Self) -> Self {
        self.waiting = self.waiting.or(other.waiting);
        self.unready = self.unready.or(other.unready);
        self.ends_pass |= other.ends_pass;
        self.prunes &= other.prunes;
        self.recheck_no_later_than(other.recheck);
        self
    }

    /// Whether it is neither `waiting` nor `not_ready`.
    pub fn is_done(&self) -> bool {
        self.waiting.is_none() && self.unready.is_none()
    }

    /// Whether a workflow step with this outcome holds up those that require it.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.ends_pass || (!self.prunes && !self.is_done())
    }

    /// For where something must not go on until this is ready.
    pub(crate) fn waiting_unless_ready(mut self) -> Self {
        self.waiting = self.waiting.or(self.unready.take());
        self.prunes &= self.waiting.is_none();
        self
    }

    /// From a workflow step: starts no further step, even one that does not require it. The pass counts as waiting.
    pub fn end_pass(mut self) -> Self {
        self.ends_pass = true;
        self.without_pruning()
    }

    /// Runs the object again after `delay`, even if nothing changes. Up to a tenth is added, and 5 seconds at most, so that
    /// objects drift apart. Such a pass waits behind those for real changes.
    pub fn recheck_after(mut self, delay: Duration) -> Self {
        self.recheck = Some(delay);
        self
    }

    /// Keeps the earlier of its own recheck and `other`.
    pub(crate) fn recheck_no_later_than(&mut self, other: Option<Duration>) {
        self.recheck = self.recheck.into_iter().chain(other).min();
    }
}
