use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, EvictParams, ListParams, PostParams, Preconditions};
use kube::core::Selector;
use kubewright_internal::restarts::UPDATING;
use kubewright_runtime::{Child, Direct, Error, Handle, Outcome, Pass, Reconciler, Result, Setup};

use super::pods::Member;
use super::{has_code, namespace_or_home};
use crate::decide::rolling::{self, Step};
use crate::decide::{members, replacement};
use crate::spec;

/// No watch tells when a budget allows an eviction again, or when an application has caught up.
const ASK_AGAIN: Duration = Duration::from_secs(2);
/// Nor does one tell when a missing PriorityClass arrives, or a quota is raised.
const TRY_AGAIN: Duration = Duration::from_secs(15);

/// Evicts the pods that [`Pods`](crate::Pods) lists, singly or to update them in order. A pod is evicted only after a dry run
/// has shown that its replacement would be admitted. So it brings the rights to evict pods, and to create them.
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
    stateful_sets: Direct<StatefulSet>,
    replica_sets: Direct<ReplicaSet>,
}

impl<R: Reconciler> Handle<R> for Evictions {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl Evictions {
    /// The handle for all of a controller's evictions.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self {
            live: setup.direct(["list", "create", "create/eviction"]),
            stateful_sets: setup.direct(["get"]),
            replica_sets: setup.direct(["get"]),
        }
    }

    /// Evicts this very pod, and no later one of its name. While a disruption budget forbids that, or its StatefulSet or
    /// ReplicaSet could not replace it, the outcome is not ready. It never prunes.
    pub async fn evict<T>(&self, pass: &Pass<T>, member: &Member) -> Result<Outcome> {
        if let Some(new) = self.replacement_of(pass, member.pod()).await? {
            let admitted = self.try_out(pass, member.pod().namespace(), &new, Some(member)).await?;
            if !admitted.is_done() {
                return Ok(admitted);
            }
        }
        self.evict_now(pass, member).await
    }

    async fn replacement_of<T>(&self, pass: &Pass<T>, pod: &Pod) -> Result<Option<Pod>> {
        let (name, namespace) = (
            pod.name_any(),
            namespace_or_home(pass, pod.metadata.namespace.as_deref())?,
        );
        let Some(owner) = pod.owner_references().iter().find(|it| it.controller == Some(true)) else {
            return Ok(None);
        };
        Ok(match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "StatefulSet") => {
                let set = self
                    .stateful_sets
                    .namespaced(pass, namespace)
                    .get_opt(&owner.name)
                    .await?;
                set.map(|set| replacement::of_stateful_set(&set, &name))
            }
            ("apps/v1", "ReplicaSet") => {
                let set = self
                    .replica_sets
                    .namespaced(pass, namespace)
                    .get_opt(&owner.name)
                    .await?;
                let template = set.and_then(|set| spec::template_of(&set));
                template.map(|template| replacement::of_template(template, &name, Some(owner.clone())))
            }
            _ => None,
        })
    }

    /// It is done if `new` would be admitted once `old` has gone.
    async fn try_out<T>(
        &self,
        pass: &Pass<T>,
        namespace: Option<String>,
        new: &Pod,
        old: Option<&Member>,
    ) -> Result<Outcome> {
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let api = self
            .live
            .namespaced(pass, namespace_or_home(pass, namespace.as_deref())?);
        let refusal = match api.create(&dry_run, new).await {
            Ok(_) => return Ok(Outcome::done()),
            // The API server looks at the name last, after validation and admission.
            Err(kube::Error::Api(refusal)) if refusal.reason == "AlreadyExists" => return Ok(Outcome::done()),
            Err(kube::Error::Api(refusal)) => refusal.message,
            Err(error) => return Err(error.into()),
        };
        let name = new.name_any();
        let message = match old {
            Some(old) if replacement::fits_once_gone(&refusal, old.pod()) => return Ok(Outcome::done()),
            Some(_) => format!("the pod {name} is not restarted, as its replacement would be refused: {refusal}"),
            None => format!("the pod {name} cannot be created: {refusal}"),
        };
        Ok(Outcome::not_ready("PodRefused", message).recheck_after(TRY_AGAIN))
    }

    async fn evict_now<T>(&self, pass: &Pass<T>, member: &Member) -> Result<Outcome> {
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
                let mut message = format!("the pod {} must wait: {}", member.name(), refusal.message);
                // Only a cause names the budget, and says what it lacks.
                for cause in refusal.details.iter().flat_map(|details| &details.causes) {
                    message = format!("{message} {}", cause.message);
                }
                return Ok(Outcome::not_ready("EvictionRefused", message).recheck_after(ASK_AGAIN));
            }
            Err(error) => return Err(error.into()),
        }
        // The pod has yet to stop, and a pass that returns here may have more to declare.
        Ok(Outcome::done().without_pruning())
    }

    /// Takes one step of updating a StatefulSet whose strategy is `OnDelete`. The outcome is not ready until all are taken.
    ///
    /// `members` are all of its pods, in the order in which they should restart. One is evicted only if its replacement would be
    /// admitted, and then `is_safe` is done; its outcome is returned otherwise. An old pod that is not ready goes first, and any
    /// other only while all have been ready for `minReadySeconds`.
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
        let updating = |message| Outcome::not_ready(UPDATING, message);
        let next = match rolling::next_step(&set, members.iter().map(Member::pod)) {
            Step::Nothing => return Ok(Outcome::done()),
            Step::Wait(why) => return Ok(updating(why)),
            Step::Missing(name, why) => {
                let new = replacement::of_stateful_set(&set, &name);
                let admitted = self.try_out(pass, set.namespace(), &new, None).await?;
                return Ok(admitted.and(why.map_or_else(Outcome::done, updating)));
            }
            Step::Restart(pod) => Member(Arc::new(pod.clone())),
        };
        // This comes first, as the hook may begin a failover.
        let new = replacement::of_stateful_set(&set, next.name());
        let admitted = self.try_out(pass, set.namespace(), &new, Some(&next)).await?;
        if !admitted.is_done() {
            return Ok(admitted);
        }
        let verdict = is_safe(next.clone()).await?;
        if !verdict.is_done() {
            return Ok(verdict.and(Outcome::done().without_pruning().recheck_after(ASK_AGAIN)));
        }
        let restarting = updating(format!("waiting for the pod {} to stop", next.name()));
        // The cache may not show the last eviction yet. When it does, the Target is woken.
        if !self.are_unchanged(pass, &set, members).await? {
            return Ok(restarting.recheck_after(ASK_AGAIN));
        }
        Ok(self.evict_now(pass, &next).await?.and(restarting))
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
