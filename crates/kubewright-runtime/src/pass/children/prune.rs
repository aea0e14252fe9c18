//! Ending what a Target no longer has. One failure does not stop the rest: each goes into the ledger.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::PropagationPolicy;

use super::claims::Claims;
use super::delete::{DeleteChild, Proof};
use super::{batch, conversions, fields, once, ownership};
use crate::cluster::events::Severity;
use crate::model::{ApiError, Object, ObjectId, Result};
use crate::pass::decide::steps::Declarer;
use crate::pass::state::{ChildKind, Complete, FieldsOf, PassContext};
use crate::pass::target::{deletion, notes};

/// Ends the children, fields and actions that a complete pass did not declare.
pub(crate) async fn undeclared(pass: &PassContext, complete: &Complete) {
    let is_undeclared = |handle: &ChildKind, child: &Object| {
        !complete.spares_child(&handle.kind().id(&child.key), || {
            Declarer::of_child(&child.meta(), &pass.cluster().identity)
        })
    };
    delete_all(pass, disposable_children(pass, is_undeclared)).await;
    for handle in &pass.definition().handles.fields {
        let is_doomed = |object: &ObjectId| !complete.spares_fields(object, || fields::declarer_of(pass, object));
        fields::release(pass, handle, is_doomed).await;
    }
    fields::forget_released(pass);
    if !complete.spares_unknowns() {
        once::note_that_all_are_made(pass);
        notes::retire_undeclared(pass);
    }
    pass.controller
        .actions
        .cancel_where(pass.key(), |name, declarer| !complete.spares_action(name, declarer));
}

/// For a terminating Target, does what the garbage collector cannot: releases its fields on other objects, and deletes
/// the children that have no ownerReference. Names one of those that has not gone yet.
pub(crate) async fn unreferenced(pass: &PassContext) -> Option<String> {
    for handle in &pass.definition().handles.fields {
        if matches!(handle, FieldsOf::Others { .. }) {
            fields::release(pass, handle, |_| true).await;
        }
    }
    if let Err(error) = Box::pin(conversions::end_calls_to_lost_services(pass)).await {
        pass.ledger.fail(error);
    }
    let is_ours_to_delete = |handle: &ChildKind, child: &Object| {
        let is_left_to_us = handle.stage.is_some() || !pass.owner_of(handle).can_be_referenced_by(&child.key);
        is_left_to_us && handle.kind().is_at_home()
    };
    delete_all(pass, disposable_children(pass, is_ours_to_delete)).await
}

/// The children that are not retained, among those that `is_doomed` picks, in the order in which they are to go.
pub(crate) fn disposable_children(
    pass: &PassContext,
    is_doomed: impl Fn(&ChildKind, &Object) -> bool,
) -> Vec<(Arc<ChildKind>, Arc<Object>)> {
    let mut handles = pass.child_handles();
    handles.sort_by_key(|handle| Reverse(handle.stage));
    let mut uids = BTreeSet::new();
    let mut children = Vec::new();
    for handle in handles.iter().filter(|handle| !handle.retains_all()) {
        for child in ownership::candidates(pass, handle).into_iter().flatten() {
            if is_doomed(handle, &child)
                && ownership::is_disposable(pass, handle, &child, &child.meta())
                && uids.insert(child.uid.clone())
            {
                children.push((handle.clone(), child));
            }
        }
    }
    children
}

/// Names a child that is still terminating. The objects of a set stay until those of its later stages have gone.
pub(crate) async fn delete_all(pass: &PassContext, doomed: Vec<(Arc<ChildKind>, Arc<Object>)>) -> Option<String> {
    let mut lingering = None;
    let mut is_a_later_stage_left = false;
    let mut claims = Claims::default();
    for in_stage in Vec::from_iter(doomed.chunk_by(|(a, _), (b, _)| a.stage == b.stage)) {
        let mut deletions = Vec::new();
        let mut is_over = true;
        for (handle, child) in in_stage {
            if is_a_later_stage_left && handle.stage.is_some() {
                continue;
            }
            match claims.allow_deleting(pass, handle, child).await {
                Ok(Ok(propagation)) => deletions.push(delete(pass, handle, child, propagation)),
                Ok(Err(why)) => keep_for_its_claims(pass, handle, child, &why),
                Err(error) => {
                    pass.ledger.fail(error);
                    is_over = false;
                }
            }
        }
        for result in batch::run(pass, deletions).await {
            match result {
                Ok(None) => continue,
                Ok(left) => lingering = left,
                Err(error) => pass.ledger.fail(error),
            }
            is_over = false;
        }
        is_a_later_stage_left |= !is_over;
    }
    lingering
}

/// Names the child if it is still being deleted.
async fn delete(
    pass: &PassContext,
    handle: &ChildKind,
    child: &Arc<Object>,
    propagation: PropagationPolicy,
) -> Result<Option<String>, ApiError> {
    let kind = handle.kind();
    if kind.is("", "Service") && !deletion::is_orphaning(pass) {
        Box::pin(conversions::end_calls_to(pass, kind, &child.key)).await?;
    }
    let deletion = DeleteChild {
        pass,
        handle,
        proof: Proof::Marks,
        propagation,
    };
    // Boxing keeps a long list of deletions small.
    let left = Box::pin(deletion.delete(child.clone())).await?;
    let left = left.filter(|left| left.terminating);
    Ok(left.map(|left| format!("{kind} {}{}", left.key, kind.site_suffix())))
}

fn keep_for_its_claims(pass: &PassContext, handle: &ChildKind, child: &Object, why: &str) {
    let remark = format!("it is no longer needed, and is kept because {why}; delete it yourself once its data may go");
    pass.event(Severity::Warning, "ChildKept", &handle.name_with(child, &remark));
    pass.ledger.spare(child);
}
