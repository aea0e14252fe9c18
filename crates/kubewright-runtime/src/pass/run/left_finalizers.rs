//! The finalizers that another release has left on a Target, whether that was an earlier one or a later one.

use crate::model::{ApiError, Meta, Result};
use crate::pass::decide::unknown_finalizer::UnknownFinalizer;
use crate::pass::state::PassContext;

#[derive(Default)]
pub(super) struct LeftFinalizers {
    /// The runtime's own, under a former name, which this controller is to release.
    pub(super) for_children: Vec<String>,
    /// Whether there is such a one that a sibling is to release.
    pub(super) awaits_a_sibling: bool,
    /// Those whose cleanups this build does not have. They are looked for only on a terminating Target.
    pub(super) cleanups: Vec<String>,
}

/// Those that may be such. Most Targets have none, and so cost no request.
pub(super) fn candidates<'a>(pass: &'a PassContext, meta: &'a Meta) -> impl Iterator<Item = &'a String> {
    let (identity, definition) = (&pass.cluster().identity, pass.definition());
    meta.finalizers.iter().filter(move |name| {
        definition.handles.may_patch_targets
            && identity.may_be_finalizer(name)
            && !definition.lineage.known_finalizers.contains(*name)
            && (pass.target.terminating || identity.may_be_children_finalizer(name))
    })
}

pub(super) async fn find(pass: &PassContext, meta: &Meta) -> Result<LeftFinalizers, ApiError> {
    let mut left = LeftFinalizers::default();
    if candidates(pass, meta).next().is_none() {
        return Ok(left);
    }
    let (cluster, definition) = (pass.cluster(), pass.definition());
    // Boxing keeps this rare and large future out of every other pass.
    let entries = Box::pin(cluster.fetch_managed_fields(pass.controller.kind(), pass.key())).await?;
    for name in candidates(pass, meta) {
        let mut former_names = definition.lineage.former_names.iter();
        if former_names.any(|former| cluster.identity.children_finalizer(former) == *name) {
            left.for_children.push(name.clone());
            continue;
        }
        match UnknownFinalizer::of(name, &entries, &cluster.identity) {
            UnknownFinalizer::ForChildren if is_the_heir(pass, meta) => left.for_children.push(name.clone()),
            UnknownFinalizer::ForChildren => left.awaits_a_sibling = true,
            UnknownFinalizer::Cleanup => left.cleanups.push(name.clone()),
            UnknownFinalizer::Foreign => {}
        }
    }
    Ok(left)
}

/// A controller whose own finalizer the Target lacks is new to it, and so is the one that was renamed.
fn is_the_heir(pass: &PassContext, meta: &Meta) -> bool {
    let definition = pass.definition();
    let is_lacking = |name: &String| !meta.finalizers.contains(name);
    definition.handles.children_finalizer.as_ref().is_some_and(is_lacking)
        || !definition.lineage.finalizers_of_siblings.iter().any(is_lacking)
}
