use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::schedule::{Cause, Schedule, Turn};
use crate::key::Key;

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

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Schedule, Instant) -> T) -> T {
        let result = action(&mut self.schedule.lock(), Instant::now());
        self.changed.notify_one();
        result
    }

    /// Cancelling this loses no turn.
    pub(crate) async fn next(&self) -> Turn {
        loop {
            let timer = {
                let mut schedule = self.schedule.lock();
                match schedule.pop(Instant::now()) {
                    Some(turn) => return turn,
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
