//! The `cargo xtask` commands of a Kubewright project.
//!
//! They never link the operator. They build it and run `<operator> describe`, so they start even while it is broken.

mod checks;
mod cli;
mod deploy;
mod dev;
mod e2e;
mod image;
mod kubectl;
mod manifests;
mod project;
mod shell;
mod undeploy;
mod yaml;

pub use cli::{main, main_with};
