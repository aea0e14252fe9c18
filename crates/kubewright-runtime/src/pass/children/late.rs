//! Deletes a child whose creation lands after its Target has gone.
//!
//! A request that got no answer may still be carried out. The garbage collector then deletes a child that has an
//! ownerReference, and this deletes any other.

use kube::api::PropagationPolicy;
use std::sync::Arc;
use std::time::Duration;

use crate::cluster::sites::ConnectionGuard;
use crate::cluster::{Mutation, Write, WriteOptions, Writer};
use crate::model::{ApiError, Key, Object, Owner, Ownership, Result};
use crate::pass::state::{ChildKind, ChildLocation, ControllerContext, Departure, PassContext};

/// Twice as long as the API server works on one request.
const LATEST: Duration = Duration::from_secs(120);

/// Runs a write. If it creates a child and gets no answer, that is remembered, so that its cluster stays watched for a while.
pub(crate) async fn track<T>(
    pass: &PassContext,
    is_a_creation: bool,
    write: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    if !is_a_creation {
        return write.await;
    }
    let memory = &pass.controller.memory;
    memory.of(pass.key(), |it| it.unanswered_creations += 1);
    let result = write.await;
    if !result.as_ref().is_err_and(ApiError::is_unanswered) {
        memory.of(pass.key(), |it| {
            it.unanswered_creations = it.unanswered_creations.saturating_sub(1)
        });
    }
    result
}

/// Has late children deleted where this pass has just deleted the others: at the site of these `guards`, or with none, at home.
pub(crate) fn expect(pass: &PassContext, guards: Vec<Arc<ConnectionGuard>>) {
    let mut locations = pass.child_locations();
    locations.retain(|it| it.handle.kind().is_at_home() == guards.is_empty() && !it.handle.retains_all());
    let departure = Arc::new(Departure {
        target: pass.target.clone(),
        locations,
        spared: pass.ledger.spared(),
        _guards: guards,
    });
    let key = pass.key().clone();
    pass.controller
        .departures
        .lock()
        .entry(key.clone())
        .or_default()
        .push(departure);
    let controller = Arc::downgrade(&pass.controller);
    tokio::spawn(async move {
        tokio::time::sleep(LATEST).await;
        let Some(controller) = controller.upgrade() else { return };
        let mut all = controller.departures.lock();
        let rest: Vec<_> = all.remove(&key).into_iter().flatten().skip(1).collect();
        if !rest.is_empty() {
            all.insert(key, rest);
        }
    });
}

/// A child's arrival wakes the key that it names, and the work on each key begins with this.
pub(crate) async fn delete_children(controller: &ControllerContext, key: &Key) -> Result<(), ApiError> {
    let departures = controller.departures.lock().get(key).cloned().unwrap_or_default();
    for departure in departures {
        for ChildLocation {
            handle,
            cluster,
            origin,
        } in &departure.locations
        {
            let mut mutation = DeleteLate {
                handle,
                owner: handle.owner_with(controller.owner(&departure.target), origin.as_deref()),
                departure: &departure,
            };
            let write_options = WriteOptions::new(&controller.definition.field_manager);
            for child in cluster.caches.get(&handle.source)?.children_of(key) {
                let mut writer = Writer::new(cluster, handle.kind(), &child.key, write_options);
                // Boxing keeps this rare and large future out of the work on every other key.
                if Box::pin(writer.mutate(&mut mutation, Some(child.clone())))
                    .await?
                    .was_written
                {
                    tracing::info!(child = %child.key, "deleted {}, which came after its owner went", handle.kind());
                }
            }
        }
    }
    Ok(())
}

struct DeleteLate<'a> {
    handle: &'a ChildKind,
    owner: Owner<'a>,
    departure: &'a Departure,
}

impl Mutation for DeleteLate<'_> {
    const VERB: &'static str = "delete";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Some(child) = live else { return Ok(None) };
        let Self {
            handle,
            owner,
            departure,
        } = *self;
        let meta = child.meta();
        // A restore brings the children back before their Target, with the same marks. But then our label is the restorer's.
        let mut others = child.writers_beside(owner.manager).into_iter();
        let is_restored = meta.restore().is_some()
            || child.applied_by(owner.manager).is_none()
            || others.any(|entry| entry.holds_metadata("labels", &owner.identity.label));
        let is_late = handle.ownership(owner, child, &meta) == Ownership::Ours { retained: false }
            && !owner.can_be_referenced_by(&child.key)
            && !(is_restored || child.terminating || departure.spared.contains(&child.uid));
        Ok(is_late.then_some(Write::Delete(PropagationPolicy::Background)))
    }
}
