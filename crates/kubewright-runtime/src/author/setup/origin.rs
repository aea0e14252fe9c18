//! Where the Targets come from, when their Rust type does not say.

use std::sync::Arc;
use std::time::Duration;

use kube::core::ApiResource;
use kube::discovery::Scope;
use kubewright_internal::LogOnce;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::Setup;
use crate::author::{Dynamic, External, Reconciler, Singleton};
use crate::controller::Wakeups;
use crate::model::{Backoff, Identity, KindInfo, Result, panics};
use crate::store::Source;

const LISTING_TIMEOUT: Duration = Duration::from_secs(300);

/// The cache of a controller whose Targets no cluster stores. A named shard has none, and leaves them to the unnamed one.
struct LocalTargets {
    wakeups: Wakeups,
    identity: Arc<Identity>,
}

impl LocalTargets {
    fn fill(&self, items: Vec<(String, Value)>, began: Instant) {
        if let Some(targets) = self.wakeups.targets() {
            targets.fill(items, began, &self.identity);
        }
    }

    /// Completes when this replica has gained Targets after `began`, and so needs a later listing.
    async fn are_outdated(&self, began: Instant) {
        let Some(targets) = self.wakeups.targets() else {
            return std::future::pending().await;
        };
        // The sender is the cache's, so the channel cannot close.
        let _ = targets
            .list_wanted
            .subscribe()
            .wait_for(|wanted| *wanted > Some(began))
            .await;
    }
}

impl<R: Reconciler> Setup<R> {
    fn local_targets(&self) -> LocalTargets {
        LocalTargets {
            wakeups: self.wakeups.clone(),
            identity: self.declarations.identity.clone(),
        }
    }

    pub(super) fn provide_singleton(&mut self) {
        let targets = self.local_targets();
        self.declarations.spawn(async move {
            loop {
                let began = Instant::now();
                targets.fill(vec![(Singleton::key().name().to_owned(), Value::Null)], began);
                targets.are_outdated(began).await;
            }
        });
    }
}

/// # Targets of a kind that has no Rust type
impl<R: Reconciler<Target = Dynamic>> Setup<R> {
    /// Names the Targets' kind. Call it first.
    pub fn target_kind(&mut self, kind: ApiResource, scope: Scope) -> &mut Self {
        self.targets = Source::new(KindInfo::dynamic(kind, &scope));
        self.awaited = None;
        self
    }
}

/// # Targets outside Kubernetes
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static, R: Reconciler<Target = External<T>>> Setup<R> {
    /// Takes the Targets from an outside system: `list` returns every item with its ID, and is called every `period`.
    ///
    /// A new or changed item gets a pass. One that is no longer listed loses its children and actions. A listing that
    /// fails changes nothing. A replica that takes items over lists again before it acts on them.
    pub fn source<F>(&mut self, period: Duration, list: impl Fn() -> F + Send + Sync + 'static) -> &mut Self
    where
        F: Future<Output = Result<Vec<(String, T)>>> + Send,
    {
        self.awaited = None;
        self.reaches_outside = true;
        let targets = self.local_targets();
        let controller = self.name.clone();
        let random = self.declarations.environment.random.clone();
        self.declarations.outside_tasks.push(Box::pin(async move {
            let backoff = Backoff::exponential(Duration::from_millis(500), period);
            let mut failures = 0_u32;
            let mut log = LogOnce::default();
            loop {
                let began = Instant::now();
                let listed =
                    panics::catch_async(async { list_as_json(list()).await.map_err(|error| error.to_string()) }).await;
                let pause = match listed.unwrap_or_else(|panic| Err(format!("the source {panic}"))) {
                    Ok(items) => {
                        targets.fill(items, began);
                        failures = 0;
                        log.recover();
                        period
                    }
                    Err(error) => {
                        if log.is_new(()) {
                            tracing::error!(
                                controller,
                                "cannot list the Targets: {error}. Keeping the last list, and retrying"
                            );
                        }
                        failures = failures.saturating_add(1);
                        backoff.delay(failures, &random)
                    }
                };
                let _ = tokio::time::timeout(pause, targets.are_outdated(began)).await;
            }
        }));
        self
    }
}

async fn list_as_json<T: Serialize>(
    listing: impl Future<Output = Result<Vec<(String, T)>>>,
) -> Result<Vec<(String, Value)>> {
    let items = tokio::time::timeout(LISTING_TIMEOUT, listing).await??;
    items
        .into_iter()
        .map(|(id, item)| Ok((id, serde_json::to_value(item)?)))
        .collect()
}
