//! The `cargo xtask` commands of a Kubewright project.
//!
//! They never link the operator. They build it and run `<operator> describe`, so they start even while it is broken.
//!
//! What only some commands need is behind cargo features, and is built when one of those is first run.

#![cfg_attr(
    not(all(feature = "edit", feature = "ship")),
    allow(dead_code, reason = "the commands that are left out use it")
)]

mod accepted;
#[cfg(feature = "ship")]
mod bundle;
mod change;
mod changelog;
mod checks;
mod cli;
#[cfg(feature = "ship")]
mod compare;
#[cfg(feature = "ship")]
mod consent;
#[cfg(feature = "edit")]
mod crd;
#[cfg(feature = "ship")]
mod deploy;
mod dev;
#[cfg(feature = "ship")]
mod doctor;
#[cfg(feature = "ship")]
mod e2e;
#[cfg(feature = "edit")]
mod edit;
mod explore;
#[cfg(feature = "edit")]
mod grow;
#[cfg(feature = "ship")]
mod image;
mod imported;
#[cfg(feature = "ship")]
mod kind;
#[cfg(feature = "ship")]
mod kubectl;
mod manifests;
mod on_demand;
mod package;
mod preview;
mod project;
mod rights;
#[cfg(feature = "ship")]
mod session;
mod shell;
mod shipped;
mod sources;
#[cfg(feature = "ship")]
mod staging;
#[cfg(feature = "ship")]
mod undeploy;
mod upgrade;
mod yaml;

pub use cli::{main, main_with};
