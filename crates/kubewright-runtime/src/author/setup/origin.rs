//! Where the Targets come from, when their Rust type does not say.

use std::time::Duration;

use kube::core::ApiResource;
use kube::discovery::Scope;
use kubewright_internal::LogOnce;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Setup;
use crate::author::{Dynamic, External, Reconciler, Singleton};
use crate::model::{Backoff, KindInfo, Result, panics};
use crate::store::Source;

const LISTING_TIMEOUT: Duration = Duration::from_secs(300);

impl<R: Reconciler> Setup<R> {
    /// Returns the function that replaces the Targets, for a controller whose Targets no cluster stores.
    fn filler(&self) -> impl Fn(Vec<(String, Value)>) + Send + use<R> {
        let wakeups = self.wakeups.clone();
        let identity = self.declarations.identity.clone();
        move |items| {
            // There is no cache in a named shard, which leaves these Targets to the unnamed one.
            if let Some(targets) = wakeups.targets() {
                targets.fill(items, &identity);
            }
        }
    }

    pub(super) fn provide_singleton(&mut self) {
        let fill = self.filler();
        self.declarations
            .spawn(async move { fill(vec![(Singleton::key().name().to_owned(), Value::Null)]) });
    }
}

impl<R: Reconciler<Target = Dynamic>> Setup<R> {
    /// Names the Targets' kind. Call it first.
    pub fn target_kind(&mut self, kind: ApiResource, scope: Scope) -> &mut Self {
        self.targets = Source::new(KindInfo::dynamic(kind, &scope));
        self.awaited = None;
        self
    }
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static, R: Reconciler<Target = External<T>>> Setup<R> {
    /// Takes the Targets from an outside system: `list` returns every item with its ID, and is called every `period`.
    ///
    /// A new or changed item gets a pass. One that is no longer listed loses its children and actions. A listing that
    /// fails changes nothing. Every replica lists, so that a standby is ready to take over.
    pub fn source<F>(&mut self, period: Duration, list: impl Fn() -> F + Send + Sync + 'static) -> &mut Self
    where
        F: Future<Output = Result<Vec<(String, T)>>> + Send,
    {
        self.awaited = None;
        self.reaches_outside = true;
        let fill = self.filler();
        let controller = self.name.clone();
        let random = self.declarations.environment.random.clone();
        self.declarations.outside_tasks.push(Box::pin(async move {
            let backoff = Backoff::exponential(Duration::from_millis(500), period);
            let mut failures = 0_u32;
            let mut log = LogOnce::default();
            loop {
                let listed =
                    panics::catch_async(async { list_as_json(list()).await.map_err(|error| error.to_string()) }).await;
                let pause = match listed.unwrap_or_else(|panic| Err(format!("the source {panic}"))) {
                    Ok(items) => {
                        fill(items);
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
                tokio::time::sleep(pause).await;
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
