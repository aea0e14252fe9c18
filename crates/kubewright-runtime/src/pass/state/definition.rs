//! What the author declared about a controller's passes. None of it changes once the setup has ended.

use std::sync::Arc;
use std::time::Duration;

use kubewright_internal::shape::Shape;

use super::child_kind::ChildKind;
use super::sites::{Discovery, SiteConfig};
use crate::model::{Identity, Key, Lineage, ManagerHash};
use crate::pass::decide::predecessor::Predecessor;
use crate::pass::decide::steps::Declarer;
use crate::pass::stats::StepStats;
use crate::store::{ControllerId, IndexId, Source};

pub(crate) struct Definition {
    pub(crate) id: ControllerId,
    pub(crate) name: String,
    pub(crate) field_manager: String,
    pub(crate) lineage: Lineage,
    pub(crate) origin: Origin,
    pub(crate) handles: Handles,
    pub(crate) rules: Rules,
}

impl Definition {
    pub(crate) fn manager_hash(&self) -> ManagerHash {
        ManagerHash::of(&self.field_manager)
    }
}

/// Where a controller's Targets come from.
pub(crate) enum Origin {
    /// They are objects in the cluster.
    Cluster,
    /// There is just one, which the runtime makes up. An object in the cluster can stand in for it.
    Singleton(Option<StatusObject>),
    /// They are listed from an outside system.
    External,
}

/// The object that gets a Singleton's status and Events, and whose annotation pauses it.
pub(crate) struct StatusObject {
    pub(crate) source: Arc<Source>,
    pub(crate) key: Key,
}

impl Origin {
    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster)
    }

    pub(crate) fn status_object(&self) -> Option<&StatusObject> {
        match self {
            Self::Singleton(status_object) => status_object.as_ref(),
            Self::Cluster | Self::External => None,
        }
    }
}

/// The handles that the pass itself has to act on, before or after the author's code.
#[derive(Default)]
pub(crate) struct Handles {
    /// Those at home. Each site has its own.
    pub(crate) children: Vec<Arc<ChildKind>>,
    pub(crate) fields: Vec<FieldsOf>,
    pub(crate) status: StatusRole,
    /// The fields of the status, if this controller owns it.
    pub(crate) status_shape: Option<Arc<Shape>>,
    /// The author's finalizers, in the order of their cleanups.
    pub(crate) finalizers: Vec<String>,
    /// How many of the first of those have a cleanup that a plan can run.
    pub(crate) plannable_cleanups: usize,
    /// Those of an earlier release, which are released with no cleanup.
    pub(crate) retired_finalizers: Vec<String>,
    /// Whether it has the right to release a finalizer that another release has left.
    pub(crate) may_patch_targets: bool,
    /// Whether a `Direct` handle can evict or delete pods.
    pub(crate) may_stop_pods: bool,
    /// Set if some children cannot have an ownerReference, so that we have to delete them ourselves.
    pub(crate) children_finalizer: Option<String>,
    /// Set if the controller keeps notes, its own or the runtime's.
    pub(crate) note_backups: Option<Arc<Source>>,
    pub(crate) steps: Vec<Arc<StepStats>>,
    pub(crate) sites: Vec<SiteConfig>,
    pub(crate) discoveries: Vec<Discovery>,
}

impl Handles {
    /// What declares whatever no workflow step does.
    pub(crate) fn outside_steps(&self) -> Declarer {
        if self.steps.is_empty() {
            Declarer::Unknown
        } else {
            Declarer::OutsideSteps
        }
    }

    pub(crate) fn may_restart_pods(&self) -> bool {
        let mut children = self
            .children
            .iter()
            .chain(self.sites.iter().flat_map(|site| &site.children));
        !self.discoveries.is_empty() || children.any(|handle| handle.kind().may_run_pods())
    }

    pub(crate) fn all_finalizers(&self) -> impl Iterator<Item = &String> {
        self.children_finalizer.iter().chain(&self.finalizers)
    }
}

/// How much of the Target's status a controller writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StatusRole {
    #[default]
    None,
    /// It writes only what the author sets.
    Partial,
    /// It also maintains `Ready` and `observedGeneration`.
    Owner,
}

/// The settings that decide how a pass ends. The methods of `Setup` say what each means.
pub(crate) struct Rules {
    pub(crate) timeout: Duration,
    pub(crate) retry_limit: Option<u32>,
    pub(crate) abandon_cleanup_after: Option<Duration>,
    pub(crate) pause_annotations: Vec<String>,
    pub(crate) predecessor: Predecessor,
}

impl Rules {
    /// How often a cleanup that may be abandoned is looked at.
    pub(crate) fn abandon_poll(&self) -> Option<Duration> {
        let allowed = self.abandon_cleanup_after?;
        Some(allowed.clamp(Duration::from_secs(1), Duration::from_secs(30)))
    }

    pub(crate) fn new(identity: &Identity) -> Self {
        Self {
            timeout: Duration::from_secs(60),
            retry_limit: None,
            abandon_cleanup_after: None,
            pause_annotations: vec![identity.pause_annotation.clone(), "cluster.x-k8s.io/paused".to_owned()],
            predecessor: Predecessor::default(),
        }
    }
}

/// One `Fields` handle, without its Rust type.
#[derive(Clone)]
pub(crate) enum FieldsOf {
    Target(FieldsPolicy),
    /// The objects of a source, which has an index by field manager and by record.
    Others {
        source: Arc<Source>,
        by_manager: IndexId,
        policy: FieldsPolicy,
    },
}

/// The methods of `FieldsOptions` say what each of these means.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FieldsPolicy {
    pub(crate) force: bool,
    pub(crate) retain: bool,
}
