//! Adding finalizers, and removing each only when its cleanup is done, and only from the object that was cleaned.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::pass::PassState;
use super::steps::Ending;
use super::{Settings, prune};
use crate::cache::{Meta, Object};
use crate::{ApiError, Outcome, Result};

pub(super) fn holds(settings: &Settings, meta: &Meta) -> bool {
    settings.all_finalizers().any(|name| meta.finalizers.contains(name))
}

/// Returns whether `reconcile` may run: not if the Target began to terminate before it was protected.
pub(super) async fn add(pass: &PassState, meta: &Meta) -> Result<bool, ApiError> {
    let settings = &pass.controller.settings;
    if settings.all_finalizers().all(|name| meta.finalizers.contains(name)) {
        return Ok(true);
    }
    let too_late = AtomicBool::new(false);
    let patch = |latest: &Object| {
        too_late.store(latest.terminating, Ordering::Relaxed);
        let mut finalizers = latest.meta().finalizers;
        let missing: Vec<String> =
            settings.all_finalizers().filter(|name| !finalizers.contains(name)).cloned().collect();
        (!missing.is_empty() && !latest.terminating).then(|| {
            finalizers.extend(missing);
            json!({"metadata": {"finalizers": finalizers}})
        })
    };
    Ok(pass.patch_target(false, patch).await? && !too_late.into_inner())
}

/// Runs the cleanups in the reverse of the order they were registered in, and then deletes unreferenced children.
pub(super) async fn clean_up(pass: &Arc<PassState>, meta: &Meta) -> Result<Ending> {
    let settings = &pass.controller.settings;
    for (index, name) in settings.finalizers.iter().enumerate().rev().filter(|(_, name)| meta.finalizers.contains(name))
    {
        let outcome = pass.controller.logic.run(pass.clone(), Some(index)).await?;
        prune::check_children(pass, &outcome)?;
        if outcome.waiting.is_some() {
            return Ok(Ending::Cleaning(outcome));
        }
        remove(pass, name).await?;
    }
    if let Some(name) = settings.children_finalizer.as_ref().filter(|name| meta.finalizers.contains(name)) {
        let lingering = prune::unreferenced(pass).await;
        prune::check_children(pass, &Outcome::done())?;
        if let Some(child) = lingering {
            return Ok(Ending::Cleaning(Outcome::waiting("Terminating", format!("{child} is still being deleted"))));
        }
        remove(pass, name).await?;
    }
    Ok(Ending::Released)
}

async fn remove(pass: &PassState, name: &String) -> Result<(), ApiError> {
    let patch = |latest: &Object| {
        let (ours, others): (Vec<_>, Vec<_>) = latest.meta().finalizers.into_iter().partition(|other| other == name);
        (!ours.is_empty()).then(|| json!({"metadata": {"finalizers": others}}))
    };
    pass.patch_target(false, patch).await?;
    tracing::info!(finalizer = name, "cleaned up");
    Ok(())
}
