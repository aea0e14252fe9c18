//! The parts of Kubewright that API types need: the standard status, CRD schemas, and RBAC grants.
//!
//! This crate has no client and no async runtime, so other programs can depend on an operator's types cheaply.

mod grant;
mod schema;
mod status;

pub use grant::Grant;
pub use schema::{SchemaError, crd, outline};
pub use status::StandardStatus;
