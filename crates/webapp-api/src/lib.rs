//! The WebApp kind: a container, its configuration, and a Service in front of it.

#![allow(missing_docs, reason = "kube's derive generates undocumented items")]
#![allow(clippy::duplicated_attributes, reason = "printer columns often have the same type")]

pub mod v1;
pub mod v1alpha1;
