use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::Selector;
use kubewright_api::Grant;
use kubewright_internal::description::{Finalizer, is_dns_label, is_dns_subdomain};
use kubewright_internal::selector;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::cache::scope::Scope;
use crate::cache::{Caches, Role};
use crate::client::{Access, Stack};
use crate::controller::{Controller, StatusRole, dispatch};
use crate::events::Recorder;
use crate::identity::Identity;
use crate::kind::{KindInfo, qualify};
use crate::leader::{self, Leadership};
use crate::shard::Shard;
use crate::stage::{Stage, Staging};
use crate::wiring::Wiring;
use crate::{Cached, Kind, LeaderElection, Monitor, Reconciler, RuntimeError, Setup, Shared, WatchOptions};

/// What a running runtime's tasks share.
pub(crate) struct Core {
    pub(crate) identity: Arc<Identity>,
    pub(crate) caches: Caches,
    pub(crate) stack: Arc<Stack>,
    /// Through the stack, and only for the leader.
    pub(crate) client: kube::Client,
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) events: Recorder,
}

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
    wiring: Wiring,
    controllers: Vec<Controller>,
    scope: Scope,
    selector: Selector,
    shard: Option<Shard>,
    election: Option<LeaderElection>,
    grace: Duration,
    host: String,
    monitor: Monitor,
}

impl Runtime {
    /// `name` and `domain` are stored in the labels, annotations, finalizers and field managers of what the controllers
    /// write. Changing either later makes existing children look like a stranger's.
    pub fn new(name: &str, domain: &str) -> Self {
        let mut wiring = Wiring::new(Identity::new(name, domain));
        wiring.check_name("operator", name);
        if !is_dns_subdomain(domain) || !domain.contains('.') {
            wiring.problems.push(format!("the domain `{domain}` must be a lowercase DNS name, such as example.com"));
        }
        Self {
            wiring,
            controllers: Vec::new(),
            scope: Scope::default(),
            selector: Selector::default(),
            shard: None,
            election: None,
            grace: Duration::from_secs(10),
            host: "the configured address".to_owned(),
            monitor: Monitor::new(),
        }
    }

    /// Adds a controller. `new` declares its handles and builds it. Like the operator's, its name is stored on children.
    pub fn controller<R: Reconciler>(mut self, name: &str, new: impl FnOnce(&mut Setup<R>) -> R) -> Self {
        self.wiring.check_name("controller", name);
        let mut setup = Setup::new(self.wiring, self.controllers.len(), name);
        let reconciler = new(&mut setup);
        let (wiring, controller) = setup.finish(reconciler);
        self.wiring = wiring;
        self.wiring.problems.extend(self.controllers.iter().filter_map(|other| clash(other, &controller)));
        self.controllers.push(controller);
        self
    }

    /// A cache to read outside passes. It shares the watch of any controller that asks for the same objects.
    pub fn cache<K: Kind>(&mut self, options: WatchOptions) -> Cached<K> {
        let source = options.source(KindInfo::of::<K>(), &mut self.wiring.problems);
        if source.metadata_only {
            let fix = "add the option `whole_objects`, and a selector to keep it small";
            self.wiring.problems.push(format!("the cache of {} would hold only metadata; {fix}", source.kind));
        }
        Cached::new(self.wiring.cache(source, &[]))
    }

    /// Limits the controllers to this namespace, and to any others that are named. The default is the whole cluster.
    pub fn namespace(mut self, namespace: &str) -> Self {
        if !is_dns_label(namespace) {
            self.wiring.problems.push(format!("`{namespace}` is not the name of a namespace"));
        }
        self.scope.named.insert(namespace.to_owned());
        self
    }

    /// Adds the namespaces that match this label selector, as they gain and lose their labels.
    pub fn namespace_selector(mut self, selector: &str) -> Self {
        let options = WatchOptions::default().labels(selector).metadata_only();
        let source = options.source(KindInfo::of::<Namespace>(), &mut self.wiring.problems);
        self.scope.selected = Some(self.wiring.cache(source, &[]));
        self
    }

