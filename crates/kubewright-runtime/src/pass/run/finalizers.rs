//! Adding finalizers, and removing each only when its cleanup is done, and only from the object that was cleaned.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;

use super::left_finalizers;
use super::logic::{Logic, Section};
use crate::cluster::Write;
use crate::cluster::events::Severity;
use crate::model::{ApiError, Error, Meta, Object, Outcome, Result};
use crate::pass::children::{late, prune};
use crate::pass::decide::ending::Ending;
use crate::pass::sites::{self, Locations};
use crate::pass::state::PassContext;
use crate::pass::target::patch::{AfterMove, Presence};
use crate::pass::target::{deletion, notes, patch};

/// Whether one of this controller's finalizers holds the Target, or one that another release may have left.
pub(crate) fn any_of_ours(pass: &PassContext, meta: &Meta) -> bool {
    let handles = &pass.definition().handles;
    let mut cleanups = handles.finalizers.iter().chain(&handles.retired_finalizers);
    held_for_children(pass, meta).is_some()
        || cleanups.any(|name| meta.finalizers.contains(name))
        || left_finalizers::candidates(pass, meta).next().is_some()
}

/// The runtime's own finalizer, if the Target has it. An earlier build may have needed it although this one does not.
fn held_for_children(pass: &PassContext, meta: &Meta) -> Option<String> {
    let name = pass.cluster().identity.children_finalizer(&pass.definition().name);
    meta.finalizers.contains(&name).then_some(name)
}

/// The finalizers that a living Target is to have.
fn wanted(pass: &PassContext, present: &[String], superseded: &[String]) -> Vec<String> {
    let handles = &pass.definition().handles;
    let is_kept = |name: &&String| !superseded.contains(name) && !handles.retired_finalizers.contains(name);
    let missing = handles.all_finalizers().filter(|name| !present.contains(name));
    present.iter().filter(is_kept).chain(missing).cloned().collect()
}

fn set_finalizers(finalizers: &[String]) -> Write {
    Write::Patch(json!({"metadata": {"finalizers": finalizers}}))
}

/// A Target that began to terminate before it was protected counts as gone, so `reconcile` does not run for it.
pub(crate) async fn add(pass: &PassContext, meta: &Meta) -> Result<Presence, ApiError> {
    if !pass.definition().origin.is_cluster() {
        return Ok(Presence::Present);
    }
    let superseded = match pass.definition().handles.children_finalizer {
        Some(_) => left_finalizers::find(pass, meta).await?.for_children,
        None => Vec::new(),
    };
    if wanted(pass, &meta.finalizers, &superseded) == meta.finalizers {
        return Ok(Presence::Present);
    }
    let mut is_too_late = false;
    let decide = |latest: &Object| {
        is_too_late = latest.terminating;
        let present = latest.meta().finalizers;
        let wanted = wanted(pass, &present, &superseded);
        (!is_too_late && wanted != present).then(|| set_finalizers(&wanted))
    };
    let presence = patch::write(pass, AfterMove::Stop, decide).await?;
    Ok(if is_too_late { Presence::Gone } else { presence })
}

/// Releases the runtime's finalizer if this build has no need of it, once a pass has pruned what it was there for.
pub(crate) async fn release_unneeded(pass: &PassContext, meta: &Meta, outcome: &Outcome) -> Result<(), ApiError> {
    let has_pruned = || pass.ledger.complete(outcome).is_some_and(|it| !it.spares_unknowns());
    if pass.definition().handles.children_finalizer.is_some() || !any_of_ours(pass, meta) || !has_pruned() {
        return Ok(());
    }
    let mut unneeded = left_finalizers::find(pass, meta).await?.for_children;
    unneeded.extend(held_for_children(pass, meta));
    if !unneeded.is_empty() {
        sites::report_undeclared(pass, meta);
    }
    Box::pin(remove(pass, &unneeded)).await
}

