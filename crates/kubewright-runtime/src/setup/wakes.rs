//! Which Targets there are, and what wakes them beside what their passes own and read.

use std::time::Duration;

use kube::core::ApiResource;
use kube::discovery::Scope;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::Setup;
use crate::cache::{Role, Source};
use crate::controller::relay;
use crate::kind::KindInfo;
use crate::{Backoff, Dynamic, External, Key, Kind, Reconciler, Result, Trigger, WatchOptions};

const LISTING_TIMEOUT: Duration = Duration::from_secs(300);

impl<R: Reconciler> Setup<R> {
    /// Narrows or widens the watch of the Targets. One that stops matching is left as it is. Call it before `owns`.
    pub fn target_options(&mut self, options: WatchOptions) -> &mut Self {
        let source = options.or_whole_objects().source(self.target.kind.clone(), &mut self.wiring.problems);
        if !source.kind.stored || (source.fixed != self.target.fixed && !self.settings.children.is_empty()) {
            self.problem(
                "`target_options` is for a Target in the cluster, and comes after `target_kind` and before `owns`",
            );
        }
        self.target = source;
        self
    }

    /// Runs a pass for a change to a Target only if `passes(old, new)` holds. Its creation, its deletion, and changes to
    /// its finalizers and pause annotations always get one.
    pub fn target_filter(
        &mut self,
        passes: impl Fn(&R::Target, &R::Target) -> bool + Send + Sync + 'static,
    ) -> &mut Self {
        self.filter = Some(Box::new(move |old, new| Some(passes(&old.part()?, &new.part()?))));
        self
    }

    /// Wakes the Targets that `keys(old, new)` names when an object of the kind `K` is created, changed or deleted.
    ///
    /// A pass that reads through [`Watched`](crate::Watched) needs none of this.
    pub fn wake_on<K: Kind>(
        &mut self,
        options: WatchOptions,
        keys: impl Fn(Option<&K>, Option<&K>) -> Vec<Key> + Send + Sync + 'static,
    ) -> &mut Self {
        let (source, (sender, changes)) =
            (options.source(KindInfo::of::<K>(), &mut self.wiring.problems), mpsc::unbounded_channel());
        let cache = self.cache(source, Role::Mapper(sender), &[]);
        self.wiring.spawn(relay::map(changes, keys, cache, self.trigger()));
        self
    }

    /// A handle for waking Targets from outside a pass.
    pub fn trigger(&self) -> Trigger {
        self.trigger.clone()
    }
}

impl<R: Reconciler<Target = Dynamic>> Setup<R> {
    /// Names the Targets' kind. Call it first.
    pub fn target_kind(&mut self, kind: ApiResource, scope: Scope) -> &mut Self {
        (self.target, self.unsourced) = (Source::new(KindInfo::dynamic(kind, &scope)), false);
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
        let (trigger, identity, controller) = (self.trigger(), self.wiring.identity.clone(), self.name.clone());
        (self.unsourced, self.settings.reaches_outside) = (false, true);
        self.wiring.outside.push(Box::pin(async move {
            let (backoff, mut failures) = (Backoff::exponential(Duration::from_millis(500), period), 0_u32);
            loop {
                let listing = async {
                    let items = tokio::time::timeout(LISTING_TIMEOUT, list()).await??.into_iter();
                    Result::<_>::Ok(
                        items
                            .map(|(id, item)| Ok((id, serde_json::to_value(item)?)))
                            .collect::<serde_json::Result<_>>()?,
                    )
                };
                match listing.await {
                    Ok(items) => {
                        trigger.fill(items, &identity);
                        failures = 0;
                    }
                    Err(error) if failures == 0 => {
                        tracing::error!(
                            controller,
                            "cannot list the Targets: {error}. Keeping the last list, and retrying"
                        );
                        failures = 1;
                    }
                    Err(_) => failures = failures.saturating_add(1),
                }
                tokio::time::sleep(if failures == 0 { period } else { backoff.delay(failures) }).await;
            }
        }));
        self
    }
}
