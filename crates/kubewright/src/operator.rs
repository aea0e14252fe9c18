use std::any::type_name;
use std::fmt::Display;
use std::process::ExitCode;

use axum::Router;
use futures::FutureExt;
use kubewright_api::Grant;
use kubewright_runtime::{Cached, Kind, Monitor, Reconciler, Setup, Shared, WatchOptions};
use kubewright_server::{Mutator, Validator, Version};
use prometheus_client::registry::Metric;

use crate::cli::AuthorFlags;
use crate::connect::Connected;
use crate::crds::{Registration, Role};
use crate::error::OperatorError;
use crate::parts::Parts;
use crate::{process, serve};

/// An operator: its CRDs, controllers and webhooks, with the server, flags and logging round them.
///
/// Every manifest is derived from what is registered here, so registering must need no cluster or configuration.
#[must_use]
pub struct Operator {
    pub(crate) parts: Parts,
}

impl Operator {
    /// `name` names the Deployment, its roles and its Lease. `domain` is a DNS name of yours, usually the API group.
    ///
    /// Both are stored in the labels, annotations and finalizers of what the operator writes. Changing either later
    /// makes existing children look like a stranger's.
    pub fn new(name: &str, domain: &str) -> Self {
        Self {
            parts: Parts::new(name, domain),
        }
    }

    /// Ships a CRD for the kind `K`, with `K` as its storage version.
    pub fn crd<K: Version>(self) -> Self {
        self.register::<K>(Role::Storage)
    }

    /// Ships a CRD as it is written in `yaml`, such as one that an earlier operator designed. `K` is one of its versions.
    ///
    /// `cargo xtask crd import --own` writes `K` and this call. If the versions need converting, register each of the
    /// others with [`conversion`](Self::conversion), to and from `K`.
    pub fn crd_yaml<K: Version>(self, yaml: &'static str) -> Self {
        self.register::<K>(Role::Yaml(yaml))
    }

    /// Serves another version of a kind, whose schema is the same as its storage version's.
    pub fn crd_version<V: Version>(self) -> Self {
        self.register::<V>(Role::Same)
    }

    /// Serves the version `V` of a kind, converted to and from its storage version `S` by `From` or `TryFrom`.
    ///
    /// Carry `metadata` over, since its labels and annotations are taken from the result. Accept empty values in
    /// required fields: during a server-side apply, the API server converts objects that it has partly emptied.
    pub fn conversion<V, S>(mut self) -> Self
    where
        V: Version + TryFrom<S, Error: Display>,
        S: Version + TryFrom<V, Error: Display>,
    {
        self.parts.webhooks = self.parts.webhooks.conversion::<V, S>();
        // An object that cannot be converted is looked up, to tell a read of it from a write. The other rights are for storing
        // objects in a new storage version.
        let status = Grant::new(&S::group(&()), &format!("{}/status", S::plural(&())), ["patch"]);
        self.parts.runtime = self
            .parts
            .runtime
            .grant(Grant::of::<S>(["get", "list", "patch"]))
            .grant(status);
        self.register::<V>(Role::Converted(|| S::version(&()).into_owned()))
    }

    fn register<K: Version>(mut self, role: Role) -> Self {
        let is_hub = matches!(role, Role::Storage | Role::Yaml(_));
        kubewright_server::internal::add_kind::<K>(&mut self.parts.webhooks, is_hub);
        // A CRD in YAML is another's design, whose conditions may mean something else.
        if !matches!(role, Role::Yaml(_)) {
            let schema = kubewright_api::internal::outline::<K>;
            kubewright_runtime::internal::keep_ready(&mut self.parts.runtime, K::api_resource(), schema);
        }
        self.parts.crds.push(Registration {
            crd: kubewright_api::crd::<K>,
            outline: kubewright_api::internal::outline::<K>,
            resource: K::api_resource,
            name: K::crd_name(),
            version: || K::version(&()).into_owned(),
            rust_type: type_name::<K>(),
            role,
        });
        self
    }

    /// Adds a controller. `new` declares its handles and builds it, and can capture settings or fakes.
    pub fn controller<R: Reconciler>(mut self, name: &str, new: impl FnOnce(&mut Setup<R>) -> R) -> Self {
        self.parts.runtime = self.parts.runtime.controller(name, new);
        self
    }

    /// Adds a validating webhook. Validators of one kind run in this order.
    pub fn validator(mut self, validator: impl Validator) -> Self {
        self.parts.webhooks = self.parts.webhooks.validator(validator);
        self
    }

