//! Passes on demand, each with an account of what it did. `<operator> plan` and the unit-test harness are both this,
//! with different clients. It is not public API.

#![allow(missing_docs)]

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::core::ApiResource;
use kubewright_internal::explanation::PassEnd;
use serde_json::Value;

use super::assemble::{Assembly, first_failure};
use super::{Runtime, sites};
use crate::author::outside;
use crate::controller::Controller;
use crate::model::{Cause, Effect, Journal, Key, KindInfo, Object, RuntimeError};
use crate::pass::run::EarlierPasses;
use crate::pass::state::PassContext;
use crate::store::{Caches, Response};
use crate::transport::Policy;

const ERROR_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDemandWrites {
    /// No write is stored, and no cleanup runs.
    DryRun,
    /// Writes are sent, to a client that stands in for a cluster.
    Simulated,
}

#[derive(Clone, Debug)]
pub struct PassReport {
    pub result: PassEnd,
    pub reason: String,
    pub message: String,
    /// The reason of `Outcome::not_ready`.
    pub not_ready: Option<String>,
    pub recheck: Option<Duration>,
    pub effects: Vec<Effect>,
    /// Set if its restart would be paced. The lowest goes first.
    pub restart_rank: Option<u8>,
    /// The children that the pass declared, as they are stored.
    pub declared: Vec<(ApiResource, Value)>,
}

#[derive(Clone)]
pub struct ControllerInfo {
    pub name: String,
    pub kind: ApiResource,
    pub targets: Vec<Key>,
    /// It reaches outside the cluster, and does not allow a plan to.
    pub skipped: bool,
    pub is_a_companion: bool,
}

pub struct OnDemand(Assembly);

impl OnDemand {
    /// Starts the caches, and leaves it to the caller to run passes.
    pub fn start(runtime: Runtime, client: kube::Client, writes: OnDemandWrites) -> Result<Self, RuntimeError> {
        let policy = match writes {
            OnDemandWrites::DryRun => Policy::dry_run(),
            OnDemandWrites::Simulated => Policy::simulated(),
        };
        runtime.start(client, policy, None).map(Self)
    }

    fn must_stay_inside(&self, controller: &Controller) -> bool {
        self.0.cluster.is_dry_run() && !controller.allows_plan
    }

    fn is_skipped(&self, controller: &Controller) -> bool {
        self.must_stay_inside(controller) && controller.reaches_outside
    }

    /// Waits for the caches. Unlike a running operator it gives up at the first failure.
    pub async fn ready(&mut self) -> Result<(), RuntimeError> {
        let wanted: Vec<Arc<Controller>> = self
            .0
            .controllers
            .iter()
            .filter(|it| !self.is_skipped(it))
            .cloned()
            .collect();
        tokio::select! {
            _ = join_all(wanted.iter().map(|controller| controller.prepared())) => Ok(()),
            failure = first_watch_error(&self.0.cluster.caches) => Err(RuntimeError(failure)),
            failure = first_failure(&mut self.0.background) => Err(RuntimeError(failure)),
        }
    }

    pub fn controllers(&self) -> Vec<ControllerInfo> {
        let describe = |controller: &Arc<Controller>| ControllerInfo {
            name: controller.name().to_owned(),
            kind: controller.kind().api.clone(),
            targets: controller
                .context
                .targets
                .all()
                .iter()
                .map(|target| target.key.clone())
                .collect(),
            skipped: self.is_skipped(controller),
            is_a_companion: controller.is_a_companion,
        };
        self.0.controllers.iter().map(describe).collect()
    }

    /// How many Targets may restart at a time. `None` if no restart is paced.
    pub fn restart_budget(&self) -> Option<usize> {
        let paced = || self.0.controllers.iter().filter(|it| it.context.pacer.is_some());
        let targets = paced().map(|it| it.context.targets.all().len()).sum();
        Some(paced().next()?.context.pacer.as_ref()?.policy.most_of(targets))
    }

