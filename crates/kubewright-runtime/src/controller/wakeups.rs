use std::sync::{Arc, OnceLock, Weak};

use crate::model::{Cause, Key, Patience};
use crate::queue::Queue;
use crate::store::{Cache, Wake};

impl Wake for Queue {
    fn wake(&self, key: &Key, cause: Cause) {
        Queue::wake(self, key, cause);
    }

    fn wake_later(&self, key: &Key, cause: Cause, patience: Patience) {
        self.with(|schedule, now| schedule.wake_later(key, cause, patience, now));
    }
}

/// Wakes a controller's Targets. It exists from the setup on, before the controller has a cluster.
#[derive(Clone, Default)]
pub(crate) struct Wakeups {
    pub(crate) queue: Arc<Queue>,
    /// It is weak so that a `Trigger` which outlives its runtime does not keep the objects in memory.
    targets: Arc<OnceLock<Weak<Cache>>>,
}

impl Wakeups {
    pub(super) fn connect(&self, targets: &Arc<Cache>) {
        self.targets.get_or_init(|| Arc::downgrade(targets));
    }

    /// The cache of the Targets, while the controller runs.
    pub(crate) fn targets(&self) -> Option<Arc<Cache>> {
        self.targets.get()?.upgrade()
    }

    pub(crate) fn wake_all(&self) {
        let Some(targets) = self.targets() else { return };
        for target in targets.all() {
            self.queue.wake(&target.key, Cause::AllTriggered);
        }
    }
}
