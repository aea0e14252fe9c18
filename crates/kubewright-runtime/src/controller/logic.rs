//! The boundary between the author's types and the pass loop, which has none.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::pass::{Pass, PassState};
use crate::reconciler::sealed::Seal;
use crate::{Handler, Outcome, Reconciler, Result};

pub(crate) trait Logic: Send + Sync {
    /// Runs `reconcile`, or the cleanup with this index.
    fn run(&self, pass: Arc<PassState>, cleanup: Option<usize>) -> BoxFuture<'_, Result<Outcome>>;
}

pub(crate) type BoxHandler<R> = Box<dyn for<'a> Handler<'a, R>>;

pub(crate) struct Typed<R: Reconciler> {
    pub(crate) reconciler: R,
    pub(crate) cleanups: Vec<BoxHandler<R>>,
}

impl<R: Reconciler> Logic for Typed<R> {
    fn run(&self, state: Arc<PassState>, cleanup: Option<usize>) -> BoxFuture<'_, Result<Outcome>> {
        Box::pin(async move {
            // An author who copies the Target's labels to its pods must not have them replaced by a move.
            let unlabelled =
                state.controller.shard.as_ref().and_then(|shard| shard.hide(&state.target, &state.core.identity));
            let target: R::Target =
                unlabelled.as_ref().unwrap_or(&state.target).decode(state.controller.kind()).inspect_err(|_| {
                    state.controller.stats.unreadable.inc();
                })?;
            let pass = Pass::new(state);
            match cleanup.and_then(|index| self.cleanups.get(index)) {
                Some(cleanup) => cleanup.call(&self.reconciler, &target, &pass, Seal).await,
                None => self.reconciler.reconcile(&target, &pass).await,
            }
        })
    }
}