    /// The kinds of that name at home and at each site.
    fn kinds(&self, api_version: &str, kind: &str) -> Vec<&KindInfo> {
        let at_home = self.0.cluster.caches.iter().map(|cache| cache.kind());
        let at_sites = sites::pools(&self.0.controllers).flat_map(|pool| pool.sources());
        let all = at_home.chain(at_sites.map(|source| &source.kind));
        all.filter(|known| known.api.api_version == api_version && known.api.kind == kind)
            .collect()
    }

    /// A cached kind, and whether it is namespaced.
    pub fn kind(&self, api_version: &str, kind: &str) -> Option<(ApiResource, bool)> {
        self.kinds(api_version, kind)
            .first()
            .map(|kind| (kind.api.clone(), kind.namespaced))
    }

    /// Tells the caches of an object, as a watch would.
    pub fn learn(&self, object: &Value, gone: bool) {
        let cluster = &self.0.cluster;
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let Ok(object) = Object::parse(&object.to_string(), &cluster.identity) else {
            return;
        };
        let key = object.key.clone();
        let response = if gone {
            Response::deleted(&object)
        } else {
            Response::Stored(Arc::new(object))
        };
        let reached_clusters = sites::reached_clusters(&self.0.controllers);
        for cluster in reached_clusters.iter().map(|reached| &reached.cluster).chain([cluster]) {
            for kind in self.kinds(text("apiVersion"), text("kind")) {
                cluster.caches.learn(kind, &key, &response);
            }
        }
    }

    /// Runs one pass. `None` if the controller has no such Target.
    pub async fn pass(&self, controller: &str, key: &Key) -> Option<PassReport> {
        let controller = self.0.controllers.iter().find(|it| it.name() == controller)?;
        let context = PassContext::new(
            controller.context.clone(),
            controller.context.targets.peek(key)?,
            controller.assigner.assign(key)?,
            Cause::Start,
        );
        if self.0.cluster.is_dry_run() && context.target.terminating {
            let finalizers = context.target.meta().finalizers;
            let handles = &context.definition().handles;
            let is_due = |name: &&String| finalizers.contains(name);
            if handles
                .finalizers
                .iter()
                .skip(handles.plannable_cleanups)
                .any(|it| is_due(&it))
            {
                let due = handles.finalizers.iter().filter(is_due).cloned().map(Effect::Cleanup);
                return Some(PassReport::without_a_pass(PassEnd::Done, due.collect()));
            }
        }
        // Unboxed, this future is nested so deeply that an author's test would exceed the compiler's recursion limit.
        let running = Box::pin(controller.runner.run(&context, EarlierPasses::default()));
        let ending = if self.must_stay_inside(controller) {
            outside::forbid(running).await
        } else {
            Some(running.await)
        };
        context.clear_dry_runs();
        let effects = self
            .0
            .cluster
            .transport
            .policy
            .journal
            .as_ref()
            .map(Journal::take)
            .unwrap_or_default();
        let Some(ending) = ending else {
            return Some(PassReport::without_a_pass(PassEnd::Skipped, Vec::new()));
        };

        let children = context.ledger.children().into_iter();
        let declared = children.filter_map(|child| Some((child.handle.kind().api.clone(), child.object?.part()?)));
        let verdict = context.verdict(&ending);
        Some(PassReport {
            result: verdict.state.pass_end(),
            reason: verdict.reason,
            message: verdict.message,
            not_ready: ending.not_ready_reason().map(str::to_owned),
            recheck: ending.recheck(),
            effects,
            restart_rank: context.pacing.lock().would_wait.map(|rank| rank as u8),
            declared: declared.collect(),
        })
    }
}

impl PassReport {
    fn without_a_pass(result: PassEnd, effects: Vec<Effect>) -> Self {
        Self {
            result,
            reason: String::new(),
            message: String::new(),
            not_ready: None,
            recheck: None,
            effects,
            restart_rank: None,
            declared: Vec::new(),
        }
    }
}

/// Completes when a cache that has not synced has a reason for that.
async fn first_watch_error(caches: &Caches) -> String {
    loop {
        tokio::time::sleep(ERROR_POLL).await;
        let mut unsynced = caches.iter().filter(|cache| !cache.is_synced());
        if let Some(error) = unsynced.find_map(|cache| cache.watch_status(None).last_error) {
            return error.to_string();
        }
    }
}
