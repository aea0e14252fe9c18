use std::sync::Arc;
use std::time::Duration;

use kube::core::object::HasStatus;
use kube::core::{Expression, Selector};
use kubewright_api::Grant;
use kubewright_api::description::is_dns_label;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::apply::Children;
use crate::cache::{Cache, Object, Role, Source};
use crate::controller::logic::{BoxCleanup, Typed};
use crate::controller::queue::Queue;
use crate::controller::{Controller, Settings, StatusRole};
use crate::kind::KindInfo;
use crate::metrics::Stats;
use crate::readiness::Readiness;
use crate::runtime::Wiring;
use crate::{Backoff, Cleanup, Kind, Owned, OwnedOptions, Reconciler, Status, WatchOptions, Watched, selector};

/// Where a controller declares what it needs. Each handle adds its own RBAC rule and watch. Nothing here does I/O.
pub struct Setup<R: Reconciler> {
    wiring: Wiring,
    id: usize,
    name: String,
    target: Source,
    queue: Arc<Queue>,
    settings: Settings,
    cleanups: Vec<BoxCleanup<R>>,
}

impl<R: Reconciler> Setup<R> {
    pub(crate) fn new(wiring: Wiring, id: usize, name: &str) -> Self {
        let settings = Settings {
            workers: 8,
            timeout: Duration::from_secs(60),
            resync: Duration::from_secs(10 * 3600),
            backoff: Backoff::default(),
            status: StatusRole::None,
            children: Vec::new(),
            caches: Vec::new(),
            finalizers: Vec::new(),
            children_finalizer: None,
            pause_annotations: vec![wiring.identity.pause_annotation.clone(), "cluster.x-k8s.io/paused".to_owned()],
            timestamp_metrics: false,
        };
        let target = Source::new(KindInfo::of::<R::Target>());
        Self { wiring, id, name: name.to_owned(), target, queue: Arc::default(), settings, cleanups: Vec::new() }
    }

    /// A handle for the Target's children of the kind `K`.
    pub fn owns<K: Kind>(&mut self) -> Owned<K> {
        self.owns_with(OwnedOptions::default())
    }

    /// Like [`owns`](Self::owns), with options.
    pub fn owns_with<K: Kind>(&mut self, options: OwnedOptions<K>) -> Owned<K> {
        let kind = KindInfo::of::<K>();
        let OwnedOptions { retain, adopt, recreate, other_namespaces, ready } = options;
        let retain = retain.unwrap_or(kind.is("", "PersistentVolumeClaim") || kind.is("", "Namespace"));
        let identity = &self.wiring.identity;
        let selector: Selector = Expression::Equal(identity.label.clone(), identity.name.clone()).into();
        if !retain && self.target.kind.namespaced && (other_namespaces || !kind.namespaced) {
            self.settings.children_finalizer = Some(identity.finalizer(&format!("{}-children", self.name)));
        }
        if !retain && (kind.namespaced || !self.target.kind.namespaced) {
            // Setting `blockOwnerDeletion` needs this.
            self.wiring.grants.push(self.target.kind.grant("/finalizers", &["update"]));
        }
        // The children of a cluster-scoped Target can be anywhere.
        let everywhere = other_namespaces || !kind.namespaced || !self.target.kind.namespaced;
        let source = Source { kind: kind.clone(), selector, metadata_only: false, everywhere };
        let cache = self.cache(source, Role::Owner, &["get", "create", "patch", "delete"]);
        let readiness = ready.map(|rule| {
            Box::new(move |child: &Object| match child.decode(&kind) {
                Ok(child) if rule(&child) => Readiness::Ready,
                Ok(_) => Readiness::Progressing("it is not ready".into()),
                Err(error) => Readiness::Progressing(error.to_string()),
            }) as Box<_>
        });
        let children = Arc::new(Children { cache, retain, adopt, recreate, other_namespaces, readiness });
        self.settings.children.push(children.clone());
        Owned::new(children)
    }

    /// A handle for reading objects of the kind `K` that others own.
    pub fn watches<K: Kind>(&mut self) -> Watched<K> {
        self.watches_with(WatchOptions::default())
    }

    /// Like [`watches`](Self::watches), with options.
    pub fn watches_with<K: Kind>(&mut self, options: WatchOptions) -> Watched<K> {
        let source = options.source(KindInfo::of::<K>(), &mut self.wiring.problems);
        let verbs: &[&str] = if source.metadata_only { &["get"] } else { &[] };
        Watched::new(self.cache(source, Role::Reader, verbs))
    }

