use std::sync::{Arc, OnceLock, Weak};

use crate::Key;
use crate::cache::Cache;
use crate::controller::queue::Queue;
use crate::controller::schedule::Cause;

/// Wakes a controller's Targets from anywhere: a route, a task, a message from an outside system.
#[derive(Clone, Default)]
pub struct Trigger {
    pub(crate) queue: Arc<Queue>,
    pub(crate) targets: Arc<OnceLock<Weak<Cache>>>,
}

impl Trigger {
    /// Runs one Target soon, even a stalled one. An unknown key does nothing.
    pub fn wake(&self, key: &Key) {
        self.queue.wake(key, Cause::Triggered);
    }

    /// Runs every Target, behind those that have changed.
    pub fn wake_all(&self) {
        let targets = self.targets.get().and_then(Weak::upgrade).map(|cache| cache.all());
        targets.into_iter().flatten().for_each(|target| self.queue.wake(&target.key, Cause::AllTriggered));
    }

    /// Replaces the Targets of a controller whose Targets no cluster stores.
    pub(crate) fn fill(&self, items: Vec<(String, serde_json::Value)>, identity: &crate::identity::Identity) {
        if let Some(targets) = self.targets.get().and_then(Weak::upgrade) {
            targets.fill(items, identity);
        }
    }
}
