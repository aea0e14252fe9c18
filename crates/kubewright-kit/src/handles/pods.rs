use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use kubewright_runtime::{Direct, Error, Index, Pass, Reconciler, Result, Setup, WatchOptions, Watched};

use super::namespace_or_home;
use crate::Component;
use crate::build::{APP, INSTANCE, names};
use crate::decide::members;

/// The pods of the Target's workloads. A change to one that a pass has listed wakes the Target.
///
/// It only reads. [`PodLabels`](crate::PodLabels), [`PodExec`](crate::PodExec) and [`Evictions`](crate::Evictions) act on
/// its members, and each brings the right for that.
///
/// ```
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Pass, Result};
/// fn ready<T>(pods: &Pods, pass: &Pass<T>, db: &Component) -> Result<usize> {
///     Ok(pods.list(pass, db)?.iter().filter(|member| member.is_ready()).count())
/// }
/// ```
pub struct Pods {
    app: String,
    by_instance: Index<Pod>,
    all: Watched<Pod>,
}

/// A pod of a workload, as the pass saw it.
#[derive(Clone)]
pub struct Member(pub(super) Arc<Pod>);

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

    /// The pods of its namespace.
    pub(super) fn api<T>(&self, pass: &Pass<T>, pods: &Direct<Pod>) -> Result<Api<Pod>> {
        Ok(pods.namespaced(pass, namespace_or_home(pass, self.0.metadata.namespace.as_deref())?))
    }
}

impl Pods {
    /// `app` is what [`Component::new`] is given. Only the pods of that app are cached.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>, app: &str) -> Self {
        let instance = |pod: &Pod| pod.labels().get(INSTANCE).cloned().into_iter().collect();
        Self {
            app: names::fit(app),
            by_instance: setup.index(of_the_app(app), instance),
            all: setup.watches_with(of_the_app(app)),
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
}

/// Selects the pods of one app.
pub(super) fn of_the_app(app: &str) -> WatchOptions {
    WatchOptions::default().labels(format!("{APP}={}", names::fit(app)))
}
