//! Kubewright's HTTP side: admission and conversion webhooks, certificates, health checks and metrics.
//!
//! Most authors use these through the `kubewright` crate. Each part gives an [`axum::Router`] or a future, so a program
//! can also mount them itself.

mod admission;
mod body;
mod certificate;
mod conversion;
mod health;
mod listener;
mod metrics;
mod webhooks;

pub use admission::denial::Denial;
pub use admission::hook::{Mutator, Validator};
pub use admission::options::{HookOptions, Operation};
pub use admission::review::Review;
pub use certificate::Certificate;
pub use certificate::managed::ManagedCertificate;
pub use conversion::Version;
pub use health::Health;
pub use listener::Listener;
pub use metrics::auth::Authorizer;
pub use metrics::metrics_router;
pub use webhooks::Webhooks;
