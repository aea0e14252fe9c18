//! What happens to one key, from when it leaves the queue until it is handed back.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::Controller;
use super::progress::ProgressWrite;
use super::report::{self, Setback};
use crate::assignment::Assignment;
use crate::model::{Backoff, Cause, Object, panics};
use crate::pass::children::late;
use crate::pass::decide::ending::Ending;
use crate::pass::run::EarlierPasses;
use crate::pass::state::PassContext;
use crate::queue::{Next, WorkItem};
use crate::transport::{announce_wait_elsewhere, on_long_wait};

/// A key that is out of the queue. However the pass ends, even by cancellation, dropping this hands the key back.
pub(super) struct Worker {
    controller: Arc<Controller>,
    item: WorkItem,
    pass: Option<Arc<PassContext>>,
    next: Next,
}

impl Worker {
    pub(super) fn new(controller: Arc<Controller>, item: WorkItem) -> Self {
        Self {
            controller,
            item,
            pass: None,
            next: Next::Cancelled,
        }
    }

    /// Returns what is still to be done for the pass.
    pub(super) async fn run(mut self) -> Option<ProgressWrite> {
        let queue = self.controller.queue.clone();
        let key = self.item.key.clone();
        let work = on_long_wait(move || queue.with(|schedule, _| schedule.lingers(&key)), self.work());
        // The pass catches a panic in `reconcile`. This is for the author's other code, such as an error's `Display`.
        self.next = match panics::catch_async(work).await {
            Ok(next) => next,
            Err(panic) => {
                self.controller.context.stats.panics.inc();
                tracing::error!(controller = self.controller.name(), object = %self.item.key, "the pass {panic}");
                Next::Retry(self.delay(&Backoff::default(), Setback::Failure))
            }
        };
        let assignment = self.pass.as_ref()?.assignment.clone();
        ProgressWrite::take_on(&self.controller, &self.item.key, assignment)
    }

    async fn work(&mut self) -> Next {
        let context = &self.controller.context;
        self.controller.stats.queue_time.observe(self.item.waited.as_secs_f64());
        let Some(assignment) = self.controller.assigner.assign(&self.item.key) else {
            self.let_go();
            return Next::Idle;
        };
        if !self
            .controller
            .has_caught_up(self.item.key.namespace(), assignment.held_slot.as_deref())
        {
            return self.wait_for_caches();
        }
        if let Err(error) = late::delete_children(context, &self.item.key).await {
            tracing::warn!(controller = self.controller.name(), object = %self.item.key, "{error}");
            return Next::Retry(self.delay(&self.controller.pacing.backoff, Setback::Failure));
        }
        // It is read first, as it leaves the memory only once the cache has it.
        let progress = context.memory.progress(&self.item.key);
        let Some(mut target) = context.target(&self.item.key) else {
            // Boxing keeps this rare and large future out of the work on every other key.
            return Box::pin(self.without_target()).await;
        };
        context.actions.cancel_outdated(&self.item.key, Some(&target));
        if let Some(later) = self.postponement(&target) {
            return later;
        }
        if let Some(progress) = progress {
            target = Arc::new(target.with_status(progress.added_to(&target.status())));
        }
        tokio::select! {
            biased;
            () = assignment.overdue() => Next::Cancelled,
            next = self.run_pass(target, assignment.clone()) => next,
            never = announce_wait_elsewhere() => never,
        }
    }

    /// Forgets a Target that is no longer this replica's to work on.
    fn let_go(&self) {
        let Self { controller, item, .. } = self;
        controller.context.actions.cancel_outdated(&item.key, None);
        controller.past_passes.lock().forget(&item.key);
        controller.context.fights.lock().forget(&item.key);
        controller.context.memory.forget(&item.key);
        if let Some(pacer) = &controller.context.pacer {
            pacer.leave_line(&controller.context.id_of(&item.key));
        }
    }

    /// The key comes again with the same cause, since the cause decides how a pass treats fights and refusals. The end of a
    /// list brings it back sooner.
    fn wait_for_caches(&self) -> Next {
        let backoff = Backoff::exponential(Duration::from_millis(20), Duration::from_secs(2));
        Next::PutOff(self.delay(&backoff, Setback::Interruption), self.item.cause.clone())
    }

