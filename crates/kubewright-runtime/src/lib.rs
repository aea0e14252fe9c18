//! Kubewright's controllers: the cache, the queue, the pass loop, handles and leader election.
//!
//! Most authors use these through the `kubewright` crate. [`Runtime`] runs them inside any tokio program, and installs
//! no logger, signal handler or server.

mod actions;
mod apply;
mod backoff;
mod cache;
mod client;
mod controller;
mod error;
mod events;
mod handles;
mod identity;
mod key;
mod kind;
mod leader;
mod metrics;
mod monitor;
mod outcome;
mod readiness;
mod reconciler;
mod runtime;
mod setup;
mod shard;
#[doc(hidden)]
pub mod stage;
mod target;
mod text;
mod wiring;
mod workflow;

pub use actions::Actions;
pub use actions::action::{Action, ActionOptions, ActionState};
pub use backoff::Backoff;
pub use controller::pass::Pass;
pub use error::{ApiError, Error, Result, RuntimeError};
pub use handles::cached::Cached;
pub use handles::config::ConfigFile;
pub use handles::direct::Direct;
pub use handles::fields::Fields;
pub use handles::owned::{Child, Owned, OwnedOptions};
pub use handles::shared::Shared;
pub use handles::status::Status;
pub use handles::trigger::Trigger;
pub use handles::watched::{Index, WatchOptions, Watched};
pub use key::Key;
pub use kind::Kind;
pub use leader::LeaderElection;
pub use monitor::Monitor;
pub use outcome::Outcome;
pub use reconciler::{Handler, Reconciler};
pub use runtime::Runtime;
pub use setup::Setup;
pub use target::{Dynamic, External, Singleton, Target};
pub use workflow::Workflow;
pub use workflow::step::Step;
