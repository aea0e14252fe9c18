//! Sees to it that the progress which a pass has left for later is stored: when it is due, and before this replica lets the Target go.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Controller;
use crate::assignment::Assignment;
use crate::model::{Cause, Key};
use crate::pass::writes::progress;

/// All the progress of a large rollout comes due at a shutdown.
pub(super) const WRITES_AT_ONCE: usize = 16;

/// The duty to store one Target's progress. Its slot is not given up meanwhile.
pub(super) struct ProgressWrite {
    target: Key,
    due: Instant,
    assignment: Assignment,
}

impl ProgressWrite {
    /// `None` unless the Target has progress that nobody is waiting to store.
    pub(super) fn take_on(controller: &Controller, target: &Key, assignment: Assignment) -> Option<Self> {
        let due = controller.context.memory.of(target, |it| {
            let unstored = it.progress.as_mut().filter(|it| !it.is_awaited)?;
            unstored.is_awaited = true;
            Some(unstored.due)
        })?;
        let target = target.clone();
        Some(Self {
            target,
            due,
            assignment,
        })
    }

    pub(super) async fn run(self, controller: Arc<Controller>, stop: CancellationToken, permits: Arc<Semaphore>) {
        let slot_is_closing = self.assignment.cancellation();
        tokio::select! {
            () = sleep_until(self.due) => {}
            () = stop.cancelled() => {}
            () = slot_is_closing.cancelled() => {}
        }
        // Boxing keeps a large future out of each task that waits.
        let storing = Box::pin(async {
            let _permit = permits.acquire().await;
            self.store(&controller).await;
        });
        tokio::select! {
            () = storing => {}
            () = self.assignment.overdue() => {}
        }
    }

    async fn store(&self, controller: &Controller) {
        let Controller { context, queue, .. } = controller;
        let ours = || {
            context.memory.of(&self.target, |it| {
                let unstored = it.progress.as_ref().filter(|it| it.due == self.due)?;
                Some(unstored.progress.clone())
            })
        };
        while let Some(unstored) = ours() {
            if let Err(error) = progress::store(context, &self.target, &unstored).await {
                // A pass writes what is overdue, and knows what to make of a refusal.
                tracing::debug!(controller = controller.name(), object = %self.target, "{error}");
                return queue.wake(&self.target, Cause::Retry);
            }
            // A pass may have compared its status with the one that this write has just replaced.
            let is_running = queue.with(|schedule, _| schedule.is_running(&self.target));
            if !context.memory.forget_progress(&self.target, &unstored) || is_running {
                queue.wake(&self.target, Cause::Recheck);
            }
        }
    }
}
