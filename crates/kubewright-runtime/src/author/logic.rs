//! The boundary between the author's types and the pass, which has none.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::reconciler::sealed::Seal;
use super::{Handler, Pass, PassEnding, Reconciler};
use crate::model::{ApiError, Error, Outcome, Result};
use crate::pass::decide::ending::Ending;
use crate::pass::run::{Logic, Section};
use crate::pass::state::PassContext;

pub(super) type BoxHandler<R> = Box<dyn for<'a> Handler<'a, R>>;
pub(super) type EndingHook<T> = Box<dyn Fn(&Pass<T>, &PassEnding) + Send + Sync>;

/// Children that are no objects in a cluster, for `SetupExtensions::outside_children`. Either call can give
/// [`Error::waiting`] if there is more to do.
pub trait OutsideChildren<T>: Send + Sync + 'static {
    /// Deletes those that this pass has not declared. It is called only after a pass that may prune.
    fn prune<'a>(&'a self, pass: &'a Pass<T>) -> BoxFuture<'a, Result<()>>;

    /// Deletes those of a terminating Target.
    fn clean_up<'a>(&'a self, pass: &'a Pass<T>) -> BoxFuture<'a, Result<()>>;
}

pub(super) struct TypedLogic<R: Reconciler> {
    pub(super) reconciler: R,
    pub(super) cleanups: Vec<BoxHandler<R>>,
    pub(super) outside_children: Vec<Arc<dyn OutsideChildren<R::Target>>>,
    pub(super) ending_hook: Option<EndingHook<R::Target>>,
}

impl<R: Reconciler> TypedLogic<R> {
    async fn reconcile(&self, target: &R::Target, pass: &Pass<R::Target>) -> Result<Outcome> {
        let outcome = self.reconciler.reconcile(target, pass).await?;
        for children in self.outside_children.iter().rev() {
            let complete = pass.context.ledger.complete(&outcome);
            if complete.is_some_and(|complete| !complete.spares_unknowns()) {
                children.prune(pass).await?;
            }
        }
        Ok(outcome)
    }
}

impl<R: Reconciler> Logic for TypedLogic<R> {
    fn run(&self, context: Arc<PassContext>, section: Section) -> BoxFuture<'_, Result<Outcome>> {
        Box::pin(async move {
            let target = decode_target::<R>(&context)?;
            let pass = Pass::new(context);
            let result = match section {
                Section::Reconcile => self.reconcile(&target, &pass).await,
                // The setup adds a finalizer and its cleanup together, so every place has one.
                Section::Cleanup(place) => {
                    let cleanup = self.cleanups[place].call(&self.reconciler, &target, &pass, Seal);
                    cleanup.await.map(Outcome::waiting_unless_ready)
                }
            };
            result.or_else(Error::into_wait)
        })
    }

    fn report(&self, context: &Arc<PassContext>, ending: &Ending) {
        if let Some(hook) = &self.ending_hook {
            let ending = PassEnding::new(context.verdict(ending), context.target.generation);
            hook(&Pass::new(context.clone()), &ending);
        }
    }
}

fn decode_target<R: Reconciler>(context: &PassContext) -> Result<R::Target, ApiError> {
    let PassContext { controller, target, .. } = context;
    let unlabelled = context.assignment.without_labels(target, &controller.cluster.identity);
    let decoded = unlabelled.as_ref().unwrap_or(target).decode(controller.kind());
    if decoded.is_err() {
        controller.stats.unreadable_targets.inc();
    }
    decoded
}
