use std::sync::Arc;

use futures::future::BoxFuture;

use crate::model::{Outcome, Result};
use crate::pass::decide::ending::Ending;
use crate::pass::state::PassContext;

/// The author's code, with its types erased so that the pass is compiled once for all controllers.
pub(crate) trait Logic: Send + Sync {
    fn run(&self, pass: Arc<PassContext>, section: Section) -> BoxFuture<'_, Result<Outcome>>;

    /// Lets the author put how the pass ended into the status.
    fn report(&self, pass: &Arc<PassContext>, ending: &Ending);
}

/// A part of the author's code.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    Reconcile,
    /// The cleanup of the finalizer at this place in `Handles::finalizers`.
    Cleanup(usize),
}
