//! A local control plane, its stand-ins, and operators that run on it as their ServiceAccounts.
//!
//! It does not depend on the framework, so that `cargo xtask dev` need not build the test kit. This crate is not public API.

#![allow(missing_docs)]

pub mod audit;
pub mod connection;
pub mod control_plane;
mod credentials;
pub mod install;
pub mod launch;
pub mod objects;
mod ports;
mod running;
pub mod stand_ins;
pub mod usage;
mod wait;

use anyhow::Result;

pub use self::audit::Request;
pub use self::running::Running;
pub use self::wait::eventually;
