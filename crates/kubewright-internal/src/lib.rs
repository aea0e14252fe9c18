//! The types and helpers that Kubewright's own crates share.
//!
//! This crate is not public API.

#![allow(missing_docs)]

pub mod cel;
pub mod condition;
pub mod description;
pub mod explanation;
pub mod helm;
pub mod json;
pub mod list_items;
mod log_once;
pub mod outside;
pub mod preview;
pub mod quantity;
pub mod rebase;
pub mod references;
pub mod restarts;
pub mod rollouts;
pub mod selector;
pub mod shape;
pub mod unconverted;
#[cfg(feature = "watch")]
pub mod watch;
pub mod yaml;

pub use log_once::LogOnce;

/// The value for a field that is an `Option` in the types of only some versions of Kubernetes.
pub fn field<T, Field: From<T>>(value: T) -> Field {
    value.into()
}
