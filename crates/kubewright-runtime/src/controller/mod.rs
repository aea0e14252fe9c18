//! One controller: a queue of keys, and the passes that serve it.

mod conditions;
pub(crate) mod dispatch;
mod explain;
pub(crate) mod fights;
mod finalizers;
pub(crate) mod handover;
pub(crate) mod history;
pub(crate) mod logic;
pub(crate) mod pass;
pub(crate) mod prune;
pub(crate) mod queue;
pub(crate) mod rate;
pub(crate) mod relay;
mod report;
pub(crate) mod schedule;
pub(crate) mod status;
pub(crate) mod steps;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use kube::core::Selector;
use parking_lot::Mutex;

use self::fights::Fights;
use self::handover::Arrivals;
use self::history::History;
use self::logic::Logic;
use self::pass::Reads;
use self::queue::Queue;
use crate::apply::Children;
use crate::apply::fields::Foreign;
use crate::cache::{Cache, Caches, Role};
use crate::identity::Identity;
use crate::key::Key;
use crate::kind::KindInfo;
use crate::metrics::{Stats, StepStats};
use crate::shard::Shard;
use crate::{Backoff, Trigger, actions};

pub(crate) struct Controller {
    /// Its place among the runtime's controllers.
    pub(crate) id: usize,
    pub(crate) name: String,
    /// Its field manager.
    pub(crate) manager: String,
    pub(crate) settings: Settings,
    pub(crate) logic: Box<dyn Logic>,
    pub(crate) targets: Arc<Cache>,
    /// How it subscribes to `targets`.
    pub(crate) role: Role,
    pub(crate) queue: Arc<Queue>,
    pub(crate) trigger: Trigger,
    pub(crate) actions: actions::Register,
    pub(crate) stats: Stats,
    /// What each Target's last pass read.
    pub(crate) reads: Mutex<HashMap<Key, Reads>>,
    pub(crate) history: Mutex<History>,
    pub(crate) fights: Mutex<Fights>,
    pub(crate) shard: Option<Shard>,
    pub(crate) arrivals: Arc<Arrivals>,
}

impl Controller {
    pub(crate) fn kind(&self) -> &KindInfo {
        self.targets.kind()
    }

    /// Joins the shared caches. This waits until the start, since the operator's `selector` decides which one suits.
    pub(crate) fn attach(mut self, caches: &mut Caches, selector: &Selector, shard: Option<&Shard>) -> Arc<Self> {
        let mut source = self.targets.source.clone();
        if source.kind.stored {
            source.selector.extend(selector.clone().into_iter().chain(shard.map(Shard::selector)));
            self.shard = shard.cloned();
        }
        self.targets = caches.get_or_add(source);
        self.targets.subscribe(self.id, self.role.clone(), &self.queue);
        self.settings.caches.push(self.targets.clone());
        self.trigger.targets.get_or_init(|| Arc::downgrade(&self.targets));
        Arc::new(self)
    }
}

/// What the author declared in `Setup`.
pub(crate) struct Settings {
    pub(crate) workers: usize,
    pub(crate) timeout: Duration,
    pub(crate) resync: Duration,
    pub(crate) backoff: Backoff,
    /// The interval between passes, and the burst.
    pub(crate) rate: Option<(Duration, u32)>,
    pub(crate) retry_limit: Option<u32>,
    pub(crate) abandon_after: Option<Duration>,
    pub(crate) status: StatusRole,
    /// The object that stands for a Singleton.
    pub(crate) record: Option<(Arc<Cache>, Key)>,
    pub(crate) fields: Vec<Arc<Foreign>>,
    pub(crate) steps: Vec<Arc<StepStats>>,
    /// What passes wait for, beside the caches.
    pub(crate) prerequisites: Vec<Shared<BoxFuture<'static, ()>>>,
    pub(crate) children: Vec<Arc<Children>>,
    /// Every cache that must have synced before a pass starts.
    pub(crate) caches: Vec<Arc<Cache>>,
    /// The author's finalizers, in the order of their cleanups in `Logic`.
    pub(crate) finalizers: Vec<String>,
    /// Set if some children cannot have an ownerReference, so that we have to delete them ourselves.
    pub(crate) children_finalizer: Option<String>,
    pub(crate) pause_annotations: Vec<String>,
    pub(crate) timestamp_metrics: bool,
    /// Whether its setup has declared `Shared` state or an outside source.
    pub(crate) reaches_outside: bool,
    /// Whether it may use those in a dry run.
    pub(crate) plannable: bool,
}

impl Settings {
    pub(crate) fn new(identity: &Identity) -> Self {
        Self {
            workers: 8,
            timeout: Duration::from_secs(60),
            resync: Duration::from_secs(10 * 3600),
            backoff: Backoff::default(),
            rate: None,
            retry_limit: None,
            abandon_after: None,
            status: StatusRole::None,
            record: None,
            fields: Vec::new(),
            steps: Vec::new(),
            prerequisites: Vec::new(),
            children: Vec::new(),
            caches: Vec::new(),
            finalizers: Vec::new(),
            children_finalizer: None,
            pause_annotations: vec![identity.pause_annotation.clone(), "cluster.x-k8s.io/paused".to_owned()],
            timestamp_metrics: false,
            reaches_outside: false,
            plannable: false,
        }
    }

    pub(crate) fn start_after(&mut self, prerequisite: impl Future<Output = ()> + Send + 'static) {
        self.prerequisites.push(prerequisite.boxed().shared());
    }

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
