//! Hands keys to workers while this replica leads.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Controller;
use super::progress::{self, ProgressWrite};
use super::worker::Worker;
use crate::assignment::Leadership;
use crate::model::{Bucket, Cause, Openings};
use crate::queue::{Capacity, Queue, Schedule, WorkItem};

/// While the API server is away, passes start this far apart, which is enough to notice its return.
const OFFLINE_PACE: Duration = Duration::from_millis(500);

/// Runs until `stop`, and then gives running passes and actions' final steps `grace` to end. Fails only if a task of its own dies.
pub(crate) async fn dispatch(
    controller: Arc<Controller>,
    leadership: Arc<Leadership>,
    stop: CancellationToken,
    grace: Duration,
) -> Result<(), String> {
    let mut leading = leadership.subscribe();
    let actions = &controller.context.actions;
    let mut deadline = None;
    while stop
        .run_until_cancelled(wait_to_start(&controller, &leadership, &mut leading))
        .await
        == Some(true)
    {
        let mut workers = Dispatcher {
            controller: &controller,
            passes: JoinSet::new(),
            stop: &stop,
            progress_permits: Arc::new(Semaphore::new(progress::WRITES_AT_ONCE)),
        };
        tokio::select! {
            biased;
            _ = leading.changed() => continue,
            () = stop.cancelled() => {}
            panic = workers.serve() => return Err(panic),
        }
        // The final steps begin now, so that a slow pass does not use up their time.
        actions.close();
        let deadline = *deadline.insert(Instant::now() + grace);
        tokio::select! {
            () = workers.drain() => {}
            _ = leading.changed() => {}
            () = sleep_until(deadline) => {
                tracing::warn!(controller = controller.name(), "cancelling passes that did not end in time");
            }
        }
    }
    // A standby may still have final steps from its last term.
    let deadline = deadline.unwrap_or(Instant::now() + grace);
    if timeout_at(deadline, actions.idle()).await.is_err() {
        tracing::warn!(
            controller = controller.name(),
            "cutting off final steps that did not end in time"
        );
    }
    Ok(())
}

/// Waits for the lead, and for what a first pass needs. Returns false if the lead can never come.
async fn wait_to_start(controller: &Controller, leadership: &Leadership, leading: &mut watch::Receiver<bool>) -> bool {
    loop {
        controller.stand_by();
        if leading.wait_for(|leading| *leading).await.is_err() {
            return false;
        }
        controller.take_the_lead(leadership.took_over_at());
        tokio::select! {
            biased;
            _ = leading.changed() => {}
            () = controller.prepared() => return true,
        }
    }
}

/// The passes of one term as the leader. Dropping this cancels them, and the controller's actions too.
struct Dispatcher<'a> {
    controller: &'a Arc<Controller>,
    /// Also the tasks that wait to store their progress.
    passes: JoinSet<Option<ProgressWrite>>,
    stop: &'a CancellationToken,
    progress_permits: Arc<Semaphore>,
}

impl Dispatcher<'_> {
    /// Starts passes as keys come due. It returns only if one panicked, with the message.
    async fn serve(&mut self) -> String {
        let Controller {
            queue,
            pacing,
            context,
            assigner,
            ..
        } = &**self.controller;
        let mut offline = context.cluster.transport.health.offline();
        let mut syncs = context.cluster.relist_signals.syncs();
        let mut bucket = pacing
            .rate_limit
            .map(|limit| Bucket::new(limit.interval, limit.burst, Instant::now()));
        let mut resync = Box::pin(sleep(pacing.resync));
        let mut last_start = Instant::now();
        let mut openings = assigner.share.as_ref().map(|share| share.openings());
        let mut opened = openings.as_ref().map(|it| it.borrow().clone()).unwrap_or_default();
        tracing::info!(
            controller = self.controller.name(),
            workers = pacing.workers.working,
            "reconciling"
        );
        loop {
            let not_before = offline.borrow().then_some(last_start + OFFLINE_PACE);
            tokio::select! {
                biased;
                Some(ended) = self.passes.join_next() => match ended {
                    Ok(rest) => self.follow_up(rest),
                    Err(panic) => return panic.to_string(),
                },
                _ = offline.changed() => {
                    if !*offline.borrow() {
                        queue.with(Schedule::reconnected);
                    }
                }
                _ = syncs.changed() => queue.with(Schedule::reconnected),
                Some(Ok(counts)) = OptionFuture::from(openings.as_mut().map(next_openings)) => {
                    self.controller.take_up_slots(&opened, &counts);
                    opened = counts;
                }
                () = &mut resync => {
                    for target in context.targets.all() {
                        queue.wake(&target.key, Cause::Resync);
                    }
                    resync = Box::pin(sleep(pacing.resync));
                }
                item = next_item(queue, pacing.workers, bucket.as_mut(), not_before) => {
                    last_start = Instant::now();
                    // A key that is put off is no pass, so it must not use up the rate limit.
                    let is_ours = || assigner.assign(&item.key).is_some();
                    if let Some(bucket) = &mut bucket && is_ours() && !self.controller.must_wait(&item.key) {
                        bucket.take(last_start);
                    }
                    self.passes.spawn(Worker::new(self.controller.clone(), item).run());
                }
            }
        }
    }

    fn follow_up(&mut self, rest: Option<ProgressWrite>) {
        if let Some(write) = rest {
            let writing = write.run(
                self.controller.clone(),
                self.stop.clone(),
                self.progress_permits.clone(),
            );
            self.passes.spawn(writing.map(|()| None));
        }
    }

    /// Lets the running passes end, and all progress be stored.
    async fn drain(&mut self) {
        while let Some(ended) = self.passes.join_next().await {
            self.follow_up(ended.unwrap_or_default());
        }
    }
}

impl Drop for Dispatcher<'_> {
    fn drop(&mut self) {
        // The passes go first, so that none declares an action after those have been cancelled.
        self.passes.abort_all();
        self.controller.context.actions.cancel_all();
    }
}

async fn next_openings(openings: &mut watch::Receiver<Openings>) -> Result<Openings, watch::error::RecvError> {
    openings.changed().await?;
    Ok(openings.borrow_and_update().clone())
}

/// Waits for the pace and the rate limit, and then for a key. Cancelling this loses no key.
async fn next_item(
    queue: &Queue,
    workers: Capacity,
    bucket: Option<&mut Bucket>,
    not_before: Option<Instant>,
) -> WorkItem {
    if let Some(time) = not_before {
        sleep_until(time).await;
    }
    let Some(bucket) = bucket else {
        return queue.next(workers).await;
    };
    let wait = bucket.wait(Instant::now());
    // Even a sleep of no length waits for the timer's next tick.
    if !wait.is_zero() {
        sleep(wait).await;
    }
    queue.next(workers).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Key;

    #[tokio::test(start_paused = true)]
    async fn the_rate_limit_paces_turns_after_the_burst() {
        let queue = Queue::default();
        let started = Instant::now();
        let mut bucket = Bucket::new(Duration::from_secs(60), 2, started);
        let mut times = Vec::new();
        for name in ["a", "b", "c", "d"] {
            queue.wake(&Key::new(None, name), Cause::Changed);
            next_item(&queue, Capacity::default(), Some(&mut bucket), None).await;
            bucket.take(Instant::now());
            times.push(started.elapsed().as_secs());
        }
        assert_eq!(times, [0, 0, 60, 120]);
    }
}
