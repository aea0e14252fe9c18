//! Where a controller declares what it needs. Each subject has a file.

mod children;
mod cleanups;
mod defaults;
mod extensions;
mod manifests;
mod origin;
mod others;
mod retired;
mod settings;
mod sites;
mod status;
mod wakes;
mod work;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc;

pub use self::defaults::Handle;
pub use self::extensions::SetupExtensions;
use super::declarations::grant_for;
use super::logic::{BoxHandler, EndingHook, OutsideChildren, TypedLogic};
use super::target::sealed::{Sealed, TargetType};
use super::{Declarations, Reconciler};
use crate::assignment::restarts::Pacer;
use crate::cluster::events;
use crate::cluster::sites::SitePlan;
use crate::controller::relay::{self, Filter};
use crate::controller::{Config, Pacing, Prerequisite, Subscription, Wakeups};
use crate::model::{Lineage, ManagerHash, SiteName};
use crate::pass::sites::Locations;
use crate::pass::state::{ChildKind, Definition, Handles, Origin, Rules, StatusRole};
use crate::pass::target::note_backup;
use crate::store::{ControllerId, Source, WatchRole};

/// Where a controller declares what it needs. Each handle adds its own RBAC rule and watch. Nothing here does I/O.
///
/// `#[derive(Handles)]` makes these calls for you. The methods below are grouped by task:
///
/// | Task | Start with |
/// |---|---|
/// | [Children](#children) | [`owns`](Self::owns) |
/// | [Children from YAML](#children-from-yaml) | [`manifests`](Self::manifests) |
/// | [Reading other objects](#reading-other-objects) | [`watches`](Self::watches) |
/// | [Changing other objects](#changing-other-objects) | [`fields`](Self::fields), [`direct`](Self::direct) |
/// | [Status](#status) | [`status`](Self::status) |
/// | [Cleanup](#cleanup) | [`finalizer`](Self::finalizer) |
/// | [Steps, state and background work](#steps-state-and-background-work) | [`workflow`](Self::workflow), [`shared`](Self::shared) |
/// | [Which Targets run, and when](#which-targets-run-and-when) | [`target_options`](Self::target_options) |
/// | [Pace and other settings](#pace-and-other-settings) | [`workers`](Self::workers), [`resync`](Self::resync) |
/// | [Other clusters and accounts](#other-clusters-and-accounts) | [`remote_cluster`](Self::remote_cluster) |
/// | [What an earlier release had](#what-an-earlier-release-had) | [`retired`](Self::retired) |
pub struct Setup<R: Reconciler> {
    declarations: Declarations,
    id: ControllerId,
    name: String,
    former_names: Vec<String>,
    origin: Origin,
    targets: Source,
    /// The call that is still needed to say where the Targets come from.
    awaited: Option<Awaited>,
    handles: Handles,
    cleanups: Vec<BoxHandler<R>>,
    outside_children: Vec<Arc<dyn OutsideChildren<R::Target>>>,
    /// By name. They are set up once this controller is.
    pub(crate) companions: Vec<(String, Companion)>,
    ending_hook: Option<EndingHook<R::Target>>,
    rules: Rules,
    pacing: Pacing,
    keeps_notes: bool,
    patches_targets: bool,
    reaches_outside: bool,
    allows_plan: bool,
    timestamp_metrics: bool,
    target_filter: Option<Filter>,
    subscriptions: Vec<Subscription>,
    prerequisites: Vec<Prerequisite>,
    wakeups: Wakeups,
    sites: Vec<DeclaredSite>,
    locations: Option<Box<dyn Locations>>,
    /// The place in `sites` of the one that handles are now being declared at.
    current_site: Option<usize>,
}

type Companion = Box<dyn FnOnce(Declarations, ControllerId) -> (Declarations, Config)>;

struct DeclaredSite {
    name: SiteName,
    plan: SitePlan,
    children: Vec<Arc<ChildKind>>,
    secrets: Option<Arc<Source>>,
    patience: Option<Duration>,
}

/// What a kind of child is to this release.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Shipped,
    Retired,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    TargetKind,
    Source,
}

