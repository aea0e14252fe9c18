use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use kubewright_api::Grant;
use kubewright_internal::description::{Rule, is_dns_label, is_dns_subdomain};
use kubewright_internal::selector;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::assemble::Started;
use super::assemble::{ApiServer, Assembly, Scope, assemble, first_failure};
use super::ready::ReadyByDefault;
use super::{Monitor, conflicts, lineages, machine};
use crate::assignment::restarts::RestartPacing;
use crate::assignment::{self, Ability, Instance, LeaderElection, Shard, Share, Sharing};
use crate::author::handles::{Cached, Shared, WatchOptions};
use crate::author::{Declarations, Reconciler, Setup};
use crate::cluster::Cluster;
use crate::cluster::sites::AllowedServer;
use crate::controller::{Config, Controller, dispatch};
use crate::model::{Identity, Kind, KindInfo, RuntimeError, spelling};
use crate::store::ControllerId;
use crate::transport::Policy;

/// A set of controllers that share caches and a Lease.
///
/// ```no_run
/// # use kubewright_runtime::*;
/// # struct Greeter;
/// # impl Greeter { fn new(_: &mut Setup<Self>) -> Self { Self } }
/// # impl Reconciler for Greeter {
/// #     type Target = k8s_openapi::api::core::v1::Namespace;
/// #     async fn reconcile(&self, _: &Self::Target, _: &Pass<Self::Target>) -> Result<Outcome> { Ok(Outcome::done()) }
/// # }
/// # async fn embed() -> Result<(), Box<dyn std::error::Error>> {
/// let client = kube::Client::try_default().await?;
/// let shutdown = async { drop(tokio::signal::ctrl_c().await) };
/// Runtime::new("greeter", "example.com").controller("greeting", Greeter::new).run(client, shutdown).await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Runtime {
    pub(super) declarations: Declarations,
    pub(super) controllers: Vec<Config>,
    pub(super) ready_by_default: ReadyByDefault,
    scope: Scope,
    election: Option<LeaderElection>,
    /// Whether it ends when another instance of the operator runs in the cluster.
    pub(super) runs_alone: bool,
    grace: Duration,
    host: String,
    monitor: Monitor,
}

impl Runtime {
    /// `name` and `domain` are stored in the labels, annotations, finalizers and field managers of what the controllers
    /// write. Changing either later makes existing children look like a stranger's.
    pub fn new(name: &str, domain: &str) -> Self {
        let mut declarations = Declarations::new(Identity::new(name, domain), machine::environment());
        declarations.check_name("operator", name);
        if !is_dns_subdomain(domain) || !domain.contains('.') {
            declarations.problems.push(format!(
                "the domain `{domain}` must be a lowercase DNS name, such as example.com"
            ));
        }
        Self {
            declarations,
            controllers: Vec::new(),
            ready_by_default: ReadyByDefault::default(),
            scope: Scope::default(),
            election: None,
            runs_alone: false,
            grace: Duration::from_secs(10),
            host: "the configured address".to_owned(),
            monitor: Monitor::new(),
        }
    }

    /// Adds a controller. `new` declares its handles and builds it. Its name is stored on children, which it takes back
    /// if it is [renamed](Setup::renamed_from).
    pub fn controller<R: Reconciler>(mut self, name: &str, new: impl FnOnce(&mut Setup<R>) -> R) -> Self {
        self.declarations.check_name("controller", name);
        let mut setup = Setup::new(self.declarations, ControllerId(self.controllers.len()), name);
        let reconciler = new(&mut setup);
        let companions = std::mem::take(&mut setup.companions);
        let controller;
        (self.declarations, controller) = setup.finish(reconciler);
        self.add(controller);
        for (name, build) in companions {
            let is_there = |other: &Config| other.is_a_companion && other.definition.name == name;
            if !self.controllers.iter().any(is_there) {
                self.declarations.check_name("controller", &name);
                let companion;
                (self.declarations, companion) = build(self.declarations, ControllerId(self.controllers.len()));
                self.add(Config {
                    is_a_companion: true,
                    ..companion
                });
            }
        }
        self
    }

    fn add(&mut self, controller: Config) {
        self.ready_by_default.withdraw(&mut self.controllers);
        self.declarations.problems.extend(
            self.controllers
                .iter()
                .filter_map(|other| conflicts::between(other, &controller)),
        );
        self.controllers.push(controller);
        lineages::settle(&mut self.controllers, &self.declarations.identity);
        self.ready_by_default
            .assign(&mut self.controllers, &mut self.declarations);
    }

    /// A cache to read outside passes. It shares the watch of any controller that asks for the same objects.
    pub fn cache<K: Kind>(&mut self, options: WatchOptions) -> Cached<K> {
        self.declarations.cached(&options)
    }

