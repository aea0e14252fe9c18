//! What the setups of all controllers add up to.

use std::sync::Arc;

use futures::FutureExt;
use kubewright_api::Grant;
use kubewright_internal::description::{RemoteRules, Rule, ShippedKind, is_dns_label};

use super::handles::{Cached, Shared, Task, WatchOptions};
use crate::cluster::sites::Dialer;
use crate::model::crd_fields::Expected;
use crate::model::{Environment, Identity, Kind, KindInfo, Later, Result};
use crate::store::{CachePlan, Caches, Coverage, Source};

/// The longest operator or controller name, which leaves room for the suffixes of the names derived from it.
const NAME_LIMIT: usize = 43;

pub(crate) struct Declarations {
    pub(crate) identity: Arc<Identity>,
    pub(crate) environment: Environment,
    pub(crate) cache_plan: CachePlan,
    /// The caches, once the runtime has started. They are for the handles that are used outside a pass.
    pub(crate) caches: Later<Caches>,
    pub(crate) grants: Vec<Grant>,
    pub(crate) remote_rules: Vec<RemoteRules>,
    pub(crate) shipped_kinds: Vec<ShippedKind>,
    pub(crate) dialer: Dialer,
    /// What the operator's own CRDs should have.
    pub(crate) crds: Vec<Expected>,
    /// Mistakes in the setup. They are collected, so that the author sees all of them at once.
    pub(crate) problems: Vec<String>,
    pub(crate) tasks: Vec<Task>,
    /// The tasks that may reach outside the cluster. A plan does not start them unless the author allows it.
    pub(crate) outside_tasks: Vec<Task>,
}

impl Declarations {
    pub(crate) fn new(identity: Identity, environment: Environment) -> Self {
        Self {
            identity: Arc::new(identity),
            environment,
            cache_plan: CachePlan::default(),
            caches: Later::default(),
            grants: Vec::new(),
            remote_rules: Vec::new(),
            shipped_kinds: Vec::new(),
            dialer: Dialer::default(),
            crds: Vec::new(),
            problems: Vec::new(),
            tasks: Vec::new(),
            outside_tasks: Vec::new(),
        }
    }

    /// The source that `options` describe for a kind.
    pub(crate) fn source(&mut self, kind: KindInfo, options: &WatchOptions) -> Source {
        options.source(kind, &mut self.problems)
    }

    /// Plans a cache for `source`, with the right to watch it and to use these other verbs on what it holds.
    pub(crate) fn watch(&mut self, source: Source, verbs: &[&str]) -> Arc<Source> {
        self.grant(&source, "", &[&["list", "watch"], verbs].concat());
        self.cache_plan.add(source)
    }

    /// Grants these verbs wherever `source` reaches, on its kind or on a subresource such as `/status`.
    pub(crate) fn grant(&mut self, source: &Source, subresource: &str, verbs: &[&str]) {
        self.grants.push(grant_for(source, subresource, verbs));
    }

    pub(super) fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.push(task.map(Ok).boxed());
    }

    pub(crate) fn cached<K: Kind>(&mut self, options: &WatchOptions) -> Cached<K> {
        let source = self.source(KindInfo::of::<K>(), options);
        if source.metadata_only {
            let fix = "add the option `whole_objects`, and a selector to keep it small";
            self.problems
                .push(format!("the cache of {} would hold only metadata; {fix}", source.kind));
        }
        Cached::new(self.watch(source, &[]), self.caches.clone())
    }

    pub(crate) fn shared<T, F>(&mut self, name: &str, build: impl Fn() -> F + Send + Sync + 'static) -> Shared<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (shared, building) = Shared::built_by(name, build, self.environment.random.clone());
        self.outside_tasks.push(building);
        shared
    }

    /// `what` is `operator` or `controller`.
    pub(crate) fn check_name(&mut self, what: &str, name: &str) {
        if !is_dns_label(name) || name.len() > NAME_LIMIT || !name.starts_with(char::is_alphabetic) {
            let rule = format!("at most {NAME_LIMIT} lowercase letters, digits and dashes, starting with a letter");
            self.problems.push(format!("the {what} name `{name}` must be {rule}"));
        }
    }
}

/// These verbs wherever `source` reaches.
pub(super) fn grant_for(source: &Source, subresource: &str, verbs: &[&str]) -> Grant {
    let api = &source.kind.api;
    let grant = Grant::new(
        &api.group,
        &format!("{}{subresource}", api.plural),
        verbs.iter().copied(),
    );
    let grant = match source.coverage {
        Coverage::OperatorNamespaces => grant,
        Coverage::OwnNamespace => grant.in_own_namespace(),
        Coverage::WholeCluster | Coverage::Namespace(_) | Coverage::Local => grant.cluster_wide(),
    };
    let switch = source.is_switchable.then(|| source.kind.resource());
    Rule { switch, ..grant.into() }.into()
}
