//! The order of a pass: pause check, finalizers, `reconcile`, prune, and one status write.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::pass::PassState;
use super::{finalizers, prune, status};
use crate::cache::{Meta, Query};
use crate::error::Retry;
use crate::readiness::Readiness;
use crate::{Error, Outcome, Result, text};

/// How a pass ended.
#[derive(Debug)]
pub(crate) enum Ending {
    /// By this annotation.
    Paused(String),
    /// The Target is terminating and none of our finalizers hold it, or it is no longer ours to look after.
    Released,
    /// With the first child that is not ready, if there is one.
    Reconciled(Outcome, Readiness),
    /// A cleanup is waiting.
    Cleaning(Outcome),
    Failed(Error),
}

/// `failures` counts those in a row before this pass.
pub(crate) async fn run(pass: &Arc<PassState>, failures: u32) -> Ending {
    let (controller, meta) = (&pass.controller, pass.target.meta());
    if pass.target.terminating && !finalizers::holds(&controller.settings, &meta) {
        return Ending::Released;
    }
    let ending = match isolated(pass, work(pass, &meta, failures)).await {
        // Its namespace left the operator's during the pass, which is why that failed.
        Err(_) if controller.targets.is_synced_in(pass.me.key.namespace()).is_none() => return Ending::Released,
        Err(error)
            if !error.is_offline() && controller.settings.retry_limit.is_some_and(|limit| failures + 1 >= limit) =>
        {
            let mut error =
                error.reworded(|text| format!("gave up after {} failures: {text}", failures + 1)).reason("GaveUp");
            error.retry = Retry::Never;
            Ending::Failed(error)
        }
        result => result.unwrap_or_else(Ending::Failed),
    };
    match (status::write(pass, &ending).await, ending) {
        (Ok(()), ending) => ending,
        (Err(error), Ending::Failed(first)) => {
            let mut both = first.reworded(|text| format!("{text}; {error}"));
            // Otherwise the stall would never be stored.
            if both.retry == Retry::Never {
                both.retry = Retry::Backoff;
            }
            Ending::Failed(both)
        }
        (Err(error), _) => Ending::Failed(error.into()),
    }
}

/// Turns a panic or a timeout into an error.
async fn isolated(pass: &PassState, work: impl Future<Output = Result<Ending>>) -> Result<Ending> {
    let (timeout, stats) = (pass.controller.settings.timeout, &pass.controller.stats);
    match tokio::time::timeout(timeout, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => {
            stats.panics.inc();
            Err(Error::from(format!("the pass panicked: {}", text::panic_message(&*panic))).reason("Panic"))
        }
        Err(_) => {
            stats.timeouts.inc();
            Err(Error::from(format!("the pass did not end within {timeout:?}")).reason("Timeout"))
        }
    }
}

async fn work(pass: &Arc<PassState>, meta: &Meta, failures: u32) -> Result<Ending> {
    let settings = &pass.controller.settings;
    let stand_in =
        settings.record.as_ref().map(|(cache, key)| pass.read(cache, Query::Object(key.clone()))).transpose()?;
    let stand_in = stand_in.and_then(|mut found| found.pop()).map(|object| object.meta());
    let annotations = &stand_in.as_ref().unwrap_or(meta).annotations;
    let pauses = |name: &&String| annotations.get(*name).is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    if let Some(annotation) = settings.pause_annotations.iter().find(pauses) {
        pass.controller.actions.cancel_outdated(&pass.me.key, None);
        return Ok(Ending::Paused(annotation.clone()));
    }
    if let Some(handover) = pass.handover() {
        Box::pin(handover.gather(&pass.target)).await?;
    }
    if pass.target.terminating {
        return finalizers::clean_up(pass, meta, failures).await;
    }
    if !finalizers::add(pass, meta).await? {
        return Ok(Ending::Released);
    }
    let outcome = pass.controller.logic.run(pass.clone(), None).await?;
    if outcome.waiting.is_none() && pass.progress.lock().unfinished == 0 {
        prune::undeclared(pass).await;
    }
    prune::check_children(pass, &outcome)?;
    Ok(Ending::Reconciled(outcome, prune::readiness(pass, None)))
}
