use kube::api::PropagationPolicy;
use std::sync::Arc;

use super::once::Once;
use super::ownership;
use crate::cluster::{Live, Mutation, Write, Writer};
use crate::model::{ApiError, Object, Ownership, Result};
use crate::pass::state::{ChildKind, PassContext};
use crate::pass::target::deletion;
use crate::pass::writes;

/// Deletes a child, for as long as it is ours.
pub(crate) struct DeleteChild<'a> {
    pub(crate) pass: &'a PassContext,
    pub(crate) handle: &'a ChildKind,
    pub(crate) proof: Proof,
    pub(crate) propagation: PropagationPolicy,
}

/// What shows that an object may be deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Proof {
    /// The author's code has picked this very object.
    Name,
    /// Nobody has asked for it, so its marks must leave no doubt.
    Marks,
}

impl DeleteChild<'_> {
    /// Deletes a child unless it stops being ours first. Returns what is still there.
    pub(crate) async fn delete(self, child: Arc<Object>) -> Result<Live, ApiError> {
        let Self { pass, handle, .. } = self;
        // The child is about to stop being the Target's, which is all that a cleanup can wait for.
        if deletion::is_orphaning(pass) {
            return Ok(None);
        }
        let key = child.key.clone();
        // The author's code has asked for this, so it may make the child again.
        if self.proof == Proof::Name {
            pass.ledger.forget_value(&handle.kind().id(&key));
            if let Some(once) = Once::of_live(pass, handle, &child) {
                once.forget().await?;
            }
        }
        self.through(&mut writes::writer(pass, handle.kind(), &key)?, child)
            .await
    }

    /// Returns what is still there.
    pub(crate) async fn through(mut self, writer: &mut Writer<'_>, child: Arc<Object>) -> Result<Live, ApiError> {
        let mutated = writer.mutate(&mut self, Some(child.clone())).await?;
        if mutated.was_written {
            tracing::info!(child = %child.key, "deleted {}", self.handle.kind());
        }
        Ok(mutated.live)
    }
}

impl Mutation for DeleteChild<'_> {
    const VERB: &'static str = "delete";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let pass = self.pass;
        let Some(child) = live else { return Ok(None) };
        let meta = child.meta();
        let ownership = match self.proof {
            Proof::Name => ownership::visible_ownership(pass, self.handle, child, &meta),
            Proof::Marks if ownership::is_disposable(pass, self.handle, child, &meta) => {
                Ownership::Ours { retained: false }
            }
            Proof::Marks => return Ok(None),
        };
        let may_go = !child.terminating
            && ownership.holds_by_name()
            && !ownership::is_let_go(pass, self.handle, child, &meta, &ownership)
            && ownership::confirm_deletion(pass, self.handle, child, &ownership).await?;
        Ok(may_go.then_some(Write::Delete(self.propagation.clone())))
    }
}
