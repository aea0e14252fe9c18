//! The parts of Kubewright that API types need: the standard status, CRD schemas, types for a spec, and RBAC grants.
//!
//! This crate has no client and no async runtime, so other programs can depend on an operator's types cheaply.

mod grant;
#[doc(hidden)]
pub mod internal;
mod kit;
mod schema;
mod status;

pub use grant::Grant;
pub use kit::{ConfigMapKey, PodOverrides, Schedule, SecretKey, SecretName, ServiceAccountName, SiteAccess};
pub use schema::{SchemaError, crd};
pub use status::StandardStatus;
