//! Fetches the programs that tests and `cargo xtask` need, and runs them so that none outlives its parent.
//!
//! This crate is not public API.

#![allow(missing_docs)]

mod catalog;
mod channel;
mod fetch;
mod install;
mod platform;
mod postgresql;
mod process;
mod releases;
mod resolve;
mod unpack;
mod web;

pub use catalog::{KUBERNETES_VERSION, Tool};
pub use fetch::cache_directory;
pub use install::{built_program, cargo, cargo_generate};
pub use postgresql::postgresql;
pub use process::{Janitor, Supervised};
#[cfg(feature = "reqwest")]
pub use web::http_client;
pub use web::{agent, install_crypto_provider};
