//! The order of a pass: pause check, finalizers, `reconcile`, pruning, the notes, and one status write.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::finalizers;
use super::logic::{Logic, Section};
use crate::assignment::Shard;
use crate::model::{ApiError, Error, ErrorClass, Meta, Readiness, Result, Retry, panics};
use crate::pass::children::{declare, prune, readiness};
use crate::pass::decide::ending::Ending;
use crate::pass::sharding::ShardMover;
use crate::pass::sites::Locations;
use crate::pass::state::{ControllerContext, PassContext, Postponed};
use crate::pass::takeover::Takeover;
use crate::pass::target::patch::Presence;
use crate::pass::target::{confirm, deletion, notes, status};
use crate::pass::{pacing, takeover};

/// The passes that have left the Target's work unfinished, since the last that did not.
#[derive(Clone, Copy, Default)]
pub(crate) struct EarlierPasses {
    /// Those that failed in a row, just before this one.
    pub(crate) failures: u32,
    /// Those that ended with a cleanup that waits.
    pub(crate) waits: u32,
}

/// Runs the passes of one controller.
pub(crate) struct Runner {
    logic: Box<dyn Logic>,
    /// Set if the Targets are in labelled shards.
    pub(crate) mover: Option<ShardMover>,
    /// Set if there was an earlier operator.
    takeover: Option<Takeover>,
    /// Set if there are sites, or kinds that come by discovery.
    locations: Option<Box<dyn Locations>>,
}

impl Runner {
    pub(crate) fn new(
        context: &Arc<ControllerContext>,
        logic: Box<dyn Logic>,
        locations: Option<Box<dyn Locations>>,
        shard: Option<Shard>,
    ) -> Self {
        // A pass on demand looks at one Target as it is, so it gathers no children from other shards.
        let shard = shard.filter(|_| !context.cluster.is_on_demand());
        Self {
            logic,
            mover: shard.map(|shard| ShardMover::new(context.clone(), shard)),
            takeover: context.definition.rules.predecessor.is_named().then(Takeover::default),
            locations,
        }
    }

    pub(crate) fn run(&self, pass: &Arc<PassContext>, earlier: EarlierPasses) -> impl Future<Output = Ending> {
        pass.secret_values.collect(self.run_in_order(pass, earlier))
    }

    async fn run_in_order(&self, pass: &Arc<PassContext>, earlier: EarlierPasses) -> Ending {
        confirm::begin_pass(pass);
        let meta = pass.target.meta();
        if pass.target.terminating && !finalizers::any_of_ours(pass, &meta) {
            return Ending::Released;
        }
        // Any write, even of the status, would store the placeholder.
        if let Err(error) = meta.require_converted(pass.controller.kind()) {
            pass.controller.stats.unreadable_targets.inc();
            return Ending::Failed(Error::terminal(error));
        }
        let worked = isolated(pass, self.work(pass, &meta, earlier)).await;
        let worked = with_notes_stored(pass, worked).await;
        // What the pass concluded from caches that were being emptied says nothing about the Target.
        if pass.controller.has_left_our_namespaces(pass.key()) {
            return Ending::Released;
        }
        let ending = match worked {
            Ok(ending) => ending,
            // An outage does not count towards the limit.
            Err(error) if pass.cluster().transport.health.is_offline() => Ending::Failed(error),
            Err(error) => Ending::Failed(within_limit(
                error,
                earlier.failures.saturating_add(1),
                pass.definition().rules.retry_limit,
            )),
        };
        if let Some(locations) = &self.locations {
            locations.remember(pass);
        }
        if matches!(ending, Ending::Failed(_)) {
            confirm::leave_to_retry(pass);
        }
        // Boxing keeps this large future out of the pass of a controller that has no workload.
        if pass.controller.pacer.is_some() {
            Box::pin(pacing::conclude(pass, &ending)).await;
        } else {
            pacing::remove_conditions(pass);
        }
        let reported = self.report(pass, &ending);
        match status::write(pass, &ending).await.and(reported) {
            Ok(()) => ending,
            Err(error) => Ending::Failed(with_status_failure(ending, error)),
        }
    }

    async fn work(&self, pass: &Arc<PassContext>, meta: &Meta, earlier: EarlierPasses) -> Result<Ending> {
        notes::load(pass).await?;
        if let Some(annotation) = pausing_annotation(pass, meta)? {
            pass.controller.actions.cancel_all_of(pass.key());
            return Ok(Ending::Paused { annotation });
        }
        status::require_current_crd(pass)?;
        // Boxing keeps these rare and large futures out of every other pass.
        if let Some(mover) = &self.mover {
            Box::pin(mover.gather(pass)).await?;
        }
        if pass.target.terminating {
            Box::pin(deletion::look_for_orphaning(pass)).await?;
        }
        if let Some(takeover) = &self.takeover {
            Box::pin(takeover::mark_children(pass, takeover)).await?;
        }
        if pass.target.terminating {
            let was_tried = earlier.failures > 0 || earlier.waits > 0;
            return finalizers::clean_up(pass, &*self.logic, self.locations.as_deref(), meta, was_tried).await;
        }
        if finalizers::add(pass, meta).await? == Presence::Gone {
            return Ok(Ending::Released);
        }
        if pass.definition().handles.children_finalizer.is_some() && pass.definition().origin.is_cluster() {
            notes::prepare_for_orphaning(pass).await?;
        }
        readiness::prepare(pass).await;
        let mut outcome = self.logic.run(pass.clone(), Section::Reconcile).await?;
        declare::take_back_kept(pass).await;
        readiness::require_watched(pass).await;
        if let Some(complete) = pass.ledger.complete(&outcome) {
            match &self.locations {
                Some(locations) => outcome.recheck_no_later_than(locations.prune(pass, &complete).await?),
                None => prune::undeclared(pass, &complete).await,
            }
        }
        pass.ledger.check(&outcome)?;
        finalizers::release_unneeded(pass, meta, &outcome).await?;
        Ok(Ending::Reconciled(outcome, worst_readiness(pass)))
    }

