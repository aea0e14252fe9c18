//! What a pass has declared, and whether that is all that it meant to declare.
//!
//! Pruning deletes whatever was not declared, so it is safe only after a pass that got through everything. The types
//! here see to that. Each write holds an [`PendingWrite`], which counts against the pass until it is ended in a way that
//! says it should not. Pruning needs a [`Complete`], which only a ledger with no such write gives out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::child_kind::ChildKind;
use crate::model::{ApiError, Error, Object, ObjectId, Outcome, Result};
use crate::pass::decide::steps::{Declarer, SkippedSteps};

#[derive(Default)]
pub(crate) struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    children: BTreeMap<ObjectId, DeclaredChild>,
    /// The hash of the value that each child was declared with, from before its write began.
    values: BTreeMap<ObjectId, u64>,
    /// The objects that `Fields` were set on.
    fields: BTreeSet<ObjectId>,
    actions: BTreeSet<String>,
    /// The workflow steps that did not run, and whose children must stay.
    skipped_steps: SkippedSteps,
    /// How many writes are under way, have failed, or were cancelled.
    unfinished: usize,
    /// Set if the author's code was refused something that it needs to declare children, and may have gone on without.
    has_a_gap: bool,
    /// The uids of the children that were due to go, and stay for the claims that they own.
    spared: BTreeSet<Box<str>>,
    /// These fail the pass, even if the author's code ignores them.
    failures: Vec<ApiError>,
}

#[derive(Clone)]
pub(crate) struct DeclaredChild {
    pub(crate) handle: Arc<ChildKind>,
    /// `None` if it could not be written.
    pub(crate) object: Option<Arc<Object>>,
    pub(crate) declarer: Declarer,
    /// Set if it was declared with `keep`, which looks at none of its marks. It says whether the child outlives the Target.
    pub(crate) kept_as_retained: Option<bool>,
}

/// A write that has begun. If this is dropped, as when the write is cancelled, the pass prunes nothing.
#[must_use]
pub(crate) struct PendingWrite<'a>(&'a Ledger);

impl PendingWrite<'_> {
    pub(crate) fn succeed(self) {
        self.0.0.lock().unfinished -= 1;
    }

    /// Fails the pass, which then prunes nothing: the author's code may have left out other children because of this.
    pub(crate) fn fail(self, error: &ApiError) {
        self.0.fail(error.clone());
    }

    /// Fails the pass, but lets it prune. This is for a failure that the author's code does not get to see, and that
    /// leaves no doubt about what was declared.
    pub(crate) fn fail_alone(self, error: &ApiError) {
        self.0.fail(error.clone());
        self.succeed();
    }
}

/// Proof that a pass declared everything that it meant to. It says what pruning must spare.
pub(crate) struct Complete {
    children: BTreeSet<ObjectId>,
    fields: BTreeSet<ObjectId>,
    actions: BTreeSet<String>,
    skipped_steps: SkippedSteps,
}

impl Complete {
    /// `declarer` is called only if it matters.
    pub(crate) fn spares_child(&self, child: &ObjectId, declarer: impl FnOnce() -> Declarer) -> bool {
        self.children.contains(child) || self.skipped_steps.include(declarer)
    }

    pub(crate) fn spares_fields(&self, object: &ObjectId, declarer: impl FnOnce() -> Declarer) -> bool {
        self.fields.contains(object) || self.skipped_steps.include(declarer)
    }

    pub(crate) fn spares_action(&self, name: &str, declarer: &Declarer) -> bool {
        self.actions.contains(name) || self.skipped_steps.include(|| declarer.clone())
    }

    /// Whether the pass may have left out something that it would otherwise declare.
    pub(crate) fn spares_unknowns(&self) -> bool {
        self.skipped_steps.include(|| Declarer::Unknown)
    }
}

