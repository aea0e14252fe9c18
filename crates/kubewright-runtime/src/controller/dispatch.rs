//! Hands keys to workers while this replica leads.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::handover::Handover;
use super::pass::{PassState, Reads};
use super::queue::Queue;
use super::rate::Bucket;
use super::schedule::{Cause, Next, Schedule, Turn};
use super::steps::{self, Ending};
use super::{Controller, report};
use crate::cache::{Dependent, Object, departed};
use crate::runtime::Core;
use crate::{Backoff, Key};

/// While the API server is away, passes start this far apart, which is enough to notice its return.
const OFFLINE_PACE: Duration = Duration::from_millis(500);

/// Runs until `stop`, and then gives running passes `grace` to end. Fails if a pass panicked outside the author's code.
pub(crate) async fn run(
    core: Arc<Core>,
    controller: Arc<Controller>,
    stop: CancellationToken,
    grace: Duration,
) -> Result<(), String> {
    let (settings, queue) = (&controller.settings, &controller.queue);
    let (mut leading, mut offline) = (core.leadership.subscribe(), core.stack.offline.subscribe());
    loop {
        let ready = async {
            for cache in &settings.caches {
                cache.synced().await;
            }
            join_all(settings.prerequisites.clone()).await;
            leading.wait_for(|leading| *leading).await.is_ok()
        };
        if stop.run_until_cancelled(ready).await != Some(true) {
            return Ok(());
        }
        tracing::info!(controller = controller.name, workers = settings.workers, "reconciling");
        if core.leadership.is_elected() {
            queue.with(Schedule::demote);
        }
        let mut bucket = settings.rate.map(|(interval, burst)| Bucket::new(interval, burst, Instant::now()));
        // Dropping these cancels the passes, and then the actions.
        let _actions = CancelActions(&controller);
        let mut passes = JoinSet::new();
        let mut resync = Box::pin(sleep(settings.resync));
        let mut last_start = Instant::now();
        loop {
            let not_before = offline.borrow().then_some(last_start + OFFLINE_PACE);
            tokio::select! {
                biased;
                _ = leading.changed() => break,
                () = stop.cancelled() => {
                    tokio::select! {
                        () = async {
                            while passes.join_next().await.is_some() {}
                            controller.actions.cancel_all();
                            controller.actions.idle().await;
                        } => {}
                        _ = leading.changed() => {}
                        () = sleep(grace) => {
                            tracing::warn!(controller = controller.name, "cancelling passes that did not end in time");
                        }
                    }
                    return Ok(());
                }
                Some(ended) = passes.join_next() => ended.map_err(|error| error.to_string())?,
                _ = offline.changed() => if !*offline.borrow() {
                    queue.with(Schedule::reconnected);
                },
                () = &mut resync => {
                    controller.targets.all().iter().for_each(|target| queue.wake(&target.key, Cause::Resync));
                    resync = Box::pin(sleep(settings.resync));
                }
                turn = next_turn(queue, &mut bucket, not_before), if passes.len() < settings.workers => {
                    last_start = Instant::now();
                    let me = Dependent { controller: controller.id, key: turn.key.clone() };
                    let running = Running { controller: controller.clone(), me, pass: None, next: Next::Cancelled };
                    passes.spawn(running.run(core.clone(), turn));
                }
            }
        }
    }
}

async fn next_turn(queue: &Queue, bucket: &mut Option<Bucket>, not_before: Option<Instant>) -> Turn {
    if let Some(time) = not_before {
        tokio::time::sleep_until(time).await;
    }
    if let Some(wait) = bucket.map(|bucket| bucket.wait(Instant::now())).filter(|wait| !wait.is_zero()) {
        sleep(wait).await;
    }
    let turn = queue.next().await;
    bucket.iter_mut().for_each(|bucket| bucket.take(Instant::now()));
    turn
}

struct CancelActions<'a>(&'a Controller);

impl Drop for CancelActions<'_> {
    fn drop(&mut self) {
        self.0.actions.cancel_all();
    }
}

/// What the pass for `key` is about. An outside item that has gone gets one last pass, for its children.
fn target(core: &Core, controller: &Controller, key: &Key) -> Option<Arc<Object>> {
    let finalizer = controller.settings.children_finalizer.as_ref().filter(|_| !controller.kind().stored);
    controller.targets.peek(key).or_else(|| departed(key, finalizer?, &core.identity))
}

/// For a key with no Target here: it may have gone to another shard.
async fn let_go(core: &Core, controller: &Controller, turn: &Turn) -> Next {
    let Some(handover) = Handover::new(core, controller) else { return Next::Idle };
    let Err(error) = handover.forward(&turn.key).await else { return Next::Idle };
    tracing::warn!(controller = controller.name, object = %turn.key, "cannot hand the children over: {error}");
    Next::Retry(controller.settings.backoff.delay(turn.failures.saturating_add(1)))
}

/// A key that is out of the queue. However the pass ends, dropping this returns the key.
struct Running {
    controller: Arc<Controller>,
    me: Dependent,
    pass: Option<Arc<PassState>>,
    next: Next,
}

impl Running {
    async fn run(mut self, core: Arc<Core>, turn: Turn) {
        let (controller, started) = (self.controller.clone(), Instant::now());
        controller.stats.queue_time.observe(turn.waited.as_secs_f64());
        let target = target(&core, &controller, &turn.key);
        controller.actions.cancel_outdated(&turn.key, target.as_deref());
        let Some(target) = target else {
            controller.history.lock().forget(&turn.key);
            self.next = Box::pin(let_go(&core, &controller, &turn)).await;
            return;
        };
        if let Some(hold) =
            controller.fights.lock().hold(&turn.key, target.generation, started).filter(|_| !target.terminating)
        {
            self.next = Next::Held(hold);
            return;
        }
        // A namespace that has just been added syncs one kind at a time.
        if controller.settings.caches.iter().any(|cache| cache.is_synced_in(turn.key.namespace()) == Some(false)) {
            self.next = Next::Offline(
                Backoff::exponential(Duration::from_millis(20), Duration::from_secs(2)).delay(turn.failures + 1),
            );
            return;
        }
        let span = tracing::error_span!(
            parent: None,
            "pass",
            controller = controller.name,
            object = %turn.key,
            resource_version = target.version.as_str(),
            pass = controller.stats.passes.fetch_add(1, Ordering::Relaxed) + 1,
            cause = %turn.cause,
            otel.status_code = tracing::field::Empty,
        );
        let (me, progress) = (self.me.clone(), Mutex::default());
        let pass = Arc::new(PassState {
            core,
            controller: controller.clone(),
            target,
            me,
            cause: turn.cause.clone(),
            progress,
        });
        self.pass = Some(pass.clone());
        let ending = steps::run(&pass, turn.failures).instrument(span.clone()).await;
        self.next = span.in_scope(|| report::conclude(&pass, &ending, turn.failures));
        if matches!(ending, Ending::Failed(_)) {
            span.record("otel.status_code", "ERROR");
        }
        controller.history.lock().record(&turn.key, turn.cause, &ending, started.elapsed(), Instant::now());
        controller.stats.pass_time.observe(started.elapsed().as_secs_f64());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let reads = self.pass.take().map_or_else(Reads::new, |pass| std::mem::take(&mut pass.progress.lock().reads));
        // A pass that did not get to its end may not have got to all of its reads.
        let keep = !matches!(self.next, Next::Idle | Next::Recheck(_));
        self.controller.settle_reads(&self.me, reads, keep);
        self.controller.queue.with(|schedule, now| schedule.finish(&self.me.key, &self.next, now));
    }
}