impl<R: Reconciler> Setup<R> {
    /// It holds the runtime's declarations until `finish` gives them back.
    pub(crate) fn new(declarations: Declarations, id: ControllerId, name: &str) -> Self {
        let (origin, targets, awaited) = match R::Target::target_type() {
            TargetType::Kind(kind) => (Origin::Cluster, Source::new(kind.0), None),
            TargetType::Dynamic => (Origin::Cluster, Source::local("Dynamic"), Some(Awaited::TargetKind)),
            TargetType::Singleton => (Origin::Singleton(None), Source::local("Singleton"), None),
            TargetType::External => (Origin::External, Source::local("External"), Some(Awaited::Source)),
        };
        Self {
            rules: Rules::new(&declarations.identity),
            declarations,
            id,
            name: name.to_owned(),
            former_names: Vec::new(),
            origin,
            targets,
            awaited,
            handles: Handles::default(),
            cleanups: Vec::new(),
            outside_children: Vec::new(),
            companions: Vec::new(),
            ending_hook: None,
            pacing: Pacing::default(),
            keeps_notes: false,
            patches_targets: false,
            reaches_outside: false,
            allows_plan: false,
            timestamp_metrics: false,
            target_filter: None,
            subscriptions: Vec::new(),
            prerequisites: Vec::new(),
            wakeups: Wakeups::default(),
            sites: Vec::new(),
            locations: None,
            current_site: None,
        }
    }

    fn problem(&mut self, problem: impl std::fmt::Display) {
        self.declarations
            .problems
            .push(format!("controller `{}`: {problem}", self.name));
    }

    fn watch_children(&mut self, source: Source, verbs: &[&str]) -> Arc<Source> {
        let manager = ManagerHash::of(&self.declarations.identity.field_manager(&self.name));
        self.watch(source, WatchRole::Children(manager), verbs)
    }

    /// Watches `source` for this controller, with the right to use these other verbs on its objects.
    fn watch(&mut self, source: Source, role: WatchRole, verbs: &[&str]) -> Arc<Source> {
        if source.is_switchable {
            self.require_home("a switchable watch");
        }
        if source.kind.site.is_some()
            && let Some(site) = self.site()
        {
            let verbs = [&["list", "watch"], verbs].concat();
            site.plan.rules.push(grant_for(&source, "", &verbs).into());
            let source = site.plan.caches.add(source);
            site.plan.subscriptions.push((source.clone(), role));
            return source;
        }
        let source = self.declarations.watch(source, verbs);
        self.subscriptions.push(Subscription::Wakes {
            source: source.clone(),
            role,
        });
        source
    }

    fn start_after(&mut self, prerequisite: impl Future<Output = ()> + Send + 'static) {
        self.prerequisites.push(prerequisite.boxed().shared());
    }

    /// Gives the Target the finalizer that stands in for the garbage collector.
    fn hold_for_children(&mut self) {
        self.handles.children_finalizer = Some(self.declarations.identity.children_finalizer(&self.name));
    }

    /// The runtime keeps notes of its own on a Secret or a Job that it makes once. It needs their backup for its finalizer too.
    fn provide_for_notes(&mut self) {
        let is_in_cluster = self.origin.is_cluster();
        if !self.keeps_notes && (self.handles.children_finalizer.is_none() || !is_in_cluster) {
            return;
        }
        if is_in_cluster {
            self.declarations.grant(&self.targets, "", &["get", "patch"]);
        }
        // Only whoever may delete an object may change its ownerReferences.
        let verbs = ["get", "create", "patch", "delete"];
        let backups = note_backup::source(&self.declarations.identity, &self.targets);
        self.handles.note_backups = Some(self.watch(backups, WatchRole::Readable, &verbs));
    }

