//! Kubewright's controllers: the cache, the queue, the pass loop, handles and leader election.
//!
//! Most authors use these through the `kubewright` crate. [`Runtime`] runs them inside any tokio program, and installs
//! no logger, signal handler or server.

// Each module is a layer, and `docs/architecture.md` says which layers each may use.
mod assignment;
mod author;
mod cluster;
mod controller;
mod host;
mod model;
mod pass;
mod queue;
mod store;
mod transport;

pub use assignment::LeaderElection;
pub use assignment::restarts::RestartPacing;
pub use author::handles::{
    Actions, Cached, Child, ConfigFile, Direct, Fields, FieldsOptions, Index, Notes, Owned, OwnedOptions, Shared, Site,
    Status, Trigger, WatchOptions, Watched, WithStatus,
};
pub use author::{
    Dynamic, External, Handle, Handler, ManifestOptions, ManifestSet, Manifests, Pass, PassEnding, Reconciler, Retired,
    Setup, Singleton, Step, Target, Workflow,
};
#[doc(hidden)]
pub use host::internal;
pub use host::{Monitor, Runtime};
pub use model::{ApiError, Backoff, Context, Error, Key, Kind, Outcome, Result, RuntimeError, Stage};
pub use pass::actions::{Action, ActionOptions, ActionState};