    /// A handle for the Target's status. This controller then maintains `Ready` and `observedGeneration`, so `S` must
    /// hold a flattened `StandardStatus`.
    pub fn status<S>(&mut self) -> Status<S>
    where
        R::Target: HasStatus<Status = S>,
        S: Default + Serialize + DeserializeOwned + JsonSchema,
    {
        let schema = schemars::schema_for!(S);
        if ["conditions", "observedGeneration"]
            .iter()
            .any(|name| schema.pointer(&format!("/properties/{name}")).is_none())
        {
            let fix = "add the field `#[serde(flatten)] pub standard: StandardStatus`";
            self.problem(format!("{} has no `conditions` and `observedGeneration`; {fix}", S::schema_name()));
        }
        let status = self.partial_status();
        self.settings.status = StatusRole::Owner;
        status
    }

    /// A handle for some fields and conditions of a status whose `Ready` another controller maintains.
    pub fn partial_status<S: Default + Serialize + DeserializeOwned>(&mut self) -> Status<S> {
        if self.settings.status == StatusRole::None {
            self.settings.status = StatusRole::Partial;
        }
        self.wiring
            .grants
            .extend([self.target.kind.grant("", &["get"]), self.target.kind.grant("/status", &["patch"])]);
        Status::new()
    }

    /// Adds the finalizer `<domain>/<name>` before the first `reconcile`, and runs `cleanup` when the Target is deleted.
    /// Only `Outcome::done()` releases it. Several cleanups run in the reverse of this order.
    ///
    /// Children need none. The name is stored on objects: if you rename it, the old one is never removed.
    pub fn finalizer(&mut self, name: &str, cleanup: impl for<'a> Cleanup<'a, R>) -> &mut Self {
        if !is_dns_label(name) {
            self.problem(format!(
                "the finalizer `{name}` must be lowercase letters, digits and dashes, with no domain"
            ));
        }
        self.settings.finalizers.push(self.wiring.identity.finalizer(name));
        self.cleanups.push(Box::new(cleanup));
        self
    }

    /// Reconciles only the Targets that match this label selector. One that stops matching is left as it is.
    pub fn target_labels(&mut self, selector: &str) -> &mut Self {
        match selector::parse(selector) {
            Ok(selector) => self.target.selector = selector,
            Err(problem) => self.problem(problem),
        }
        self
    }

    /// How many objects can be reconciled at once. The default is 8.
    pub fn workers(&mut self, workers: usize) -> &mut Self {
        self.settings.workers = workers;
        self
    }

    /// How long a pass may take before it is cancelled and retried. The default is a minute.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.settings.timeout = timeout;
        self
    }

    /// How long a failed object waits.
    pub fn backoff(&mut self, backoff: Backoff) -> &mut Self {
        self.settings.backoff = backoff;
        self
    }

    /// How often every healthy object runs although nothing changed. The default is 10 hours.
    pub fn resync(&mut self, period: Duration) -> &mut Self {
        self.settings.resync = period;
        self
    }

    /// Another annotation that pauses a Target, beside `<domain>/paused` and `cluster.x-k8s.io/paused`.
    pub fn pause_annotation(&mut self, annotation: impl Into<String>) -> &mut Self {
        self.settings.pause_annotations.push(annotation.into());
        self
    }

    /// Exports each Target's creation and deletion time as a metric. That is one or two series for each object.
    pub fn timestamp_metrics(&mut self) -> &mut Self {
        self.settings.timestamp_metrics = true;
        self
    }

    /// Adds an RBAC rule that no handle implies, such as `bind` or `escalate`.
    pub fn grant(&mut self, grant: Grant) -> &mut Self {
        self.wiring.grants.push(grant);
        self
    }

    fn problem(&mut self, problem: String) {
        self.wiring.problems.push(format!("controller `{}`: {problem}", self.name));
    }

    fn cache(&mut self, source: Source, role: Role, verbs: &[&str]) -> Arc<Cache> {
        let cache = self.wiring.cache(source, verbs);
        cache.subscribe(self.id, role, &self.queue);
        self.settings.caches.push(cache.clone());
        cache
    }

    pub(crate) fn finish(mut self, reconciler: R) -> (Wiring, Controller) {
        if self.settings.workers == 0 || self.settings.timeout.is_zero() || self.settings.resync.is_zero() {
            self.problem("workers, timeout and resync must be above zero".into());
        }
        let finalizes = self.settings.children_finalizer.is_some() || !self.cleanups.is_empty();
        let targets = self.cache(self.target.clone(), Role::Target, if finalizes { &["get", "patch"] } else { &[] });
        self.wiring.grants.push(crate::events::grant(&self.target.kind));
        let controller = Controller {
            id: self.id,
            manager: self.wiring.identity.field_manager(&self.name),
            name: self.name,
            settings: self.settings,
            logic: Box::new(Typed { reconciler, cleanups: self.cleanups }),
            targets,
            queue: self.queue,
            stats: Stats::default(),
            reads: Mutex::default(),
        };
        (self.wiring, controller)
    }
}
