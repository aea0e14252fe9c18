//! How a Target is being deleted: with or without its children, since when, and whether with its namespace.
//!
//! The API server marks an orphan deletion, as by `kubectl delete --cascade=orphan`, with a finalizer. The garbage collector
//! removes that as soon as it has removed the children's references, which is often before a pass has run.

use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::jiff::Timestamp;

use super::note_backup::Backup;
use crate::model::{ApiError, Key, KindInfo, Meta, Ownership, Result};
use crate::pass::state::PassContext;

/// Whether the Target's children, and its fields on other objects, are to stay as they are.
pub(crate) fn is_orphaning(pass: &PassContext) -> bool {
    pass.deletion.is_orphaning.load(Ordering::Relaxed)
}

/// Finds that out for a terminating Target. If the operator was not running to see the finalizer, there are only traces.
pub(crate) async fn look_for_orphaning(pass: &PassContext) -> Result<(), ApiError> {
    let mut is_orphaning =
        pass.controller.memory.of(pass.key(), |it| it.orphans_its_children) || has_lost_every_reference(pass);
    if let Some(backup) = Backup::of(pass).filter(|_| !is_orphaning && pass.definition().origin.is_cluster()) {
        is_orphaning = backup.is_orphaned().await?;
    }
    pass.deletion.is_orphaning.store(is_orphaning, Ordering::Relaxed);
    Ok(())
}

/// This is the only trace on a Target that has no backup of its notes.
fn has_lost_every_reference(pass: &PassContext) -> bool {
    let owner = pass.owner();
    let mut has_lost_one = false;
    for (handle, child) in pass.controller.possible_children(pass.key()) {
        let meta = child.meta();
        if owner.controls(&child.key, &meta) {
            return false;
        }
        let never_had_one = meta
            .owner_annotation(owner.identity)
            .is_some_and(|owner_annotation| owner_annotation.unreferenced);
        has_lost_one |= !never_had_one
            && owner.can_be_referenced_by(&child.key)
            && handle.ownership(owner, &child, &meta) == Ownership::Ours { retained: false };
    }
    has_lost_one
}

/// Whether the Target has been terminating for this long, in a namespace that is being deleted.
pub(crate) async fn holds_up_its_namespace(pass: &PassContext, meta: &Meta, time: Duration) -> Result<bool, ApiError> {
    let Some(namespace) = pass.key().namespace() else {
        return Ok(false);
    };
    if !has_terminated_for(meta, time, pass.cluster().environment.clock.now()) {
        return Ok(false);
    }
    let found = pass
        .cluster()
        .fetch(&KindInfo::of::<Namespace>(), &Key::new(None, namespace))
        .await?;
    Ok(found.is_some_and(|namespace| namespace.terminating))
}

fn has_terminated_for(meta: &Meta, time: Duration, now: Timestamp) -> bool {
    let Some(deleted) = &meta.deletion_timestamp else {
        return false;
    };
    Duration::try_from(now.duration_since(deleted.0)).is_ok_and(|age| age >= time)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    #[test]
    fn a_cleanup_is_overdue_only_after_its_time_even_if_the_clocks_differ() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let meta = Meta {
            deletion_timestamp: Some(Time(at(100))),
            ..Meta::default()
        };
        let overdue = [50, 159, 160].map(|now| has_terminated_for(&meta, Duration::from_secs(60), at(now)));
        assert_eq!(overdue, [false, false, true]);
    }
}
