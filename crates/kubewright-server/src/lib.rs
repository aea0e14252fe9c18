//! Kubewright's HTTP side: admission and conversion webhooks, certificates, health checks and metrics.
//!
//! Most authors use these through the `kubewright` crate. A program can also serve [`Webhooks`] itself, on its own axum
//! server or on a [`Listener`].

mod admission;
mod body;
mod budget;
mod certificate;
mod conversion;
mod health;
#[doc(hidden)]
pub mod internal;
mod kinds;
mod listener;
mod metrics;
mod webhooks;

pub use admission::connect::ConnectOptions;
pub use admission::denial::Denial;
pub use admission::hook::{Mutator, Validator};
pub use admission::options::{HookOptions, Operation};
pub use admission::review::Review;
pub use certificate::Certificate;
pub use conversion::Version;
pub use listener::Listener;
pub use webhooks::Webhooks;