impl Ledger {
    pub(crate) fn begin(&self) -> PendingWrite<'_> {
        self.0.lock().unfinished += 1;
        PendingWrite(self)
    }

    /// Fails the pass for something that declares nothing, such as a deletion.
    pub(crate) fn fail(&self, error: ApiError) {
        self.0.lock().failures.push(error);
    }

    pub(crate) fn forget_unfinished(&self) {
        self.0.lock().unfinished = 0;
    }

    pub(crate) fn has_failures(&self) -> bool {
        !self.0.lock().failures.is_empty()
    }

    /// The failures since the last call.
    pub(crate) fn take_failures(&self) -> Vec<ApiError> {
        std::mem::take(&mut self.0.lock().failures)
    }

    pub(crate) fn declare_child(&self, id: ObjectId, child: DeclaredChild) {
        self.0.lock().children.insert(id, child);
    }

    /// Returns false if this pass has declared the child with another value.
    pub(crate) fn declare_value(&self, child: ObjectId, hash: u64) -> bool {
        *self.0.lock().values.entry(child).or_insert(hash) == hash
    }

    /// Lets a child that is absent be declared with another value.
    pub(crate) fn forget_value(&self, child: &ObjectId) {
        self.0.lock().values.remove(child);
    }

    /// Keeps the pass from pruning, without failing it.
    pub(crate) fn stop_pruning(&self) {
        self.0.lock().has_a_gap = true;
    }

    pub(crate) fn spare(&self, child: &Object) {
        self.0.lock().spared.insert(child.uid.clone());
    }

    pub(crate) fn spared(&self) -> BTreeSet<Box<str>> {
        self.0.lock().spared.clone()
    }

    /// Returns false if this pass has set fields of the object already.
    pub(crate) fn declare_fields(&self, object: ObjectId) -> bool {
        self.0.lock().fields.insert(object)
    }

    pub(crate) fn declare_action(&self, name: &str) {
        self.0.lock().actions.insert(name.to_owned());
    }

    /// Spares the children of a step that did not run.
    pub(crate) fn skip_step(&self, name: &str) {
        self.0.lock().skipped_steps.0.insert(name.to_owned());
    }

    /// By kind and key.
    pub(crate) fn children(&self) -> Vec<DeclaredChild> {
        self.0.lock().children.values().cloned().collect()
    }

    pub(crate) fn kept_children(&self) -> Vec<DeclaredChild> {
        let entries = self.0.lock();
        entries
            .children
            .values()
            .filter(|child| child.kept_as_retained.is_some())
            .cloned()
            .collect()
    }

    /// `None` if the author's code stopped early, or if a write failed or was cancelled.
    pub(crate) fn complete(&self, outcome: &Outcome) -> Option<Complete> {
        let entries = self.0.lock();
        if !outcome.prunes || entries.has_a_gap || entries.unfinished > 0 {
            return None;
        }
        Some(Complete {
            children: entries.children.keys().cloned().collect(),
            fields: entries.fields.clone(),
            actions: entries.actions.clone(),
            skipped_steps: entries.skipped_steps.clone(),
        })
    }

    /// Fails if anything failed since the last call, or if the author's code claims to be done with a write unfinished.
    pub(crate) fn check(&self, outcome: &Outcome) -> Result<()> {
        let mut entries = self.0.lock();
        let others = entries.failures.len().saturating_sub(1);
        // A failure that is worth retrying is preferred, so that the pass stalls only if there is none.
        let first = entries
            .failures
            .drain(..)
            .map(Error::from)
            .min_by_key(Error::is_terminal);
        match first {
            Some(first) if others > 0 => Err(first.reworded(|text| format!("{text} (and {others} more)"))),
            Some(first) => Err(first),
            None if entries.unfinished > 0 && outcome.waiting.is_none() => Err("an apply was cancelled".into()),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ErrorClass;

    /// Whether the pass may prune, and why it fails.
    fn check(outcome: Outcome, write: impl FnOnce(&Ledger)) -> (bool, Option<String>) {
        let ledger = Ledger::default();
        write(&ledger);
        (
            ledger.complete(&outcome).is_some(),
            ledger.check(&outcome).err().map(|error| error.to_string()),
        )
    }

    #[test]
    fn only_a_pass_whose_writes_all_ended_well_may_prune() {
        let refusal = ApiError::new(ErrorClass::Refused(500), "refused");
        let failed = Some("refused".to_owned());
        assert_eq!(check(Outcome::done(), |ledger| ledger.begin().succeed()), (true, None));
        assert_eq!(
            check(Outcome::waiting("A", "b"), |ledger| ledger.begin().succeed()),
            (false, None)
        );
        assert_eq!(check(Outcome::not_ready("A", "b"), |_| ()), (false, None));
        assert_eq!(check(Outcome::done().but_not_ready("A", "b"), |_| ()), (true, None));
        assert_eq!(check(Outcome::done(), Ledger::stop_pruning), (false, None));
        assert_eq!(
            check(Outcome::done(), |ledger| ledger.begin().fail(&refusal)),
            (false, failed.clone())
        );
        assert_eq!(
            check(Outcome::done(), |ledger| ledger.begin().fail_alone(&refusal)),
            (true, failed)
        );
        let cancelled = Some("an apply was cancelled".to_owned());
        assert_eq!(
            check(Outcome::done(), |ledger| drop(ledger.begin())),
            (false, cancelled)
        );
    }

    #[test]
    fn a_pass_stalls_only_if_no_failure_is_worth_retrying() {
        let ledger = Ledger::default();
        ledger.fail(ApiError::new(ErrorClass::Misuse, "hopeless"));
        ledger.fail(ApiError::new(ErrorClass::Refused(500), "passing"));
        let error = ledger.check(&Outcome::done()).unwrap_err();
        assert_eq!(
            (error.to_string().as_str(), error.is_terminal()),
            ("passing (and 1 more)", false)
        );
    }
}
