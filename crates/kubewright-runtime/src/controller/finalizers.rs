//! Adding finalizers, and removing each only when its cleanup is done, and only from the object that was cleaned.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::pass::{Part, PassState};
use super::steps::Ending;
use super::{Settings, prune};
use crate::cache::{Meta, Object};
use crate::kind::KindInfo;
use crate::{ApiError, Key, Outcome, Result};

pub(super) fn holds(settings: &Settings, meta: &Meta) -> bool {
    settings.all_finalizers().any(|name| meta.finalizers.contains(name))
}

/// Returns whether `reconcile` may run: not if the Target began to terminate before it was protected.
pub(super) async fn add(pass: &PassState, meta: &Meta) -> Result<bool, ApiError> {
    let settings = &pass.controller.settings;
    if !pass.controller.kind().stored || settings.all_finalizers().all(|name| meta.finalizers.contains(name)) {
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
    Ok(pass.patch_target(Part::Finalizers, patch).await? && !too_late.into_inner())
}

/// Runs the cleanups in the reverse of the order they were registered in, and then deletes unreferenced children.
pub(super) async fn clean_up(pass: &Arc<PassState>, meta: &Meta, failures: u32) -> Result<Ending> {
    let settings = &pass.controller.settings;
    let hopeless = failures > 0 && is_hopeless(pass, meta).await?;
    for (index, name) in settings.finalizers.iter().enumerate().rev().filter(|(_, name)| meta.finalizers.contains(name))
    {
        if hopeless {
            tracing::error!(finalizer = name, "abandoning the cleanup, which holds up the deletion of its namespace");
            remove(pass, name).await?;
            continue;
        }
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

/// Whether the cleanups have had their time, and the Target's namespace is going.
async fn is_hopeless(pass: &PassState, meta: &Meta) -> Result<bool, ApiError> {
    let age = meta
        .deletion_timestamp
        .as_ref()
        .and_then(|time| Duration::try_from(Timestamp::now().duration_since(time.0)).ok());
    let overdue = pass.controller.settings.abandon_after.is_some_and(|after| age >= Some(after));
    let Some(namespace) = pass.me.key.namespace().filter(|_| overdue) else { return Ok(false) };
    let found = pass.objects(&KindInfo::of::<Namespace>()).fetch(&Key::new(None, namespace)).await?;
    Ok(found.is_some_and(|namespace| namespace.terminating))
}

async fn remove(pass: &PassState, name: &String) -> Result<(), ApiError> {
    if !pass.controller.kind().stored {
        return Ok(());
    }
    let patch = |latest: &Object| {
        let (ours, others): (Vec<_>, Vec<_>) = latest.meta().finalizers.into_iter().partition(|other| other == name);
        (!ours.is_empty()).then(|| json!({"metadata": {"finalizers": others}}))
    };
    pass.patch_target(Part::Finalizers, patch).await?;
    tracing::info!(finalizer = name, "released the finalizer");
    Ok(())
}
