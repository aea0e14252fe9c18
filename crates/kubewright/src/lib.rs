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
//! use kubewright::{Operator, Outcome, Owned, Pass, Reconciler, Result, Setup};
//!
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
//!     Operator::new("greeter", "example.com")
//!         .controller("greeting", |setup: &mut Setup<Greeter>| Greeter { config_maps: setup.owns() })
//!         .main()
//! }
//! ```
//!
//! [`Setup`] makes the handles, and each has an example. Start with [`Owned`] for children, [`Watched`] for others' objects
//! and [`Status`]. The [`kit`] has more, for stateful workloads, and [`outside`] for what is not in a cluster.
//!
//! The cargo features `otlp` and `sentry` add trace export and error reports, and `allocator` sets a quicker global allocator.

mod cli;
mod commands;
mod connect;
mod crds;
mod error;
#[doc(hidden)]
pub mod internal;
mod operator;
mod parts;
mod process;
mod routes;
mod serve;
mod supervisor;
mod telemetry;

pub use error::OperatorError;
pub use kubewright_api::{Grant, SchemaError, StandardStatus, crd};
#[doc(inline)]
pub use kubewright_kit as kit;
#[doc(inline)]
pub use kubewright_outside as outside;
pub use kubewright_runtime::{
    Action, ActionOptions, ActionState, Actions, ApiError, Backoff, Cached, Child, ConfigFile, Direct, Dynamic, Error,
    External, Fields, FieldsOptions, Handler, Index, Key, Kind, LeaderElection, ManifestOptions, ManifestSet,
    Manifests, Monitor, Notes, Outcome, OutsideChildren, Owned, OwnedOptions, Pass, PassEnding, Reconciler,
    RestartPacing, Result, Retired, Runtime, RuntimeError, Setup, Shared, Singleton, Site, Stage, Status, Step, Target,
    Trigger, WatchOptions, Watched, Workflow,
};
pub use kubewright_server::{ConnectOptions, Denial, HookOptions, Mutator, Operation, Review, Validator, Version};
pub use operator::Operator;
pub use {axum, clap, k8s_openapi, kube, prometheus_client};
