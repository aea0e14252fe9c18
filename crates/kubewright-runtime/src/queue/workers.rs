//! How many passes may run, and whose. Pure.
//!
//! Some workers are kept for healthy objects. A failing one, which is being retried or has failed slowly,
//! cannot take those. Nor can an object in a namespace where a healthy object's pass is kept waiting.

use std::collections::HashMap;

use tokio::time::Instant;

use crate::model::Key;

/// One worker in this many is kept for healthy objects.
const RESERVE: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// How many passes may run, without those that have been kept waiting.
    pub(crate) working: usize,
    /// How many may run in all.
    pub(crate) total: usize,
}

impl Capacity {
    pub(crate) fn exactly(workers: usize) -> Self {
        Self {
            working: workers,
            total: workers,
        }
    }

    /// What is left without the reserve. A lone worker cannot be kept back.
    fn unreserved(self) -> Self {
        let less = |workers: usize| (workers - workers.div_ceil(RESERVE)).max(1);
        Self {
            working: less(self.working),
            total: less(self.total),
        }
    }
}

impl Default for Capacity {
    fn default() -> Self {
        Self { working: 8, total: 128 }
    }
}

pub(super) struct Running {
    pub(super) since: Instant,
    pub(super) is_failing: bool,
    /// Whether it has been kept waiting, by the API server or by anything else.
    pub(super) lingers: bool,
}

/// The passes that are running.
#[derive(Default)]
pub(super) struct Workers(pub(super) HashMap<Key, Running>);

impl Workers {
    pub(super) fn has_room(&self, capacity: Capacity) -> bool {
        fits(self.0.values(), capacity)
    }

    /// Whether a failing object may start, or an object in a slow namespace.
    pub(super) fn has_unreserved_room(&self, capacity: Capacity) -> bool {
        let slow = self.slow_namespaces();
        let doubtful = self
            .0
            .iter()
            .filter(|(key, pass)| pass.is_failing || slow.contains(&namespace(key)));
        fits(doubtful.map(|(_, pass)| pass), capacity.unreserved())
    }

    pub(super) fn slow_namespaces(&self) -> Vec<&str> {
        let slow = self.0.iter().filter(|(_, pass)| pass.lingers && !pass.is_failing);
        let mut names: Vec<&str> = slow.map(|(key, _)| namespace(key)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

fn namespace(key: &Key) -> &str {
    key.namespace().unwrap_or_default()
}

/// Whether one more fits beside these.
fn fits<'a>(passes: impl Iterator<Item = &'a Running> + Clone, capacity: Capacity) -> bool {
    passes.clone().count() < capacity.total && passes.filter(|pass| !pass.lingers).count() < capacity.working
}