    /// Limits the controllers to this namespace, and to any others that are named. The default is the whole cluster.
    pub fn namespace(mut self, namespace: &str) -> Self {
        if !is_dns_label(namespace) {
            self.declarations
                .problems
                .push(format!("`{namespace}` is not the name of a namespace"));
        }
        self.scope.namespaces.insert(namespace.to_owned());
        self
    }

    /// Adds the namespaces that match this label selector, as they gain and lose their labels.
    pub fn namespace_selector(mut self, selector: &str) -> Self {
        let options = WatchOptions::default().labels(selector).metadata_only();
        let source = self.declarations.source(KindInfo::of::<Namespace>(), &options);
        self.scope.selected_namespaces = Some(self.declarations.watch(source, &[]));
        self
    }

    /// Limits every controller to the Targets that match this label selector.
    pub fn selector(mut self, selector: &str) -> Self {
        match selector::parse(selector) {
            Ok(selector) => self.scope.selector = selector,
            Err(problem) => self.declarations.problems.push(problem),
        }
        self
    }

    /// Turns off the [switchable](WatchOptions::switchable) watches of a resource, such as `secrets` or `cronjobs.batch`.
    pub fn no_watch(mut self, resource: &str) -> Self {
        self.scope.unwatched.insert(resource.to_owned());
        self
    }

    /// Takes only the Targets labelled `<domain>/shard=<name>`, or with `None`, those without that label. Every
    /// process must call this, or none.
    ///
    /// A named shard adds `.<name>` to the Lease's name, and leaves `Singleton` and `External` Targets to the unnamed one.
    pub fn shard(mut self, name: Option<&str>) -> Self {
        if let Some(name) = name.filter(|name| !is_dns_label(name)) {
            let rule = "at most 63 lowercase letters, digits and dashes";
            self.declarations
                .problems
                .push(format!("the shard name `{name}` must be {rule}"));
        }
        self.scope.shard = Some(Shard::new(&self.declarations.identity, name));
        self
    }

    /// Allows Targets to name this server in a kubeconfig: `10.0.0.1:6443`, or `*.clusters.example.com` for port 443.
    /// `*` is any server. Until this is called, none is dialled.
    pub fn remote_server(mut self, server: &str) -> Self {
        match AllowedServer::parse(server) {
            Ok(server) => self.declarations.dialer.allowed.push(server),
            Err(problem) => self.declarations.problems.push(problem),
        }
        self
    }

    /// Like [`Setup::shared`], for state that several controllers or hooks use. No controller waits for it to start.
    pub fn shared<T, F>(&mut self, name: &str, build: impl Fn() -> F + Send + Sync + 'static) -> Shared<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = crate::Result<T>> + Send + 'static,
    {
        self.declarations.shared(name, build)
    }

    /// Reconciles only while this process holds a Lease. Standbys keep their caches warm.
    pub fn leader_election(mut self, election: LeaderElection) -> Self {
        self.declarations.problems.extend(election.problem());
        self.declarations.grants.push(LeaderElection::grant());
        self.election = Some(election);
        self
    }

    /// Sets the pace of the restarts that a new build causes. Every replica and shard should have the same.
    pub fn restart_pacing(mut self, pacing: RestartPacing) -> Self {
        self.declarations.problems.extend(pacing.problems());
        self.scope.restart_pacing = pacing;
        self
    }

    /// How long running passes, and the final steps of actions, get to end after `shutdown`. The default is 10 seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.grace = timeout;
        self
    }

