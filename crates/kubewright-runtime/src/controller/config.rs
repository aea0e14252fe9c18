//! Everything that a setup says about a controller. It names sources and not caches, so it needs no cluster yet.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use tokio::sync::mpsc::UnboundedSender;

use super::Wakeups;
use crate::model::{ApiError, Backoff};
use crate::pass::run::Logic;
use crate::pass::sites::Locations;
use crate::pass::state::Definition;
use crate::queue::{Capacity, Queue};
use crate::store::{Cache, Caches, Change, ControllerId, Phase, Source, WatchRole};

/// Something that passes wait for beside the caches, such as `Shared` state.
pub(crate) type Prerequisite = Shared<BoxFuture<'static, ()>>;

pub(crate) struct Config {
    pub(crate) definition: Definition,
    pub(crate) logic: Box<dyn Logic>,
    /// Set if the controller has sites, or kinds that come by discovery.
    pub(crate) locations: Option<Box<dyn Locations>>,
    pub(crate) targets: Source,
    /// Where changes to the Targets go, if the author has a filter for them.
    pub(crate) target_filter: Option<UnboundedSender<Change>>,
    pub(crate) subscriptions: Vec<Subscription>,
    pub(crate) prerequisites: Vec<Prerequisite>,
    pub(crate) pacing: Pacing,
    /// Whether the setup has declared a finalizer, `Shared` state or an outside source.
    pub(crate) reaches_outside: bool,
    /// Whether the author lets a plan run the controller all the same.
    pub(crate) allows_plan: bool,
    /// Whether a handle of another controller has added it.
    pub(crate) is_a_companion: bool,
    /// Whether each Target's creation and deletion time is exported.
    pub(crate) timestamp_metrics: bool,
    pub(crate) wakeups: Wakeups,
}

/// When passes run. The methods of `Setup` say what each setting means.
pub(crate) struct Pacing {
    pub(crate) workers: Capacity,
    pub(crate) resync: Duration,
    pub(crate) backoff: Backoff,
    pub(crate) rate_limit: Option<RateLimit>,
}

#[derive(Clone, Copy)]
pub(crate) struct RateLimit {
    pub(crate) interval: Duration,
    pub(crate) burst: u32,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            workers: Capacity::default(),
            resync: Duration::from_secs(10 * 3600),
            backoff: Backoff::default(),
            rate_limit: None,
        }
    }
}

/// How a controller uses a source.
pub(crate) enum Subscription {
    /// The cache wakes the controller's Targets.
    Wakes { source: Arc<Source>, role: WatchRole },
    /// The cache sends its changes to one of the author's mappers, which says whom to wake.
    Mapped {
        source: Arc<Source>,
        changes: UnboundedSender<Change>,
    },
}

impl Subscription {
    /// Returns the cache that it has joined.
    pub(super) fn join(self, caches: &Caches, id: ControllerId, queue: &Arc<Queue>) -> Result<Arc<Cache>, ApiError> {
        let (Self::Wakes { source, .. } | Self::Mapped { source, .. }) = &self;
        let cache = caches.get(source)?.clone();
        match self {
            Self::Wakes { role, .. } => cache.subscribe(id, role, queue.clone()),
            // Every Target runs after the first lists in any case, so those need no mapping.
            Self::Mapped { changes, .. } => cache.observe(move |change, phase| {
                if phase == Phase::Watching {
                    // The receiver goes only when the runtime ends.
                    let _ = changes.send(change.clone());
                }
            }),
        }
        Ok(cache)
    }
}
