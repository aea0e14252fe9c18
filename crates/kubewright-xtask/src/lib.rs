//! The `cargo xtask` commands of a Kubewright project.
//!
//! They never link the operator. They build it and run `<operator> describe`, so they start even while it is broken.

mod accepted;
mod bundle;
mod change;
mod changelog;
mod checks;
mod cli;
mod compare;
mod consent;
mod crd;
mod deploy;
mod dev;
mod doctor;
mod e2e;
mod edit;
mod explore;
mod grow;
mod image;
mod imported;
mod kind;
mod kubectl;
mod manifests;
mod package;
mod project;
mod rights;
mod session;
mod shell;
mod shipped;
mod sources;
mod undeploy;
mod upgrade;
mod yaml;

pub use cli::{main, main_with};