/// Runs the cleanups in the reverse of the order they were registered in, and then deletes unreferenced children.
/// `was_tried` says whether an earlier pass has failed or waited, as a cleanup is not abandoned untried.
pub(crate) async fn clean_up(
    pass: &Arc<PassContext>,
    logic: &dyn Logic,
    locations: Option<&dyn Locations>,
    meta: &Meta,
    was_tried: bool,
) -> Result<Ending> {
    let handles = &pass.definition().handles;
    let left = left_finalizers::find(pass, meta).await?;
    let mut for_children = left.for_children;
    for_children.extend(held_for_children(pass, meta));
    // This comes first, because a restart during a long cleanup could make us forget that the children are to stay.
    if deletion::is_orphaning(pass) {
        remove(pass, &std::mem::take(&mut for_children)).await?;
    }
    remove(pass, &handles.retired_finalizers).await?;
    let abandon = was_tried && should_abandon(pass, meta).await?;
    for (place, name) in handles.finalizers.iter().enumerate().rev() {
        if !meta.finalizers.contains(name) {
            continue;
        }
        let ended = tokio::select! {
            biased;
            () = std::future::ready(()), if abandon => None,
            ended = run_cleanup(pass, logic, place) => Some(ended),
            () = until_abandoned(pass, meta) => None,
        };
        match ended {
            None => {
                tracing::error!(
                    finalizer = name,
                    "abandoning the cleanup, which holds up the deletion of its namespace"
                );
                // A write that was cut off must not fail what is left of the pass.
                pass.ledger.forget_unfinished();
            }
            Some(Ok(outcome)) if outcome.waiting.is_none() => {}
            Some(_) if pass.sites.has_given_up.swap(false, Ordering::Relaxed) => {
                let note = format!("abandoning the cleanup {name}, as what it connects to stays out of reach");
                tracing::error!("{note}");
                pass.event(Severity::Warning, "CleanupAbandoned", &note);
            }
            Some(unfinished) => return unfinished.map(Ending::Cleaning),
        }
        remove(pass, std::slice::from_ref(name)).await?;
    }
    if let Some(name) = left.cleanups.first() {
        if !should_abandon(pass, meta).await? {
            return Ok(Ending::Cleaning(wait_for_unknown_cleanup(pass, name)));
        }
        tracing::error!(finalizer = name, "abandoning a cleanup that this build does not have");
        remove(pass, &left.cleanups).await?;
    }
    if left.awaits_a_sibling {
        let message = "the children of a renamed controller are still being deleted";
        return Ok(Ending::Cleaning(Outcome::waiting("Terminating", message)));
    }
    if !for_children.is_empty() {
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
        sites::report_undeclared(pass, meta);
        remove(pass, &for_children).await?;
    }
    Ok(Ending::Released)
}

/// To release it would leak what it guards, or skip a last backup. Only a person can know whether that may be.
fn wait_for_unknown_cleanup(pass: &PassContext, finalizer: &str) -> Outcome {
    let message = format!(
        "the finalizer {finalizer} is for a cleanup that this build of the operator does not have. Run a release that \
         has it, or clean up by hand and then remove the finalizer"
    );
    pass.event(Severity::Warning, "UnknownCleanup", &message);
    Outcome::waiting("UnknownCleanup", message)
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

/// Completes when a cleanup that hangs is to be abandoned. It gets some time of its own first.
async fn until_abandoned(pass: &PassContext, meta: &Meta) {
    let Some(period) = pass.definition().rules.abandon_poll() else {
        return std::future::pending().await;
    };
    loop {
        tokio::time::sleep(period).await;
        if should_abandon(pass, meta).await.unwrap_or(false) {
            return;
        }
    }
}

async fn remove(pass: &PassContext, names: &[String]) -> Result<(), ApiError> {
    if !pass.definition().origin.is_cluster() || names.is_empty() {
        return Ok(());
    }
    let mut released: Vec<String> = Vec::new();
    let decide = |latest: &Object| {
        let rest: Vec<String>;
        (released, rest) = latest.meta().finalizers.into_iter().partition(|it| names.contains(it));
        (!released.is_empty()).then(|| set_finalizers(&rest))
    };
    patch::write(pass, AfterMove::Stop, decide).await?;
    for name in released {
        tracing::info!(finalizer = name, "released the finalizer");
    }
    Ok(())
}
