//! Adding finalizers, and removing each only when its cleanup is done, and only from the object that was cleaned.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;

use super::logic::{Logic, Section};
use crate::cluster::Write;
use crate::cluster::events::Severity;
use crate::model::{ApiError, Error, Meta, Object, Outcome, Result};
use crate::pass::children::{late, prune};
use crate::pass::decide::ending::Ending;
use crate::pass::sites::Locations;
use crate::pass::state::PassContext;
use crate::pass::target::patch::{AfterMove, Presence};
use crate::pass::target::{deletion, notes, patch};

/// Whether one of this controller's finalizers holds the Target.
pub(crate) fn any_of_ours(pass: &PassContext, meta: &Meta) -> bool {
    let mut cleanups = pass.definition().handles.finalizers.iter();
    held_for_children(pass, meta).is_some() || cleanups.any(|name| meta.finalizers.contains(name))
}

/// The runtime's own finalizer, if the Target has it. An earlier build may have needed it although this one does not.
fn held_for_children(pass: &PassContext, meta: &Meta) -> Option<String> {
    let name = pass.cluster().identity.children_finalizer(&pass.definition().name);
    meta.finalizers.contains(&name).then_some(name)
}

fn missing(pass: &PassContext, present: &[String]) -> Vec<String> {
    pass.definition()
        .handles
        .all_finalizers()
        .filter(|name| !present.contains(name))
        .cloned()
        .collect()
}

fn set_finalizers(finalizers: &[String]) -> Write {
    Write::Patch(json!({"metadata": {"finalizers": finalizers}}))
}

/// A Target that began to terminate before it was protected counts as gone, so `reconcile` does not run for it.
pub(crate) async fn add(pass: &PassContext, meta: &Meta) -> Result<Presence, ApiError> {
    if !pass.definition().origin.is_cluster() || missing(pass, &meta.finalizers).is_empty() {
        return Ok(Presence::Present);
    }
    let mut is_too_late = false;
    let decide = |latest: &Object| {
        is_too_late = latest.terminating;
        let present = latest.meta().finalizers;
        let missing = missing(pass, &present);
        if is_too_late || missing.is_empty() {
            None
        } else {
            Some(set_finalizers(&[present, missing].concat()))
        }
    };
    let presence = patch::write(pass, AfterMove::Stop, decide).await?;
    Ok(if is_too_late { Presence::Gone } else { presence })
}

/// Runs the cleanups in the reverse of the order they were registered in, and then deletes unreferenced children.
pub(crate) async fn clean_up(
    pass: &Arc<PassContext>,
    logic: &dyn Logic,
    locations: Option<&dyn Locations>,
    meta: &Meta,
    failures: u32,
) -> Result<Ending> {
    let handles = &pass.definition().handles;
    let mut children_finalizer = held_for_children(pass, meta);
    // This comes first, because a restart during a long cleanup could make us forget that the children are to stay.
    if let Some(name) = children_finalizer.take_if(|_| deletion::is_orphaning(pass)) {
        remove(pass, &name).await?;
    }
    let abandon = failures > 0 && should_abandon(pass, meta).await?;
    for (place, name) in handles.finalizers.iter().enumerate().rev() {
        if !meta.finalizers.contains(name) {
            continue;
        }
        if abandon {
            tracing::error!(
                finalizer = name,
                "abandoning the cleanup, which holds up the deletion of its namespace"
            );
        } else {
            match run_cleanup(pass, logic, place).await {
                Ok(outcome) if outcome.waiting.is_none() => {}
                _ if pass.sites.has_given_up.swap(false, Ordering::Relaxed) => {
                    let note = format!("abandoning the cleanup {name}, as what it connects to stays out of reach");
                    tracing::error!("{note}");
                    pass.event(Severity::Warning, "CleanupAbandoned", &note);
                }
                unfinished => return unfinished.map(Ending::Cleaning),
            }
        }
        remove(pass, name).await?;
    }
    if let Some(name) = children_finalizer {
        if let Some(locations) = locations {
            let outcome = locations.leave(pass).await.or_else(Error::into_wait)?;
            if outcome.waiting.is_some() {
                return Ok(Ending::Cleaning(outcome));
            }
        }
        let lingering = prune::unreferenced(pass).await;
        pass.ledger.check(&Outcome::done())?;
        if let Some(child) = lingering {
            return Ok(Ending::Cleaning(Outcome::waiting(
                "Terminating",
                format!("{child} is still being deleted"),
            )));
        }
        if pass.definition().origin.is_cluster() {
            late::expect(pass, Vec::new());
        } else {
            notes::delete_backup(pass).await?;
        }
        remove(pass, &name).await?;
    }
    Ok(Ending::Released)
}

async fn run_cleanup(pass: &Arc<PassContext>, logic: &dyn Logic, place: usize) -> Result<Outcome> {
    let outcome = logic.run(pass.clone(), Section::Cleanup(place)).await?;
    pass.ledger.check(&outcome)?;
    Ok(outcome)
}

/// Whether the cleanups have had the time that the author allows them, and the Target's namespace is being deleted.
async fn should_abandon(pass: &PassContext, meta: &Meta) -> Result<bool, ApiError> {
    let Some(allowed) = pass.definition().rules.abandon_cleanup_after else {
        return Ok(false);
    };
    deletion::holds_up_its_namespace(pass, meta, allowed).await
}

async fn remove(pass: &PassContext, name: &String) -> Result<(), ApiError> {
    if !pass.definition().origin.is_cluster() {
        return Ok(());
    }
    let decide = |latest: &Object| {
        let mut finalizers = latest.meta().finalizers;
        if !finalizers.contains(name) {
            return None;
        }
        finalizers.retain(|other| other != name);
        Some(set_finalizers(&finalizers))
    };
    patch::write(pass, AfterMove::Stop, decide).await?;
    tracing::info!(finalizer = name, "released the finalizer");
    Ok(())
}
