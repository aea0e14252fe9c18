//! Types for the spec of a stateful kind. `kubewright::kit` has the handles that act on them.

mod names;
mod overrides;
mod references;
mod schedule;

pub use names::{ConfigMapName, SecretName, ServiceAccountName, SiteAccess};
pub use overrides::PodOverrides;
pub use references::{ConfigMapKey, SecretKey};
pub use schedule::Schedule;
