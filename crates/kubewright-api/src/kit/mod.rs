//! Types for the spec of a stateful kind. `kubewright::kit` has the handles that act on them.

mod overrides;
mod references;
mod schedule;

pub use overrides::PodOverrides;
pub use references::{ConfigMapKey, SecretKey};
pub use schedule::Schedule;