    /// Limits every controller to the Targets that match this label selector.
    pub fn selector(mut self, selector: &str) -> Self {
        self.selector =
            selector::parse(selector).map_err(|problem| self.wiring.problems.push(problem)).unwrap_or_default();
        self
    }

    /// Takes only the Targets labelled `<domain>/shard=<name>`, or with `None`, those without that label. Every
    /// process must call this, or none.
    ///
    /// A named shard adds `.<name>` to the Lease's name, and leaves `Singleton` and `External` Targets to the unnamed one.
    pub fn shard(mut self, name: Option<&str>) -> Self {
        if let Some(name) = name.filter(|name| !is_dns_label(name)) {
            let rule = "at most 63 lowercase letters, digits and dashes";
            self.wiring.problems.push(format!("the shard name `{name}` must be {rule}"));
        }
        self.shard = Some(Shard::new(&self.wiring.identity, name));
        self
    }

    /// Like [`Setup::shared`], for state that several controllers or hooks use. No controller waits for it to start.
    pub fn shared<T, F>(&mut self, name: &str, build: impl Fn() -> F + Send + Sync + 'static) -> Shared<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = crate::Result<T>> + Send + 'static,
    {
        self.wiring.shared(name, build)
    }

    /// Reconciles only while this process holds a Lease. Standbys keep their caches warm.
    pub fn leader_election(mut self, election: LeaderElection) -> Self {
        self.wiring.problems.extend(election.problem());
        self.wiring.grants.push(LeaderElection::grant());
        self.election = Some(election);
        self
    }

    /// How long running passes get to end after `shutdown`. The default is 10 seconds.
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
        self.wiring.grants.push(grant);
        self
    }

    /// Every RBAC rule that the runtime needs, as it is configured so far.
    pub fn grants(&self) -> &[Grant] {
        &self.wiring.grants
    }

    /// The finalizers that the controllers add. The result is not public API.
    #[doc(hidden)]
    pub fn finalizers(&self) -> Vec<Finalizer> {
        let each = self.controllers.iter().filter(|controller| controller.kind().stored).flat_map(|controller| {
            let resource = qualify(&controller.kind().api.plural, &controller.kind().api.group);
            controller
                .settings
                .all_finalizers()
                .map(move |name| Finalizer { name: name.clone(), resource: resource.clone() })
        });
        each.collect()
    }

    /// Reports every mistake in the setup. [`run`](Self::run) does so too.
    pub fn check(&self) -> Result<(), RuntimeError> {
        if self.wiring.problems.is_empty() { Ok(()) } else { Err(RuntimeError(self.wiring.problems.join("\n"))) }
    }

    /// A view of the runtime's state that stays valid while it runs.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Starts the caches, and leaves it to the caller to run passes. The result is not public API.
    #[doc(hidden)]
    pub fn stage(self, client: kube::Client, staging: Staging) -> Result<Stage, RuntimeError> {
        self.start(client, Some(staging))
    }

    /// The Lease that this process competes for.
    fn lease(&self) -> Option<LeaderElection> {
        let mut lease = self.election.clone()?;
        lease.name.extend(self.shard.iter().flat_map(|shard| &shard.name).flat_map(|name| [".", name]));
        Some(lease)
    }

