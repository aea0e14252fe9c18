use std::fmt;
use std::sync::Arc;

use kubewright_internal::description::CRDS_UNREAD;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use super::assemble::Started;
use super::explain;
use super::metrics::Exporter;
use crate::assignment::Leadership;
use crate::controller::Controller;
use crate::model::{Key, Later, RuntimeError, masking};
use crate::transport::{Access, Fence};

/// Observes a [`Runtime`](crate::Runtime): whether its caches have synced, whether it leads, and its metrics.
#[derive(Clone)]
pub struct Monitor {
    pub(super) started: Later<Started>,
    pub(super) leadership: Arc<Leadership>,
}

impl Monitor {
    pub(super) fn new() -> Self {
        Self {
            started: Later::default(),
            leadership: Arc::default(),
        }
    }

    /// The kinds whose first list has not arrived, or `None` if the runtime has not started.
    pub fn unsynced(&self) -> Option<Vec<String>> {
        let started = self.started.get()?;
        let unsynced = started.cluster.caches.iter().filter(|cache| !cache.is_synced());
        Some(unsynced.map(|cache| cache.kind().to_string()).collect())
    }

    /// Why each cache that is not current is not: its first list has not arrived, or its watch is failing. `None` if the
    /// runtime has not started.
    pub(super) fn stale_caches(&self) -> Option<Vec<String>> {
        let caches = self.started.get()?.cluster.caches.clone();
        Some(caches.iter().filter_map(|cache| cache.staleness(None)).collect())
    }

    /// Fails if a controller cannot start, unless this replica leads and so runs the others.
    pub(super) fn can_work(&self) -> Result<(), String> {
        let Some(started) = self.started.get() else {
            return Ok(());
        };
        let describe = |it: &Arc<Controller>| Some(format!("{} cannot start: {}", it.name(), it.obstacle()?));
        let obstacles: Vec<String> = started.controllers.iter().filter_map(describe).collect();
        if obstacles.is_empty() || (self.is_leader() && obstacles.len() < started.controllers.len()) {
            return Ok(());
        }
        Err(obstacles.join("; "))
    }

    /// Fails while a CRD lacks fields that this build has, and until that has been looked into.
    pub(super) fn has_current_crds(&self) -> Result<(), String> {
        let Some(started) = self.started.get() else {
            return Ok(());
        };
        match started.cluster.crds.problems() {
            None if started.cluster.transport.health.is_offline() => Ok(()),
            None => Err(CRDS_UNREAD.to_owned()),
            Some(problems) if problems.is_empty() => Ok(()),
            Some(problems) => Err(problems.join("; ")),
        }
    }

    /// Completes when every cache has synced.
    pub async fn synced(&self) {
        for cache in self.started.wait().await.cluster.caches.iter() {
            cache.synced().await;
        }
    }

    /// Whether this process may reconcile. Without leader election it may from start to shutdown.
    pub fn is_leader(&self) -> bool {
        self.leadership.may_write()
    }

    /// Completes when this process leads, at once if it does now.
    pub async fn leading(&self) {
        let _ = self.leadership.subscribe().wait_for(|leading| *leading).await;
    }

    /// Completes when this process does not lead, at once if it does not now.
    pub async fn standing_by(&self) {
        let _ = self.leadership.subscribe().wait_for(|leading| !*leading).await;
    }

    /// A client for work that every replica does, once the runtime has started. Its requests are checked against the
    /// grants, and have the same deadline and metrics as the controllers'.
    pub async fn client(&self) -> kube::Client {
        self.started.wait().await.cluster.transport.client(Access::AnyReplica)
    }

    /// Why an object is as it is, as JSON: its last passes, its children, what it read, what it waits for, and when it
    /// runs next. `kind` is a kind or a resource, as for kubectl. It fails if no controller has such a Target.
    pub fn explain(&self, kind: &str, key: &Key) -> Result<Value, RuntimeError> {
        let started = self
            .started
            .get()
            .ok_or_else(|| RuntimeError("the operator has no cluster yet".to_owned()))?;
        let works_on_it = started.cluster.transport.policy.fence.may_write()
            && started.share.as_ref().is_none_or(|share| share.enter(key).is_some());
        let explanation = explain::explain(&started.controllers, kind, key, works_on_it).map_err(RuntimeError)?;
        // A child's own controller may have quoted a value in the child's status.
        let mut explanation = json!(explanation);
        for part in ["children", "conditions"] {
            for view in explanation["controllers"].as_array_mut().into_iter().flatten() {
                view.get_mut(part).map(masking::mask_json);
            }
        }
        Ok(explanation)
    }

    /// Adds the runtime's metrics to `registry`.
    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(Exporter {
            started: self.started.clone(),
            leadership: self.leadership.clone(),
        }));
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
