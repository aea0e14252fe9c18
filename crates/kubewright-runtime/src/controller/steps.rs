//! The order of a pass: pause check, finalizers, `reconcile`, prune, and one status write.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::pass::PassState;
use super::{finalizers, prune, status};
use crate::cache::Meta;
use crate::error::Retry;
use crate::readiness::Readiness;
use crate::{Error, Outcome, Result, text};

/// How a pass ended.
#[derive(Debug)]
pub(super) enum Ending {
    /// By this annotation.
    Paused(String),
    /// The Target is terminating, and none of our finalizers hold it.
    Released,
    /// With the first child that is not ready, if there is one.
    Reconciled(Outcome, Readiness),
    /// A cleanup is waiting.
    Cleaning(Outcome),
    Failed(Error),
}

pub(super) async fn run(pass: &Arc<PassState>) -> Ending {
    let meta = pass.target.meta();
    let (settings, stats) = (&pass.controller.settings, &pass.controller.stats);
    if pass.target.terminating && !finalizers::holds(settings, &meta) {
        return Ending::Released;
    }
    let ending = match tokio::time::timeout(settings.timeout, AssertUnwindSafe(work(pass, &meta)).catch_unwind()).await
    {
        Ok(Ok(result)) => result.unwrap_or_else(Ending::Failed),
        Ok(Err(panic)) => {
            stats.panics.inc();
            Ending::Failed(Error::from(format!("the pass panicked: {}", text::panic_message(&*panic))).reason("Panic"))
        }
        Err(_) => {
            stats.timeouts.inc();
            Ending::Failed(Error::from(format!("the pass did not end within {:?}", settings.timeout)).reason("Timeout"))
        }
    };
    match (status::write(pass, &meta, &ending).await, ending) {
        (Ok(()), ending) => ending,
        (Err(error), Ending::Failed(first)) => {
            let mut both = first.with_suffix(&format!("; {error}"));
            // Otherwise the stall would never be stored.
            if both.retry == Retry::Never {
                both.retry = Retry::Backoff;
            }
            Ending::Failed(both)
        }
        (Err(error), _) => Ending::Failed(error.into()),
    }
}

async fn work(pass: &Arc<PassState>, meta: &Meta) -> Result<Ending> {
    let settings = &pass.controller.settings;
    let pauses = |name: &&String| meta.annotations.get(*name).is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    if let Some(annotation) = settings.pause_annotations.iter().find(pauses) {
        return Ok(Ending::Paused(annotation.clone()));
    }
    if pass.target.terminating {
        return finalizers::clean_up(pass, meta).await;
    }
    if !finalizers::add(pass, meta).await? {
        return Ok(Ending::Released);
    }
    let outcome = pass.controller.logic.run(pass.clone(), None).await?;
    if outcome.waiting.is_none() && pass.progress.lock().unfinished == 0 {
        prune::undeclared(pass).await;
    }
    prune::check_children(pass, &outcome)?;
    Ok(Ending::Reconciled(outcome, prune::readiness(pass)))
}
