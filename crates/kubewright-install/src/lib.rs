//! Derives the objects that install an operator from its description. It does no I/O.
//!
//! The kustomize base, the Helm chart and the test kit all come from this one model. It is not public API.

#![allow(missing_docs)]

mod component;
mod components;
mod install;
mod monitoring;
pub mod protection;
mod rbac;
mod references;
mod webhooks;
mod workload;

pub use component::Component;
pub use components::SHARDS;
pub use install::Install;
pub use references::with_reference_webhooks;
pub use workload::CONTAINER;

/// The directory of a project that holds other projects' CRDs, which tests install and nothing ships.
pub const IMPORTED_CRDS: &str = "imported-crds";

/// The variable by which `cargo xtask test` tells the test kit where to note the rights that tests use.
pub const USAGE_VARIABLE: &str = "KUBEWRIGHT_USED_RIGHTS";

/// The variables by which `cargo xtask explore` steers the tests.
pub mod explore {
    /// The first seed.
    pub const SEED: &str = "KUBEWRIGHT_EXPLORE_SEED";
    /// For how long each test starts new histories.
    pub const SECONDS: &str = "KUBEWRIGHT_EXPLORE_SECONDS";
    /// A file to which each test adds a line, with the number of histories that passed.
    pub const COUNTS: &str = "KUBEWRIGHT_EXPLORE_COUNTS";
}
