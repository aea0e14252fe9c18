use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use prometheus_client::registry::Registry;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::client::Access;
use crate::controller::Controller;
use crate::leader::Leadership;
use crate::metrics::Exporter;
use crate::runtime::Core;
use crate::{Key, LeaderElection, RuntimeError};

pub(crate) struct Attached {
    pub(crate) core: Arc<Core>,
    pub(crate) controllers: Vec<Arc<Controller>>,
    pub(crate) lease: Option<String>,
}

/// Observes a [`Runtime`](crate::Runtime): whether its caches have synced, whether it leads, and its metrics.
#[derive(Clone)]
pub struct Monitor {
    attached: watch::Sender<Option<Arc<Attached>>>,
    leadership: Arc<Leadership>,
}

impl Monitor {
    pub(crate) fn new() -> Self {
        Self { attached: watch::Sender::new(None), leadership: Arc::default() }
    }

    pub(crate) fn leadership(&self) -> Arc<Leadership> {
        self.leadership.clone()
    }

    pub(crate) fn attach(&self, core: &Arc<Core>, controllers: &[Arc<Controller>], election: Option<&LeaderElection>) {
        let lease = election.map(|election| election.name.clone());
        self.attached.send_replace(Some(Arc::new(Attached {
            core: core.clone(),
            controllers: controllers.to_vec(),
            lease,
        })));
    }

    pub(crate) fn attached(&self) -> Option<Arc<Attached>> {
        self.attached.borrow().clone()
    }

    async fn started(&self) -> Arc<Attached> {
        let mut changes = self.attached.subscribe();
        loop {
            if let Some(attached) = self.attached() {
                return attached;
            }
            // The sender is `self`'s, so the channel cannot close.
            let _ = changes.changed().await;
        }
    }

    /// The kinds whose first list has not arrived, or `None` if the runtime has not started.
    pub fn unsynced(&self) -> Option<Vec<String>> {
        let attached = self.attached()?;
        Some(
            attached
                .core
                .caches
                .iter()
                .filter(|cache| !cache.is_synced())
                .map(|cache| cache.kind().to_string())
                .collect(),
        )
    }

    /// Completes when every cache has synced.
    pub async fn synced(&self) {
        for cache in self.started().await.core.caches.iter() {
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
        self.started().await.core.stack.client(Access::Anyone)
    }

    /// Why an object is as it is, as JSON: its last passes, its children, what it read, what it waits for, and when it
    /// runs next. `kind` is a kind or a resource, as for kubectl. It fails if no controller has such a Target.
    pub fn explain(&self, kind: &str, key: &Key) -> Result<Value, RuntimeError> {
        let attached = self.attached().ok_or_else(|| RuntimeError("the operator has no cluster yet".to_owned()))?;
        let apt: Vec<_> = attached.controllers.iter().filter(|controller| controller.answers_to(kind)).collect();
        let Some(first) = apt.first() else {
            let kinds: BTreeSet<&str> = attached.controllers.iter().map(|it| &*it.kind().api.kind).collect();
            return Err(RuntimeError(format!(
                "no controller has the kind {kind}; its kinds are {}",
                Vec::from_iter(kinds).join(", ")
            )));
        };
        let controllers: Vec<Value> =
            apt.iter().filter_map(|controller| controller.explain(&attached.core, key)).collect();
        if controllers.is_empty() {
            let why = match first.kind().namespaced && key.namespace().is_none() {
                true => "needs a namespace; write NAMESPACE/NAME",
                false if !first.targets.is_synced() => "is not known yet, as the cache has not synced; see the log",
                false => "does not exist, or is outside this operator's namespaces, selector or shard",
            };
            return Err(RuntimeError(format!("{} {key} {why}", first.kind())));
        }
        Ok(
            json!({"kind": first.kind().api.kind, "name": key.to_string(), "leading": self.is_leader(), "controllers": controllers}),
        )
    }

    /// Adds the runtime's metrics to `registry`.
    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(Exporter(self.clone())));
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