    /// The API server's address, for messages and the `host` label. A client does not reveal it.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.host = host.into();
        self
    }

    /// Adds an RBAC rule that no handle implies, which also allows such requests through [`Monitor::client`].
    pub fn grant(mut self, grant: Grant) -> Self {
        self.declarations.grants.push(grant);
        self
    }

    /// Every RBAC rule that the runtime needs, as it is configured so far.
    pub fn grants(&self) -> &[Grant] {
        &self.declarations.grants
    }

    /// Reports every mistake in the setup. [`run`](Self::run) does so too.
    pub fn check(&self) -> Result<(), RuntimeError> {
        let mut problems = self.declarations.problems.clone();
        let remote = self
            .declarations
            .remote_rules
            .iter()
            .flat_map(|site| site.rules.iter().cloned());
        let rules = self.grants().iter().cloned().map(Rule::from).chain(remote);
        problems.extend(BTreeSet::from_iter(rules.flat_map(|rule| spelling::mistakes_in(&rule))));
        let switches = self.grants().iter().filter_map(|it| Rule::from(it.clone()).switch);
        let switches = BTreeSet::from_iter(switches);
        for resource in self.scope.unwatched.difference(&switches) {
            problems.push(format!(
                "the watch of `{resource}` cannot be turned off; those that can are {:?}",
                Vec::from_iter(&switches)
            ));
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(RuntimeError(problems.join("\n")))
        }
    }

    /// A view of the runtime's state that stays valid while it runs.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// The Lease that this process competes for.
    fn lease(&self) -> Option<LeaderElection> {
        let mut election = self.election.clone()?.for_shard(self.scope.shard.as_ref());
        election.annotations = self.instance().lease_annotations();
        Some(election)
    }

    fn instance(&self) -> Instance {
        let is_namespaced = |config: &Config| config.definition.origin.is_cluster() && config.targets.kind.namespaced;
        let is_confined = self.scope.selected_namespaces.is_none() && self.controllers.iter().all(is_namespaced);
        Instance {
            operator: self.declarations.identity.name.clone(),
            domain: self.declarations.identity.domain.clone(),
            namespaces: self.scope.namespaces.iter().filter(|_| is_confined).cloned().collect(),
            lease: self.election.clone().map(|it| (it.namespace, it.name)),
        }
    }

    /// Starts the watches and the background tasks, but no pass.
    pub(super) fn start(
        mut self,
        client: kube::Client,
        policy: Policy,
        share: Option<Arc<Share>>,
    ) -> Result<Assembly, RuntimeError> {
        self.check()?;
        self.scope.share.clone_from(&share);
        let lease = self.lease().map(|election| election.name);
        let server = ApiServer {
            client,
            host: self.host,
            policy,
        };
        let assembly = assemble(self.declarations, self.controllers, self.scope, server)
            .map_err(|error| RuntimeError(error.to_string()))?;
        let Assembly {
            cluster, controllers, ..
        } = &assembly;
        self.monitor.started.set(Started {
            cluster: cluster.clone(),
            controllers: controllers.clone(),
            lease,
            share,
        });
        Ok(assembly)
    }

    /// Runs until `shutdown` completes, then lets running passes end and releases the Lease.
    ///
    /// Trouble with the cluster is logged and retried. It fails only on a mistake in the setup, if `Shared` state
    /// cannot be built, or if one of its own tasks dies.
    pub async fn run(self, client: kube::Client, shutdown: impl Future<Output = ()>) -> Result<(), RuntimeError> {
        let lease = self.lease();
        let lone_instance = self.runs_alone.then(|| self.instance());
        let grace = self.grace;
        let leadership = self.monitor.leadership.clone();
        let stop = CancellationToken::new();
        let sharing = lease.as_ref().is_some_and(|it| it.shares_slots).then(|| Sharing {
            share: Arc::default(),
            term: Arc::default(),
            grace,
            stop: stop.clone(),
        });
        let may_work = sharing.as_ref().map_or(&leadership, |sharing| &sharing.term).clone();
        let share = sharing.as_ref().map(|sharing| sharing.share.clone());
        let Assembly {
            cluster,
            controllers,
            mut background,
        } = self.start(client, Policy::live(may_work.clone()), share)?;
        let release = CancellationToken::new();
        let alone = CancellationToken::new();
        let mut election = JoinSet::new();
        let ability = Ability::default();
        background.spawn(follow_ability(cluster.clone(), controllers.clone(), ability.clone()).map(Ok));
        let lead = assignment::lead(lease, cluster.clone(), leadership, sharing, ability, release.clone());
        election.spawn({
            let (alone, release) = (alone.clone(), release.clone());
            async move {
                if release.run_until_cancelled(alone.cancelled()).await.is_some() {
                    lead.await;
                }
            }
        });
        let another_instance = async {
            let Some(instance) = lone_instance else {
                alone.cancel();
                return std::future::pending().await;
            };
            instance.watch_for_others(&cluster, &alone).await
        };
        let mut dispatchers = JoinSet::new();
        for controller in controllers {
            dispatchers.spawn(dispatch(controller, may_work.clone(), stop.clone(), grace));
        }

        let death = tokio::select! {
            () = shutdown => None,
            refusal = another_instance => Some(refusal),
            failure = first_failure(&mut background) => Some(failure),
            Some(ended) = election.join_next() => Some(format!("leader election ended: {ended:?}")),
            Some(ended) = dispatchers.join_next() => Some(format!("a controller ended: {ended:?}")),
        };
        // The Lease is released last, so that no standby starts while a pass of ours may still be writing.
        stop.cancel();
        while dispatchers.join_next().await.is_some() {}
        cluster.events.flush().await;
        release.cancel();
        election.join_next().await;
        death.map_or(Ok(()), |death| Err(RuntimeError(death)))
    }
}

async fn follow_ability(cluster: Arc<Cluster>, controllers: Vec<Arc<Controller>>, ability: Ability) {
    let each = controllers
        .iter()
        .map(|it| it.prepared().map(|()| ability.partial.cancel()));
    join_all(each).await;
    cluster.crds.current().await;
    ability.whole.cancel();
}
