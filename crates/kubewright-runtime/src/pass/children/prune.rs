//! Ending what a Target no longer has. One failure does not stop the rest: each goes into the ledger.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::claims::Claims;
use super::delete::{DeleteChild, Proof};
use super::{conversions, fields, once, ownership};
use crate::cluster::Live;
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
    let mut unfinished_stage = None;
    let mut claims = Claims::default();
    for (handle, child) in doomed {
        if handle.stage.is_some() && handle.stage < unfinished_stage {
            continue;
        }
        match delete_unless_it_owns_claims(pass, &handle, child, &mut claims).await {
            Ok(Some(left)) if left.terminating => {
                lingering = Some(format!("{} {}{}", handle.kind(), left.key, handle.kind().site_suffix()));
            }
            Ok(_) => continue,
            Err(error) => pass.ledger.fail(error),
        }
        unfinished_stage = unfinished_stage.max(handle.stage);
    }
    lingering
}

/// Returns what is still being deleted.
async fn delete_unless_it_owns_claims(
    pass: &PassContext,
    handle: &ChildKind,
    child: Arc<Object>,
    claims: &mut Claims,
) -> Result<Live, ApiError> {
    match claims.allow_deleting(pass, handle, &child).await? {
        Ok(propagation) => {
            if handle.kind().is("", "Service") && !deletion::is_orphaning(pass) {
                Box::pin(conversions::end_calls_to(pass, handle.kind(), &child.key)).await?;
            }
            DeleteChild {
                pass,
                handle,
                proof: Proof::Marks,
                propagation,
            }
            .delete(child)
            .await
        }
        Err(why) => {
            let remark =
                format!("it is no longer needed, and is kept because {why}; delete it yourself once its data may go");
            pass.event(Severity::Warning, "ChildKept", &handle.name_with(&child, &remark));
            pass.ledger.spare(&child);
            Ok(None)
        }
    }
}
