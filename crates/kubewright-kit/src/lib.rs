//! What the operators of stateful workloads need.
//!
//! - [`Component`], [`container`] and the `Ext` traits build plain k8s-openapi values.
//! - [`Secrets`] and [`ConfigMaps`] read what a spec names. [`GeneratedSecrets`] also makes passwords.
//! - [`StatefulSets`] grows volumes.
//! - [`Pods`] lists a workload's pods, for [`PodLabels`], [`PodExec`] and [`Evictions`] to act on.
//! - [`Jobs`] runs a Job once, or on a [`Schedule`].

mod build;
mod decide;
mod handles;
mod spec;

pub use build::{
    Amount, Component, ContainerExt, Count, OptionalCount, PodTemplateExt, ServiceExt, container, volume_claim,
};
pub use handles::{
    ConfigMaps, Evictions, GeneratedSecrets, Jobs, Member, Password, PodExec, PodLabels, Pods, Secrets, StatefulSets,
};
pub use kubewright_api::{
    ConfigMapKey, ConfigMapName, PodOverrides, Schedule, SecretKey, SecretName, ServiceAccountName, SiteAccess,
};
