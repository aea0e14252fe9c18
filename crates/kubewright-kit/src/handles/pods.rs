use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, EvictParams, ListParams, Preconditions};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use kubewright_runtime::{
    Child, Direct, Error, Fields, FieldsOptions, Index, Outcome, Pass, Reconciler, Result, Setup, WatchOptions, Watched,
};
use serde_json::json;

use super::{exec, has_code, namespace_or_home};
use crate::build::{APP, INSTANCE, names};
use crate::decide::members;
use crate::decide::rolling::{self, Step};
use crate::{Component, spec};

/// No watch tells when a budget allows an eviction again, or when an application has caught up.
const ASK_AGAIN: Duration = Duration::from_secs(2);

/// The pods of the Target's workloads. A change to one that a pass has listed wakes the Target.
///
/// ```
/// # use k8s_openapi::api::apps::v1::StatefulSet;
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Child, Outcome, Pass, Result};
/// async fn update<T>(pods: &Pods, pass: &Pass<T>, db: &Component, set: &Child<StatefulSet>) -> Result<Outcome> {
///     let mut members = pods.list(pass, db)?;
///     members.sort_by_key(|member| member.label("role") == Some("leader"));
///     let is_safe = |member: Member| async move {
///         let answer = pods.exec(pass, &member, "db", &["db", "may-stop"]).await?;
///         Ok(if answer.trim() == "yes" { Outcome::done() } else { Outcome::not_ready("NoQuorum", "a peer is behind") })
///     };
///     pods.roll(pass, set, &members, is_safe).await
/// }
/// ```
pub struct Pods {
    app: String,
    by_instance: Index<Pod>,
    all: Watched<Pod>,
    labels: Fields<Pod>,
    live: Direct<Pod>,
}

/// A pod of a workload, as the pass saw it.
#[derive(Clone)]
pub struct Member(Arc<Pod>);

/// It shows only the name, as a pod's variables may hold a password.
impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Member").field(&self.name()).finish()
    }
}

impl Member {
    /// Its name.
    pub fn name(&self) -> &str {
        self.0.metadata.name.as_deref().unwrap_or_default()
    }

    /// The value of one of its labels.
    pub fn label(&self, label: &str) -> Option<&str> {
        self.0.labels().get(label).map(String::as_str)
    }

    /// Whether it is ready, and is not being deleted.
    pub fn is_ready(&self) -> bool {
        members::is_ready(&self.0)
    }

    /// Whether this container ran when its node last reported. So it stays true on a node that is cut off.
    pub fn is_running(&self, container: &str) -> bool {
        let statuses = self
            .0
            .status
            .iter()
            .flat_map(|status| status.container_statuses.iter().flatten());
        let mut states = statuses
            .filter(|status| status.name == container)
            .filter_map(|status| status.state.as_ref());
        states.any(|state| state.running.is_some())
    }

    /// The revision of the workload's template that it was made from.
    pub fn revision(&self) -> Option<&str> {
        members::revision(&self.0)
    }

    /// The whole pod.
    pub fn pod(&self) -> &Pod {
        &self.0
    }
}

impl Pods {
    /// `app` is what [`Component::new`] is given. Only the pods of that app are cached.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>, app: &str) -> Self {
        let app = names::fit(app);
        let of_the_app = WatchOptions::default().labels(format!("{APP}={app}"));
        let instance = |pod: &Pod| pod.labels().get(INSTANCE).cloned().into_iter().collect();
        Self {
            app,
            by_instance: setup.index(of_the_app.clone(), instance),
            all: setup.watches_with(of_the_app.clone()),
            labels: setup.fields_with(of_the_app, FieldsOptions::default().force().retain(true)),
            // An API server before 1.35 asks for `get` on exec over WebSocket, and later ones ask for `create` too.
            live: setup.direct(["list", "create/eviction", "get/exec", "create/exec"]),
        }
    }

    /// The pods of one part, by name. Those that are being deleted are among them, as they may still run.
    pub fn list<T>(&self, pass: &Pass<T>, of: &Component) -> Result<Vec<Member>> {
        let selector = of.selector();
        if selector.get(APP) != Some(&self.app) {
            let problem = format!(
                "these `Pods` are for the app {}; give `Component::new` the same",
                self.app
            );
            return Err(Error::terminal(problem).reason("Misconfigured"));
        }
        let namespace = namespace_or_home(pass, of.namespace())?;
        let mut pods = match pass.key().namespace() {
            Some(home) if home != namespace => self.all.list_in(pass, namespace)?,
            _ => self.by_instance.lookup(pass, of.instance())?,
        };
        pods.retain(|pod| {
            let is_selected = selector
                .iter()
                .all(|(label, value)| pod.labels().get(label) == Some(value));
            is_selected && pod.namespace().as_deref() == Some(namespace) && members::is_made_by(pod, of.name())
        });
        pods.sort_by_key(|pod| pod.name_any());
        Ok(pods.into_iter().map(Member).collect())
    }

    /// Sets labels, even if somebody has changed them. Give all of a pod's in one call, as it removes those of earlier calls.
    pub async fn label<T>(&self, pass: &Pass<T>, member: &Member, labels: &[(&str, &str)]) -> Result<()> {
        let labels: BTreeMap<_, _> = labels.iter().copied().collect();
        Ok(self
            .labels
            .apply(pass, &member.0, json!({"metadata": {"labels": labels}}))
            .await?)
    }

    /// Runs a command and returns its standard output. It fails unless the command succeeds within ten seconds.
    ///
    /// The error holds neither the arguments nor what was printed, as those may be secret. In a plan, nothing is run and it fails.
    pub async fn exec<T>(&self, pass: &Pass<T>, member: &Member, container: &str, command: &[&str]) -> Result<String> {
        if pass.is_dry_run() {
            return Err(Error::waiting(
                "Planning",
                format!("a plan runs no command in the pod {}", member.name()),
            ));
        }
        let command = command.iter().map(|word| (*word).to_owned()).collect();
        exec::run(&self.api(pass, member)?, member.name(), container, command).await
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
        match self.api(pass, member)?.evict(member.name(), &params).await {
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

    fn api<T>(&self, pass: &Pass<T>, member: &Member) -> Result<Api<Pod>> {
        Ok(self
            .live
            .namespaced(pass, namespace_or_home(pass, member.0.metadata.namespace.as_deref())?))
    }
}
