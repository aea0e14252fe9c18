use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, EvictParams, ListParams, Preconditions};
use kube::core::Selector;
use kubewright_runtime::{Child, Direct, Error, Outcome, Pass, Reconciler, Result, Setup};

use super::pods::Member;
use super::{has_code, namespace_or_home};
use crate::decide::members;
use crate::decide::rolling::{self, Step};
use crate::spec;

/// No watch tells when a budget allows an eviction again, or when an application has caught up.
const ASK_AGAIN: Duration = Duration::from_secs(2);

/// Evicts the pods that [`Pods`](crate::Pods) lists, singly or to update them in order. It brings the right to evict pods.
///
/// ```
/// # use k8s_openapi::api::apps::v1::StatefulSet;
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Child, Outcome, Pass, Result};
/// async fn update<T>(evictions: &Evictions, pass: &Pass<T>, set: &Child<StatefulSet>, mut members: Vec<Member>) -> Result<Outcome> {
///     members.sort_by_key(|member| member.label("role") == Some("leader"));
///     evictions.roll(pass, set, &members, |_| async { Ok(Outcome::done()) }).await
/// }
/// ```
pub struct Evictions {
    live: Direct<Pod>,
}

impl Evictions {
    /// The handle for all of a controller's evictions.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self {
            live: setup.direct(["list", "create/eviction"]),
        }
    }

    /// Evicts this very pod, and no later one of its name. While a disruption budget forbids that, the outcome is not ready.
    /// It never prunes.
    pub async fn evict<T>(&self, pass: &Pass<T>, member: &Member) -> Result<Outcome> {
        let this_one = Preconditions {
            uid: member.0.uid(),
            resource_version: None,
        };
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(this_one)),
            ..EvictParams::default()
        };
        match member.api(pass, &self.live)?.evict(member.name(), &params).await {
            Ok(_) => pass.event("Evicted", format!("evicted the pod {}", member.name())),
            // It has gone already, or has been replaced.
            Err(error) if has_code(&error, &[404, 409]) => {}
            Err(kube::Error::Api(refusal)) if refusal.code == 429 => {
                let message = format!("the pod {} must wait: {}", member.name(), refusal.message);
                return Ok(Outcome::not_ready("EvictionRefused", message).recheck_after(ASK_AGAIN));
            }
            Err(error) => return Err(error.into()),
        }
        // The pod has yet to stop, and a pass that returns here may have more to declare.
        Ok(Outcome::done().without_pruning())
    }

    /// Takes one step of updating a StatefulSet whose strategy is `OnDelete`. The outcome is not ready until all are taken.
    ///
    /// `members` are all of its pods, in the order in which they should restart. One is evicted only if `is_safe` is done; its
    /// outcome is returned otherwise. An old pod that is not ready goes first, and any other only while all are ready.
    pub async fn roll<T, F>(
        &self,
        pass: &Pass<T>,
        set: &Child<StatefulSet>,
        members: &[Member],
        is_safe: impl FnOnce(Member) -> F,
    ) -> Result<Outcome>
    where
        F: Future<Output = Result<Outcome>>,
    {
        let set = set.object()?;
        let strategy = spec::of(&set).update_strategy.and_then(|strategy| strategy.type_);
        if strategy.as_deref() != Some("OnDelete") {
            let problem = format!(
                "Kubernetes updates the StatefulSet {} too; set its update strategy to OnDelete",
                set.name_any()
            );
            return Err(Error::terminal(problem).reason("Misconfigured"));
        }
        let updating = |message| Outcome::not_ready("Updating", message);
        let next = match rolling::next_step(&set, members.iter().map(Member::pod)) {
            Step::Nothing => return Ok(Outcome::done()),
            Step::Wait(why) => return Ok(updating(why)),
            Step::Restart(pod) => Member(Arc::new(pod.clone())),
        };
        let verdict = is_safe(next.clone()).await?;
        if !verdict.is_done() {
            return Ok(verdict.and(Outcome::done().without_pruning().recheck_after(ASK_AGAIN)));
        }
        let restarting = updating(format!("waiting for the pod {} to stop", next.name()));
        // The cache may not show the last eviction yet. When it does, the Target is woken.
        if !self.are_unchanged(pass, &set, members).await? {
            return Ok(restarting.recheck_after(ASK_AGAIN));
        }
        Ok(self.evict(pass, &next).await?.and(restarting))
    }

    async fn are_unchanged<T>(&self, pass: &Pass<T>, set: &StatefulSet, members: &[Member]) -> Result<bool> {
        let selector = Selector::try_from(spec::of(set).selector)?;
        let api = self
            .live
            .namespaced(pass, namespace_or_home(pass, set.metadata.namespace.as_deref())?);
        let live = api.list(&ListParams::default().labels_from(&selector)).await?;
        let state = |pod: &Pod| {
            (
                pod.uid(),
                members::is_ready(pod),
                pod.metadata.deletion_timestamp.is_some(),
            )
        };
        Ok(members
            .iter()
            .all(|member| live.iter().any(|pod| state(pod) == state(member.pod()))))
    }
}