    /// The Target has been deleted, or has left the selector, or has gone to another shard and needs its children.
    async fn without_target(&self) -> Next {
        let controller = &self.controller;
        let key = &self.item.key;
        self.let_go();
        let id = controller.context.id_of(key);
        // One that has only gone to another shard goes on with its turn there.
        if let Some(pacer) = controller.context.pacer.as_ref().filter(|it| it.permit(&id).is_some())
            && let Err(error) = pacer.end_turn_if_gone(&id).await
        {
            tracing::warn!(controller = controller.name(), object = %key, "{error}");
            return Next::Retry(self.delay(&controller.pacing.backoff, Setback::Failure));
        }
        let Some(mover) = &controller.runner.mover else {
            return Next::Idle;
        };
        let Err(error) = mover.forward(key).await else {
            return Next::Idle;
        };
        tracing::warn!(controller = controller.name(), object = %key, "cannot hand the children over: {error}");
        Next::Retry(self.delay(&controller.pacing.backoff, Setback::Failure))
    }

    /// What to do in place of a pass, if it is too early for one.
    fn postponement(&self, target: &Object) -> Option<Next> {
        let hold = self
            .controller
            .context
            .fights
            .lock()
            .hold(&target.key, target.generation, Instant::now());
        if let Some(hold) = hold
            && !target.terminating
        {
            return Some(Next::Held(hold));
        }
        if self.controller.must_wait(&self.item.key) {
            return Some(self.wait_for_caches());
        }
        None
    }

    async fn run_pass(&mut self, target: Arc<Object>, assignment: Assignment) -> Next {
        let started = Instant::now();
        let pass = PassContext::new(
            self.controller.context.clone(),
            target,
            assignment,
            self.item.cause.clone(),
        );
        self.pass = Some(pass.clone());
        let Self { controller, item, .. } = &*self;
        let span = tracing::error_span!(
            parent: None,
            "pass",
            controller = controller.name(),
            object = %item.key,
            resource_version = pass.target.version.as_str(),
            pass = controller.stats.number_pass(),
            cause = %item.cause,
            otel.status_code = tracing::field::Empty,
        );
        let earlier = EarlierPasses {
            failures: item.failures,
            waits: item.waits,
        };
        let ending = controller.runner.run(&pass, earlier).instrument(span.clone()).await;

        let verdict = pass.verdict(&ending);
        let next = report::next(&pass, &ending, |setback| {
            self.delay(&controller.pacing.backoff, setback)
        });
        // A poll that finds nothing new must not write, and an Event is a write.
        if item.cause != Cause::Poll || !controller.past_passes.lock().has_last_ended_as(&item.key, &verdict) {
            span.in_scope(|| report::announce(&pass, &verdict, &next));
        }
        let failed = matches!(ending, Ending::Failed(_)) && !matches!(next, Next::Deferred(..));
        if failed {
            span.record("otel.status_code", "ERROR");
        }
        controller.stats.count(failed, &next);
        controller.stats.pass_time.observe(started.elapsed().as_secs_f64());
        controller.past_passes.lock().add(
            &item.key,
            item.cause.clone(),
            &verdict,
            started.elapsed(),
            Instant::now(),
        );
        next
    }

    /// The delay that follows if this attempt counts as one more setback of this sort.
    fn delay(&self, backoff: &Backoff, setback: Setback) -> Duration {
        let earlier = match setback {
            Setback::Failure => self.item.failures,
            Setback::Interruption => self.item.setbacks,
            Setback::Wait => self.item.waits,
        };
        backoff.delay(
            earlier.saturating_add(1),
            &self.controller.context.cluster.environment.random,
        )
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let reads = self.pass.take().map(|pass| pass.take_reads()).unwrap_or_default();
        // A pass that did not get to its end may not have got to all of its reads, so the earlier ones still count.
        let got_to_its_end = matches!(self.next, Next::Idle | Next::Recheck(_) | Next::Poll(_));
        self.controller.replace_reads(&self.item.key, reads, !got_to_its_end);
        self.controller
            .queue
            .with(|schedule, now| schedule.finish(&self.item.key, &self.next, now));
    }
}