    /// Adds the rights that depend on the Targets' kind and on all the handles, which are known only at the end.
    fn grant_on_targets(&mut self) {
        let Self {
            handles,
            targets,
            declarations,
            ..
        } = self;
        // A later release may add a finalizer, which this one has to release after a rollback. Only a controller that has
        // no children, of a kind that is Kubernetes' own, goes without the right to.
        let patches = self.patches_targets
            || !targets.kind.is_built_in()
            || handles
                .all_finalizers()
                .chain(&handles.retired_finalizers)
                .next()
                .is_some()
            || !(handles.children.is_empty() && handles.fields.is_empty() && self.former_names.is_empty());
        handles.may_patch_targets = patches;
        let writes_status = handles.status != StatusRole::None;
        let has_a_reference = |child: &Arc<ChildKind>| {
            !child.retains_all() && !child.is_deleted_in_order && (child.kind().namespaced || !targets.kind.namespaced)
        };
        let is_referenced =
            handles.children.iter().any(has_a_reference) || handles.discoveries.iter().any(|it| it.site.is_none());

        declarations.grant(targets, "", &["list"]);
        declarations.grant(targets, "", &["watch"]);
        // A write that conflicts is followed by a read.
        if patches || writes_status {
            declarations.grant(targets, "", &["get"]);
        }
        if patches {
            declarations.grant(targets, "", &["patch"]);
        }
        if writes_status {
            declarations.grant(targets, "/status", &["patch"]);
        }
        // Setting `blockOwnerDeletion` in an ownerReference needs the right to update the owner's finalizers.
        if is_referenced {
            declarations.grant(targets, "/finalizers", &["update"]);
        }
        declarations.grants.push(events::grant(targets));
    }

    fn check(&mut self) {
        if self.pacing.workers.total == 0 || self.rules.timeout.is_zero() || self.pacing.resync.is_zero() {
            self.problem("workers, timeout and resync must be above zero");
        }
        let Handles {
            finalizers,
            retired_finalizers,
            ..
        } = &self.handles;
        if let Some(name) = retired_finalizers.iter().find(|name| finalizers.contains(name)) {
            self.problem(format!(
                "the finalizer {name} has a cleanup, and is retired too; remove one of the two"
            ));
        }
        let has_nowhere_for_status = self.handles.status != StatusRole::None && self.origin.status_object().is_none();
        if self.awaited.is_some() {
            self.problem("its Targets come from nowhere; call `target_kind` for `Dynamic`, or `source` for `External`");
        } else if !self.origin.is_cluster() && (!self.cleanups.is_empty() || has_nowhere_for_status) {
            self.problem(
                "only a Target in the cluster can have a finalizer or a status; a Singleton can use `status_on`",
            );
        }
    }

    pub(crate) fn finish(mut self, reconciler: R) -> (Declarations, Config) {
        self.check();
        self.finish_sites();
        self.provide_for_notes();
        if self.handles.may_restart_pods() {
            self.declarations.grants.push(Pacer::grant());
        }
        match self.origin {
            Origin::Cluster if self.awaited.is_none() => self.grant_on_targets(),
            Origin::Singleton(_) => self.provide_singleton(),
            Origin::Cluster | Origin::External => {}
        }
        let target_filter = self.target_filter.map(|filter| {
            let (sender, changes) = mpsc::unbounded_channel();
            let pause_annotations = self.rules.pause_annotations.clone();
            self.declarations.spawn(relay::filter(
                changes,
                filter,
                pause_annotations,
                format!("{}/", self.declarations.identity.domain),
                self.wakeups.queue.clone(),
            ));
            sender
        });
        let definition = Definition {
            id: self.id,
            field_manager: self.declarations.identity.field_manager(&self.name),
            name: self.name,
            lineage: Lineage {
                former_names: self.former_names,
                ..Lineage::default()
            },
            origin: self.origin,
            handles: self.handles,
            rules: self.rules,
        };
        let config = Config {
            definition,
            logic: Box::new(TypedLogic {
                reconciler,
                cleanups: self.cleanups,
                outside_children: self.outside_children,
                ending_hook: self.ending_hook,
            }),
            locations: self.locations,
            targets: self.targets,
            target_filter,
            subscriptions: self.subscriptions,
            prerequisites: self.prerequisites,
            pacing: self.pacing,
            reaches_outside: self.reaches_outside,
            allows_plan: self.allows_plan,
            is_a_companion: false,
            timestamp_metrics: self.timestamp_metrics,
            wakeups: self.wakeups,
        };
        (self.declarations, config)
    }
}
