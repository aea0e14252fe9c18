//! Which Target runs next. The queue knows keys and causes, and nothing of caches or passes.

mod lane;
mod merged;
mod schedule;
mod workers;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) use self::schedule::{Next, Schedule, WorkItem};
pub(crate) use self::workers::Capacity;
use crate::model::{Cause, Key};

/// A [`Schedule`] that one dispatcher can wait on.
#[derive(Default)]
pub(crate) struct Queue {
    schedule: Mutex<Schedule>,
    changed: Notify,
}

impl Queue {
    pub(crate) fn wake(&self, key: &Key, cause: Cause) {
        self.with(|schedule, now| schedule.wake(key, cause, now));
    }

    /// Reads or changes the schedule at the present time, and has the dispatcher look at it again.
    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Schedule, Instant) -> T) -> T {
        let result = action(&mut self.schedule.lock(), Instant::now());
        self.changed.notify_one();
        result
    }

    /// Waits until a key is due and there is room for it, and takes it. Cancelling this loses no key.
    pub(crate) async fn next(&self, capacity: Capacity) -> WorkItem {
        loop {
            let timer = {
                let mut schedule = self.schedule.lock();
                match schedule.pop(capacity, Instant::now()) {
                    Some(item) => return item,
                    None => schedule.next_timer(),
                }
            };
            match timer {
                Some(due) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }
}
