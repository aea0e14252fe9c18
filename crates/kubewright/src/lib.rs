//! Write a Kubernetes operator in Rust: CRD types and a [`Reconciler`], joined by an [`Operator`].
//!
//! An operator keeps a cluster in the state that its users ask for. With Kubewright, you write a function that says what
//! should exist for one object, and the runtime makes that so. Four words describe it:
//!
//! - The **Target** is the object that a user writes, such as a WebApp.
//! - A **pass** is one run of your `reconcile` function for one Target.
//! - A **child** is an object that a pass declares, such as a Deployment. It is created, kept as declared, and deleted once
//!   no pass declares it.
//! - A **handle** is a field of your reconciler through which a pass reaches one kind of object. The operator's watches and
//!   permissions are derived from its handles.
//!
//! This operator gives each Namespace, its Target, one child:
//!
//! ```no_run
//! use kubewright::k8s_openapi::api::core::v1::{ConfigMap, Namespace};
//! use kubewright::prelude::*;
//!
//! #[derive(Handles)]
//! struct Greeter {
//!     config_maps: Owned<ConfigMap>,
//! }
//!
//! impl Reconciler for Greeter {
//!     type Target = Namespace;
//!
//!     async fn reconcile(&self, namespace: &Namespace, pass: &Pass<Namespace>) -> Result<Outcome> {
//!         let mut greeting = ConfigMap::default();
//!         greeting.metadata.name = Some("greeting".into());
//!         greeting.metadata.namespace = namespace.metadata.name.clone();
//!         self.config_maps.apply(pass, greeting).await?;
//!         Ok(Outcome::done())
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Operator::new("greeter", "example.com").controller("greeting", Greeter::new).main()
//! }
//! ```
//!
//! [`resource`](macro@resource) makes a kind of your own. [`Handles`] declares the handles through [`Setup`], and each has an example. Start with [`Owned`] for children, [`Watched`] for others' objects
//! and [`Status`]. The [`kit`] has more, for stateful workloads, and [`outside`] for what is not in a cluster.
//!
//! The cargo features `otlp` and `sentry` add trace export and error reports, and `allocator` sets a quicker global allocator.

mod cli;
mod commands;
mod connect;
mod crds;
mod error;
mod in_memory;
#[doc(hidden)]
pub mod internal;
mod operator;
mod parts;
pub mod prelude;
mod process;
mod routes;
mod serve;
mod supervisor;
mod telemetry;

pub use error::OperatorError;
pub use kubewright_api::{Grant, SchemaError, StandardStatus, crd};
#[doc(inline)]
pub use kubewright_kit as kit;
/// Writes a reconciler's `new`, which declares each field as a handle. Give it to [`Operator::controller`].
///
/// ```
/// # use std::time::Duration;
/// use kubewright::k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret, Service, ServiceAccount};
/// use kubewright::prelude::*;
///
/// #[derive(Handles)]
/// #[setup(resync = Duration::from_secs(600), retired::<ServiceAccount>())]
/// struct Tenants {
///     services: Owned<Service>,
///     #[owned(retain, other_namespaces)]
///     keys: Owned<Secret>,
///     #[watched(labels = "example.com/settings")]
///     settings: Watched<ConfigMap>,
///     #[direct("create/eviction")]
///     pods: kubewright::Direct<Pod>,
/// }
/// # impl Reconciler for Tenants {
/// #     type Target = Namespace;
/// #     async fn reconcile(&self, _: &Namespace, _: &Pass<Namespace>) -> Result<Outcome> { Ok(Outcome::done()) }
/// # }
///
/// let operator = Operator::new("tenants", "example.com").controller("tenant", Tenants::new);
/// ```
///
/// An option is a call of the method of its name: `adopt`, `hand_over = "spec.paused"`, or `rate_limit(20.0, 50)`.
///
/// | Attribute | Does |
/// |---|---|
/// | None | Declares a [`Handle`] with its defaults |
/// | `#[owned(..)]` | [`Setup::owns_with`], with these [`OwnedOptions`] |
/// | `#[watched(..)]` | [`Setup::watches_with`], with these [`WatchOptions`] |
/// | `#[fields(..)]` | [`Setup::fields_with`], with these [`WatchOptions`] and [`FieldsOptions`]. With `target`, they are the Target's own |
/// | `#[direct("get", ..)]` | [`Setup::direct`], with these verbs |
/// | `#[handle(expression)]` | Anything else. It can use `setup`, the fields above it and those that are given |
/// | `#[given]` | The field is a further parameter of `new` |
/// | `#[at(site)]` | Declares the field [at](Setup::at) the site of a field above it |
/// | `#[setup(..)]`, on the struct | Calls these methods of [`Setup`], before any field is declared |
pub use kubewright_macros::Handles;
/// Makes a type that a spec or a status holds. It is [`kubewright_api::part`](macro@kubewright_api::part).
pub use kubewright_macros::part;
/// Makes a kind from its spec. It is [`kubewright_api::resource`](macro@kubewright_api::resource), which lists the options.
///
/// ```
/// #[kubewright::resource(group = "example.com", version = "v1")]
/// pub struct WebSiteSpec {
///     pub image: String,
/// }
///
/// let operator = kubewright::Operator::new("site-operator", "example.com").crd::<WebSite>();
/// ```
pub use kubewright_macros::resource;
/// Makes a status with fields of your own. It is [`kubewright_api::status`](macro@kubewright_api::status).
pub use kubewright_macros::status;
#[doc(inline)]
pub use kubewright_outside as outside;
pub use kubewright_runtime::{
    Action, ActionOptions, ActionState, Actions, ApiError, Backoff, Cached, Child, ConfigFile, Context, Direct,
    Dynamic, Error, External, Fields, FieldsOptions, Handle, Handler, Index, Key, Kind, LeaderElection,
    ManifestOptions, ManifestSet, Manifests, Monitor, Notes, Outcome, Owned, OwnedOptions, Pass, PassEnding,
    Reconciler, RestartPacing, Result, Retired, Runtime, RuntimeError, Setup, Shared, Singleton, Site, Stage, Status,
    Step, Target, Trigger, WatchOptions, Watched, WithStatus, Workflow,
};
pub use kubewright_server::{ConnectOptions, Denial, HookOptions, Mutator, Operation, Review, Validator, Version};
pub use operator::Operator;
pub use {axum, clap, k8s_openapi, kube, prometheus_client};
