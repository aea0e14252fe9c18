use crate::author::logic::BoxHandler;
use crate::author::{Handler, Reconciler};

type Precondition<R> = Box<dyn Fn(&R, &<R as Reconciler>::Target) -> bool + Send + Sync>;

/// One named part of a [`Workflow`](crate::Workflow).
///
/// A step is complete when `ensure` returns `Outcome::done()` and it is ready. `Outcome::waiting` ends only this step and
/// those that require it, as an error does; add [`end_pass`](crate::Outcome::end_pass) to start no further step.
#[must_use]
pub struct Step<R: Reconciler> {
    pub(super) name: String,
    pub(super) ensure: BoxHandler<R>,
    pub(super) delete: Option<BoxHandler<R>>,
    pub(super) ready: Option<BoxHandler<R>>,
    pub(super) requires: Vec<String>,
    pub(super) precondition: Option<Precondition<R>>,
    pub(super) prune_when_skipped: bool,
}

impl<R: Reconciler> Step<R> {
    /// `ensure` has the signature of `reconcile`. The name is stored on the children that it applies.
    pub fn new(name: &str, ensure: impl for<'a> Handler<'a, R>) -> Self {
        Self {
            name: name.to_owned(),
            ensure: Box::new(ensure),
            delete: None,
            ready: None,
            requires: Vec::new(),
            precondition: None,
            prune_when_skipped: false,
        }
    }

    /// Steps that must be complete, or skipped, before this one runs.
    pub fn requires<'a>(mut self, steps: impl IntoIterator<Item = &'a str>) -> Self {
        self.requires.extend(steps.into_iter().map(str::to_owned));
        self
    }

    /// Skips the step unless this holds. A skipped step keeps the children that it has.
    pub fn when(mut self, precondition: impl Fn(&R, &R::Target) -> bool + Send + Sync + 'static) -> Self {
        self.precondition = Some(Box::new(precondition));
        self
    }

    /// Prunes the step's children when it is skipped.
    pub fn prune_when_skipped(mut self) -> Self {
        self.prune_when_skipped = true;
        self
    }

    /// Replaces the ready check, which by default is that the children which the step declared are ready.
    pub fn ready(mut self, check: impl for<'a> Handler<'a, R>) -> Self {
        self.ready = Some(Box::new(check));
        self
    }

    /// Runs when the Target is deleted, after the steps that follow this one, and whatever the precondition says.
    /// `Outcome::waiting` keeps the finalizer. It must be safe to run again.
    pub fn delete(mut self, delete: impl for<'a> Handler<'a, R>) -> Self {
        self.delete = Some(Box::new(delete));
        self
    }
}
