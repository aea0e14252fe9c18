//! Adding finalizers, and removing each only when its cleanup is done, and only from the object that was cleaned.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::target::{self, AfterMove, Presence};
use super::{Ending, PassContext, Section, late, notes, prune};
use crate::cluster::Write;
use crate::cluster::events::Severity;
use crate::model::{ApiError, Error, Key, KindInfo, Meta, Object, Outcome, Result};

/// Whether one of this controller's finalizers holds the Target.
pub(super) fn any_of_ours(pass: &PassContext, meta: &Meta) -> bool {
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
pub(super) async fn add(pass: &PassContext, meta: &Meta) -> Result<Presence, ApiError> {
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
    let presence = target::write(pass, AfterMove::Stop, decide).await?;
    Ok(if is_too_late { Presence::Gone } else { presence })
}

/// Runs the cleanups in the reverse of the order they were registered in, and then deletes unreferenced children.
pub(super) async fn clean_up(pass: &Arc<PassContext>, meta: &Meta, failures: u32) -> Result<Ending> {
    let handles = &pass.definition().handles;
    let mut children_finalizer = held_for_children(pass, meta);
    pass.look_for_orphaning().await?;
    // This comes first, because a restart during a long cleanup could make us forget that the children are to stay.
    if let Some(name) = children_finalizer.take_if(|_| pass.is_orphaning()) {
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
            match run_cleanup(pass, place).await {
                Ok(outcome) if outcome.waiting.is_none() => {}
                _ if pass.has_given_up_a_site.swap(false, Ordering::Relaxed) => {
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
        if let Some(places) = &handles.places {
            let outcome = places.leave(pass).await.or_else(Error::into_wait)?;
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

async fn run_cleanup(pass: &Arc<PassContext>, place: usize) -> Result<Outcome> {
    let logic = &pass.definition().logic;
    let outcome = logic.run(pass.clone(), Section::Cleanup(place)).await?;
    pass.ledger.check(&outcome)?;
    Ok(outcome)
}

/// Whether the cleanups have had the time that the author allows them, and the Target's namespace is being deleted.
async fn should_abandon(pass: &PassContext, meta: &Meta) -> Result<bool, ApiError> {
    let Some(allowed) = pass.definition().rules.abandon_cleanup_after else {
        return Ok(false);
    };
    holds_up_its_namespace(pass, meta, allowed).await
}

/// Whether the Target has been terminating for this long, in a namespace that is being deleted.
pub(super) async fn holds_up_its_namespace(pass: &PassContext, meta: &Meta, time: Duration) -> Result<bool, ApiError> {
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

pub(super) fn has_terminated_for(meta: &Meta, time: Duration, now: Timestamp) -> bool {
    let Some(deleted) = &meta.deletion_timestamp else {
        return false;
    };
    Duration::try_from(now.duration_since(deleted.0)).is_ok_and(|age| age >= time)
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
    target::write(pass, AfterMove::Stop, decide).await?;
    tracing::info!(finalizer = name, "released the finalizer");
    Ok(())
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