    /// Adds a mutating webhook. Mutators of one kind run in this order.
    pub fn mutator(mut self, mutator: impl Mutator) -> Self {
        self.parts.webhooks = self.parts.webhooks.mutator(mutator);
        self
    }

    /// A cache for a hook, route or task to read. It adds its own RBAC rule and watch.
    pub fn cache<K: Kind>(&mut self, options: WatchOptions) -> Cached<K> {
        self.parts.runtime.cache(options)
    }

    /// Adds flags of your own, from a struct that derives [`clap::Args`]. Their values are there once the operator runs.
    ///
    /// It is an error if one has the name of a standard flag or command.
    pub fn flags<A: clap::Args + Send + Sync + 'static>(&mut self) -> Shared<A> {
        let (flags, set) = kubewright_runtime::internal::pending();
        let take = move |matches: &clap::ArgMatches| A::from_arg_matches(matches).map(set);
        self.parts.flags.push(AuthorFlags {
            declare: A::augment_args,
            take: Box::new(take),
        });
        flags
    }

    /// State that `build` makes when the operator starts, for several controllers, hooks or tasks to use. After five
    /// failed attempts, or one terminal error, the operator ends with the cause.
    pub fn shared<T, F>(&mut self, name: &str, build: impl Fn() -> F + Send + Sync + 'static) -> Shared<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = crate::Result<T>> + Send + 'static,
    {
        self.parts.runtime.shared(name, build)
    }

    /// Tells when caches have synced, and when this replica gains and loses the lead.
    pub fn monitor(&self) -> Monitor {
        self.parts.runtime.monitor()
    }

    /// Adds an RBAC rule that no handle implies.
    pub fn grant(mut self, grant: Grant) -> Self {
        self.parts.runtime = self.parts.runtime.grant(grant);
        self
    }

    /// Adds a metric of your own. A counter's name gets the suffix `_total`.
    pub fn metric(mut self, name: &str, help: &str, metric: impl Metric) -> Self {
        self.parts.registry.register(name, help, metric);
        self
    }

    /// Adds routes of your own beside `/metrics`, under the same access control. It is an error to replace a standard one.
    pub fn routes(mut self, routes: Router) -> Self {
        self.parts.routes = self.parts.routes.merge(routes);
        self
    }

    /// Adds a check to `/healthz`. When it fails, the pod is restarted.
    pub fn liveness_check<F, E>(mut self, name: &str, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        self.parts.health = self.parts.health.liveness(name, check);
        self
    }

    /// Adds a check to `/readyz`. While it fails, the pod gets no webhook calls, so it must not depend on the cache.
    pub fn readiness_check<F, E>(mut self, name: &str, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        self.parts.health = self.parts.health.readiness(name, check);
        self
    }

    /// Runs `task` on every replica, until it ends or the operator does. If it fails or panics, so does `/healthz`.
    pub fn task(mut self, name: &str, task: impl Future<Output = crate::Result<()>> + Send + 'static) -> Self {
        self.parts.tasks.push((name.to_owned(), task.boxed()));
        self
    }

    /// Like [`task`](Self::task), but only while this replica leads: it is cancelled when the lead is lost, and started
    /// again when it is gained. With sharding, only the unnamed shard runs it.
    pub fn leader_task<F>(mut self, name: &str, task: impl Fn() -> F + Send + 'static) -> Self
    where
        F: Future<Output = crate::Result<()>> + Send,
    {
        let monitor = self.monitor();
        let task = async move {
            loop {
                monitor.leading().await;
                tokio::select! {
                    ended = task() => ended?,
                    () = monitor.standing_by() => {}
                }
                monitor.standing_by().await;
            }
        };
        self.parts.leader_tasks.push((name.to_owned(), task.boxed()));
        self
    }

    /// Reads the flags, sets up logging, and runs until SIGTERM or Ctrl-C. A second signal ends the process at once.
    pub fn main(self) -> ExitCode {
        process::main(self.parts)
    }

    /// Runs with these flags inside a tokio program, until `shutdown` completes. Unlike [`main`](Self::main), it reads
    /// no environment variable and installs no logger or signal handler, so your own log is not masked.
    ///
    /// It ends if another instance of the operator holds a Lease, unless the flags have `--allow-other-instances`.
    /// Replicas that compete for one Lease are one instance.
    pub async fn run(
        mut self,
        client: kube::Client,
        flags: impl IntoIterator<Item = impl Into<std::ffi::OsString>>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), OperatorError> {
        let flags = self.parts.read_flags(flags.into_iter().map(Into::into))?;
        let connected = Connected {
            client,
            host: None,
            is_in_a_pod: false,
        };
        serve::run(self.parts, flags, async { connected }, shutdown).await
    }
}
