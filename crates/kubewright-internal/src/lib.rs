//! The types and helpers that Kubewright's own crates share.
//!
//! This crate is not public API.

#![allow(missing_docs)]

pub mod cel;
pub mod description;
pub mod json;
pub mod selector;
