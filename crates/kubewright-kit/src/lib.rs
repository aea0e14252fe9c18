//! What the operators of stateful workloads need, on the runtime's public API alone.
//!
//! - [`Component`], [`container`] and the `Ext` traits build plain k8s-openapi values.
//! - [`Secrets`] and [`ConfigMaps`] read what a spec names, and restart pods when that changes.
//! - [`StatefulSets`] grows volumes, and [`Pods`] lists, labels, evicts and updates a workload's pods.
//! - [`Jobs`] runs a Job once, or on a [`Schedule`].

mod build;
mod decide;
mod handles;
mod spec;

pub use build::{Amount, Component, ContainerExt, PodTemplateExt, ServiceExt, container, volume_claim};
pub use handles::{ConfigMaps, Jobs, Member, Password, Pods, Secrets, StatefulSets};
pub use kubewright_api::{ConfigMapKey, PodOverrides, Schedule, SecretKey};
