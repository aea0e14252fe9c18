//! The framework against a real API server. The tests share one control plane, each with its own namespace and operator.

#![allow(
    clippy::unit_arg,
    reason = "`Ok(ensure!(..))` is the shortest check for `eventually`"
)]

mod admission;
mod bench;
mod certificates;
mod children;
mod connections;
mod contract;
mod cost;
mod exploring;
mod faults;
mod fields;
mod fights;
mod finalizers;
mod handles;
mod harness;
mod health;
mod install_files;
mod instances;
mod isolation;
mod kit;
mod lint;
mod masking;
mod noop;
mod outside;
mod pacing;
mod plans;
mod previews;
mod readiness;
mod recovery;
mod refused_status;
mod releases;
mod replicas;
mod schemas;
mod scope;
mod sets;
mod shards;
mod short_forms;
mod signs;
mod sites;
mod skew;
mod slots;
mod staleness;
mod stand_ins;
mod status;
mod steps;
mod subresources;
mod sweep;
mod tenants;
mod verbs;
mod versions;
mod watches;
