//! Where a controller declares what it needs. Handles, settings and wake-ups each have a file.

mod handles;
mod settings;
mod wakes;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::cache::{Cache, Role, Source};
use crate::controller::logic::{BoxHandler, Typed};
use crate::controller::relay::{self, Filter};
use crate::controller::{Controller, Settings, StatusRole};
use crate::kind::KindInfo;
use crate::target::sealed::Sealed;
use crate::wiring::Wiring;
use crate::{Reconciler, Singleton, Trigger};

/// Where a controller declares what it needs. Each handle adds its own RBAC rule and watch. Nothing here does I/O.
pub struct Setup<R: Reconciler> {
    wiring: Wiring,
    id: usize,
    name: String,
    target: Source,
    /// Whether the Targets' origin is still to be named, by `target_kind` or `source`.
    unsourced: bool,
    filter: Option<Filter>,
    trigger: Trigger,
    settings: Settings,
    cleanups: Vec<BoxHandler<R>>,
}

impl<R: Reconciler> Setup<R> {
    pub(crate) fn new(wiring: Wiring, id: usize, name: &str) -> Self {
        let kind = R::Target::info().0;
        let unsourced = kind.as_ref().is_none_or(|kind| !kind.stored && kind.api.kind != "Singleton");
        let target = Source::new(kind.unwrap_or_else(|| KindInfo::local("Dynamic")));
        let (name, settings) = (name.to_owned(), Settings::new(&wiring.identity));
        Self {
            wiring,
            id,
            name,
            target,
            unsourced,
            filter: None,
            trigger: Trigger::default(),
            settings,
            cleanups: Vec::new(),
        }
    }

    fn problem(&mut self, problem: impl std::fmt::Display) {
        self.wiring.problems.push(format!("controller `{}`: {problem}", self.name));
    }

    fn cache(&mut self, source: Source, role: Role, verbs: &[&str]) -> Arc<Cache> {
        let cache = self.wiring.cache(source, verbs);
        cache.subscribe(self.id, role, &self.trigger.queue);
        self.settings.caches.push(cache.clone());
        cache
    }

    /// Gives the Target the finalizer that stands in for the garbage collector.
    fn hold_for_children(&mut self) {
        self.settings.children_finalizer = Some(self.wiring.identity.finalizer(&format!("{}-children", self.name)));
    }

    /// Adds the rights that depend on the Target's kind, which is settled only now.
    fn grant_on_target(&mut self) {
        let Self { settings, target, wiring, .. } = self;
        let finalizes = settings.all_finalizers().next().is_some();
        let patches = finalizes || settings.fields.iter().any(|fields| fields.cache.is_none());
        let status = settings.status != StatusRole::None;
        // Setting `blockOwnerDeletion` needs the right to update finalizers.
        let references =
            settings.children.iter().any(|c| !c.retain && (c.cache.kind().namespaced || !target.kind.namespaced));
        let rights = [("", "list", true), ("", "watch", true), ("", "get", patches || status), ("", "patch", patches)];
        let rights = rights.into_iter().chain([("/status", "patch", status), ("/finalizers", "update", references)]);
        for (subresource, verb, _) in rights.filter(|(.., needed)| *needed) {
            wiring.grant_for(target, subresource, &[verb]);
        }
        wiring.grants.push(crate::events::grant(target));
    }

    pub(crate) fn finish(mut self, reconciler: R) -> (Wiring, Controller) {
        if self.settings.workers == 0 || self.settings.timeout.is_zero() || self.settings.resync.is_zero() {
            self.problem("workers, timeout and resync must be above zero");
        }
        if self.unsourced {
            self.problem("its Targets come from nowhere; call `target_kind` for `Dynamic`, or `source` for `External`");
        } else if self.target.kind.stored {
            self.grant_on_target();
        } else if !self.cleanups.is_empty()
            || (self.settings.status != StatusRole::None && self.settings.record.is_none())
        {
            self.problem(
                "only a Target in the cluster can have a finalizer or a status; a Singleton can use `status_on`",
            );
        }
        let filter = self.filter.map(|passes| {
            let (sender, changes) = mpsc::unbounded_channel();
            let pauses = self.settings.pause_annotations.clone();
            self.wiring.spawn(relay::filter(changes, passes, pauses, self.trigger.queue.clone()));
            sender
        });
        if self.target.kind.api.kind == "Singleton" && !self.target.kind.stored {
            let (trigger, identity) = (self.trigger.clone(), self.wiring.identity.clone());
            self.wiring
                .spawn(async move { trigger.fill(vec![(Singleton::key().name().to_owned(), ().into())], &identity) });
        }
        let controller = Controller {
            id: self.id,
            manager: self.wiring.identity.field_manager(&self.name),
            name: self.name,
            settings: self.settings,
            logic: Box::new(Typed { reconciler, cleanups: self.cleanups }),
            targets: Arc::new(Cache::new(self.target)),
            role: Role::Target { filter },
            queue: self.trigger.queue.clone(),
            trigger: self.trigger,
            stats: Default::default(),
            actions: Default::default(),
            reads: Mutex::default(),
            history: Mutex::default(),
            fights: Mutex::default(),
            shard: None,
            arrivals: Arc::default(),
        };
        (self.wiring, controller)
    }
}