    fn start(self, client: kube::Client, staging: Option<Staging>) -> Result<Stage, RuntimeError> {
        self.check()?;
        let lease = self.lease();
        let Self {
            wiring: Wiring { identity, mut caches, grants, mut tasks, outside, .. },
            mut controllers,
            monitor,
            ..
        } = self;
        if let Some(shard) = &self.shard {
            let children = controllers.iter().flat_map(|controller| &controller.settings.children);
            children.for_each(|children| children.cache.narrow(shard.selector()));
            controllers.retain(|controller| controller.kind().stored || shard.name.is_none());
        }
        let attach = |controller: Controller| controller.attach(&mut caches, &self.selector, self.shard.as_ref());
        let controllers: Vec<_> = controllers.into_iter().map(attach).collect();
        for controller in controllers.iter().filter(|controller| controller.shard.is_some() && staging.is_none()) {
            let arrivals = controller.arrivals.clone();
            let role = Role::Observer(Arc::new(move |change| arrivals.record(change)));
            controller.targets.subscribe(controller.id, role, &controller.queue);
        }
        let leadership = monitor.leadership();
        let stack = Arc::new(Stack::new(client, self.host, grants, leadership.clone(), staging));
        let (events, sender) = Recorder::start(stack.client(Access::Leader), &identity);
        let core = Arc::new(Core { identity, caches, client: stack.client(Access::Direct), stack, leadership, events });

        // Dropping the set stops these. The views are opened first, as some tasks fill them.
        let mut background = JoinSet::new();
        background.spawn(self.scope.start(core.clone()));
        background.spawn(sender.map(Ok));
        if !core.stack.is_dry_run() || controllers.iter().any(|controller| controller.settings.plannable) {
            tasks.extend(outside);
        }
        tasks.into_iter().for_each(|task| drop(background.spawn(task)));
        monitor.attach(&core, &controllers, lease.as_ref());
        Ok(Stage { core, controllers, background })
    }

    /// Runs until `shutdown` completes, then lets running passes end and releases the Lease.
    ///
    /// Trouble with the cluster is logged and retried. It fails only on a mistake in the setup, if `Shared` state
    /// cannot be built, or if one of its own tasks dies.
    pub async fn run(self, client: kube::Client, shutdown: impl Future<Output = ()>) -> Result<(), RuntimeError> {
        let (lease, grace) = (self.lease(), self.grace);
        let Stage { core, controllers, mut background } = self.start(client, None)?;
        let release = CancellationToken::new();
        let mut election = JoinSet::new();
        election.spawn(leader::run(lease, core.clone(), release.clone()));
        let stop = CancellationToken::new();
        let mut dispatchers = JoinSet::new();
        for controller in controllers {
            dispatchers.spawn(dispatch::run(core.clone(), controller, stop.clone(), grace));
        }

        let death = tokio::select! {
            () = shutdown => None,
            failure = first_failure(&mut background) => Some(failure),
            Some(ended) = election.join_next() => Some(format!("leader election ended: {ended:?}")),
            Some(ended) = dispatchers.join_next() => Some(format!("a controller ended: {ended:?}")),
        };
        stop.cancel();
        while dispatchers.join_next().await.is_some() {}
        core.events.flush().await;
        release.cancel();
        election.join_next().await;
        death.map_or(Ok(()), |death| Err(RuntimeError(death)))
    }
}

pub(crate) async fn first_failure(tasks: &mut JoinSet<Result<(), String>>) -> String {
    while let Some(ended) = tasks.join_next().await {
        if let Err(failure) = ended.map_err(|panic| panic.to_string()).flatten() {
            return failure;
        }
    }
    std::future::pending().await
}

fn clash(a: &Controller, b: &Controller) -> Option<String> {
    let (first, second, kind) = (&a.name, &b.name, b.kind());
    if first == second {
        return Some(format!("two controllers are named `{first}`; rename one"));
    }
    // Controllers with different selectors may well split a kind between them.
    if !kind.stored
        || a.kind().qualified() != kind.qualified()
        || a.targets.source.selector != b.targets.source.selector
    {
        return None;
    }
    if a.settings.status == StatusRole::Owner && b.settings.status == StatusRole::Owner {
        return Some(format!("`{first}` and `{second}` both maintain Ready on {kind}; use `partial_status` in one"));
    }
    let shared = a.settings.finalizers.iter().find(|name| b.settings.finalizers.contains(name))?;
    Some(format!("`{first}` and `{second}` both put the finalizer {shared} on {kind}; rename one"))
}
