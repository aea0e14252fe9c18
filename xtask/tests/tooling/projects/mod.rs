//! Generated projects, outside this checkout. These tests take minutes, so they are ignored unless asked for:
//!
//!     cargo test --workspace --all-features --test tooling -- --ignored projects::

mod builds;
mod commands;
mod generation;
mod grow;
mod import;
mod live;
mod project;
mod tutorial;
mod upgrade;
