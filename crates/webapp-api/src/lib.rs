//! The WebApp kind: a container, its configuration, and a Service in front of it.

pub mod v1;
pub mod v1alpha1;
