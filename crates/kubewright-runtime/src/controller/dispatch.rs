//! Hands keys to workers while this replica leads.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::pass::{PassState, Reads};
use super::schedule::{Cause, Next, Schedule, Turn};
use super::steps::{self, Ending};
use super::{Controller, report};
use crate::cache::Dependent;
use crate::runtime::Core;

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
            leading.wait_for(|leading| *leading).await.is_ok()
        };
        if stop.run_until_cancelled(ready).await != Some(true) {
            return Ok(());
        }
        tracing::info!(controller = controller.name, workers = settings.workers, "reconciling");
        if core.leadership.is_elected() {
            queue.with(Schedule::demote);
        }
        // Dropping the set cancels its passes.
        let mut passes = JoinSet::new();
        let mut resync = Box::pin(sleep(settings.resync));
        loop {
            tokio::select! {
                biased;
                _ = leading.changed() => break,
                () = stop.cancelled() => {
                    tokio::select! {
                        () = async { while passes.join_next().await.is_some() {} } => {}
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
                turn = queue.next(), if passes.len() < settings.workers => {
                    let me = Dependent { controller: controller.id, key: turn.key.clone() };
                    let running = Running { controller: controller.clone(), me, pass: None, next: Next::Cancelled };
                    passes.spawn(running.run(core.clone(), turn));
                }
            }
        }
    }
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
        let Some(target) = controller.targets.peek(&turn.key) else {
            self.next = Next::Idle;
            return;
        };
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
        let pass = Arc::new(PassState { core, controller: controller.clone(), target, me, progress });
        self.pass = Some(pass.clone());
        let ending = steps::run(&pass).instrument(span.clone()).await;
        self.next = span.in_scope(|| report::conclude(&pass, &ending, turn.failures));
        if matches!(ending, Ending::Failed(_)) {
            span.record("otel.status_code", "ERROR");
        }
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