    /// Runs the author's hook from the ending to the status. A lost connection says nothing about the Target.
    fn report(&self, pass: &Arc<PassContext>, ending: &Ending) -> Result<(), ApiError> {
        if ending.is_offline() {
            return Ok(());
        }
        // What failed before now is in the ending already.
        pass.ledger.take_failures();
        if let Err(panic) = panics::catch(|| self.logic.report(pass, ending)) {
            pass.controller.stats.panics.inc();
            let message = format!("the status hook {panic}");
            return Err(ApiError::new(ErrorClass::Misuse, message));
        }
        pass.ledger.take_failures().pop().map_or(Ok(()), Err)
    }
}

/// A failed pass stores its notes too. Its own error then comes first.
async fn with_notes_stored(pass: &PassContext, worked: Result<Ending>) -> Result<Ending> {
    if matches!(worked, Ok(Ending::Paused { .. })) || worked.as_ref().is_err_and(Error::is_offline) {
        return worked;
    }
    let stored = notes::store(pass).await;
    worked.and_then(|ending| Ok(stored.map(|()| ending)?))
}

/// An object whose write was held back is not as it is declared, however ready it says that it is.
fn worst_readiness(pass: &PassContext) -> Readiness {
    // A step's own ready check has the last word on its children, so they are not judged again.
    let worst = readiness::worst(pass, &pass.definition().handles.outside_steps());
    let worst = worst.or_worse(pass.outside.lock().clone());
    match &*pass.postponed.lock() {
        Some(Postponed { object, .. }) if !matches!(worst, Readiness::Failed(_)) => Readiness::Progressing(format!(
            "{object}: it is rewritten again and again, so the next write is held back; see the Event RewriteLoop"
        )),
        _ => worst,
    }
}

/// The annotation that pauses the Target, or a Singleton's status object, if one does.
fn pausing_annotation(pass: &PassContext, meta: &Meta) -> Result<Option<String>, ApiError> {
    let status_object = match pass.definition().origin.status_object() {
        Some(status_object) => pass
            .read_object(&status_object.source, &status_object.key)?
            .map(|object| object.meta()),
        None => None,
    };
    let annotations = &status_object.as_ref().unwrap_or(meta).annotations;
    let pauses = |name: &&String| {
        annotations
            .get(*name)
            .is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    };
    Ok(pass.definition().rules.pause_annotations.iter().find(pauses).cloned())
}

/// Turns a panic or a timeout into an error.
async fn isolated(pass: &PassContext, work: impl Future<Output = Result<Ending>>) -> Result<Ending> {
    let timeout = pass.definition().rules.timeout;
    let mut work = pin!(panics::catch_async(work));
    let work = poll_fn(|context| {
        let poll = work.as_mut().poll(context);
        pass.has_waited.fetch_or(poll.is_pending(), Ordering::Relaxed);
        poll
    });
    let ended = tokio::select! {
        biased;
        ended = work => ended,
        () = stands_still(pass, timeout) => {
            pass.controller.stats.timeouts.inc();
            let awaited = pass.headway.unanswered().map(|it| format!("; it was waiting for the write of {it}"));
            let message = format!("the pass got no further for {timeout:?}{}", awaited.unwrap_or_default());
            return Err(Error::from(message).reason("Timeout"));
        }
    };
    ended.unwrap_or_else(|panic| {
        pass.controller.stats.panics.inc();
        Err(Error::from(format!("the pass {panic}")).reason("Panic"))
    })
}

/// Completes when the pass has gone this long without getting through one more write.
async fn stands_still(pass: &PassContext, timeout: Duration) {
    let mut left = timeout;
    while !left.is_zero() {
        tokio::time::sleep(left).await;
        let last_step = pass.headway.last_step();
        left = last_step.map_or(Duration::ZERO, |step| timeout.saturating_sub(step.elapsed()));
    }
}

/// Makes the error terminal once the retry limit is reached. `failures` includes this one.
fn within_limit(error: Error, failures: u32, limit: Option<u32>) -> Error {
    if error.is_offline() || limit.is_none_or(|limit| failures < limit) {
        return error;
    }
    let mut error = error
        .reworded(|text| format!("gave up after {failures} failures: {text}"))
        .reason("GaveUp");
    error.retry = Retry::Never;
    error
}

/// The error of a pass whose status could not be written.
fn with_status_failure(ending: Ending, status_failure: ApiError) -> Error {
    let mut error = match ending {
        Ending::Failed(first) if first.to_string().contains(&status_failure.to_string()) => first,
        Ending::Failed(first) => first.reworded(|text| format!("{text}; {status_failure}")),
        _ => status_failure.into(),
    };
    // Without a retry, the stall would never reach the status.
    if error.is_terminal() {
        error.retry = Retry::Backoff;
    }
    error
}
