//! One controller: a queue of keys, and the passes that serve it.

mod conditions;
pub(crate) mod dispatch;
mod finalizers;
pub(crate) mod logic;
pub(crate) mod pass;
mod prune;
pub(crate) mod queue;
mod report;
pub(crate) mod schedule;
pub(crate) mod status;
mod steps;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::logic::Logic;
use self::pass::Reads;
use self::queue::Queue;
use crate::Backoff;
use crate::apply::Children;
use crate::cache::Cache;
use crate::key::Key;
use crate::kind::KindInfo;
use crate::metrics::Stats;

pub(crate) struct Controller {
    /// Its place among the runtime's controllers.
    pub(crate) id: usize,
    pub(crate) name: String,
    /// Its field manager.
    pub(crate) manager: String,
    pub(crate) settings: Settings,
    pub(crate) logic: Box<dyn Logic>,
    pub(crate) targets: Arc<Cache>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) stats: Stats,
    /// What each Target's last pass read.
    pub(crate) reads: Mutex<HashMap<Key, Reads>>,
}

impl Controller {
    pub(crate) fn kind(&self) -> &KindInfo {
        self.targets.kind()
    }
}

/// What the author declared in `Setup`.
pub(crate) struct Settings {
    pub(crate) workers: usize,
    pub(crate) timeout: Duration,
    pub(crate) resync: Duration,
    pub(crate) backoff: Backoff,
    pub(crate) status: StatusRole,
    pub(crate) children: Vec<Arc<Children>>,
    /// Every cache that must have synced before a pass starts.
    pub(crate) caches: Vec<Arc<Cache>>,
    /// The author's finalizers, in the order of their cleanups in `Logic`.
    pub(crate) finalizers: Vec<String>,
    /// Set if some children cannot have an ownerReference, so that we have to delete them ourselves.
    pub(crate) children_finalizer: Option<String>,
    pub(crate) pause_annotations: Vec<String>,
    pub(crate) timestamp_metrics: bool,
}

impl Settings {
    pub(crate) fn all_finalizers(&self) -> impl Iterator<Item = &String> {
        self.children_finalizer.iter().chain(&self.finalizers)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StatusRole {
    None,
    /// It writes only what the author sets.
    Partial,
    /// It also maintains `Ready` and `observedGeneration`.
    Owner,
}
