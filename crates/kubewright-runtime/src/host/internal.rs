//! What Kubewright's other crates need of the runtime, and authors do not. It is not public API.

#![allow(missing_docs)]

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::ApiResource;
use kubewright_api::Grant;
use kubewright_internal::description::{Finalizer, RemoteRules, ShippedController, ShippedKind};
use serde_json::Value;

pub use super::on_demand::{ControllerInfo, OnDemand, OnDemandWrites, PassReport};
pub use super::probe::{CacheContents, Probe};
use super::{Monitor, Runtime};
pub use crate::author::handles::DeclaredNotes;
use crate::author::handles::Shared;
pub use crate::author::{OutsideChildren, PassExtensions, SetupExtensions};
pub use crate::cluster::sites::AroundEffects;
use crate::controller::Config;
use crate::model::Later;
use crate::model::crd_fields::{Expected, OwnSchema};
pub use crate::model::masking::{MASK, is_descriptive, mask, mask_json};
pub use crate::model::secret::is_a_copy;
pub use crate::model::{CreatedOnce, Effect};
use crate::pass::state::FieldsOf;

/// The finalizers that the controllers add, or have retired.
pub fn finalizers(runtime: &Runtime) -> Vec<Finalizer> {
    let mut finalizers = Vec::new();
    for config in runtime
        .controllers
        .iter()
        .filter(|config| config.definition.origin.is_cluster())
    {
        let handles = &config.definition.handles;
        for name in handles.all_finalizers().chain(&handles.retired_finalizers) {
            finalizers.push(Finalizer {
                name: name.clone(),
                resource: config.targets.kind.resource(),
            });
        }
    }
    finalizers
}

/// A plain value that is still to come, such as the flags, and the function that sets it.
pub fn pending<T: Send + Sync + 'static>() -> (Shared<T>, impl Fn(T) + Send + Sync) {
    let value = Later::default();
    (Shared::plain(value.clone()), move |given| value.set(given))
}

/// Has the runtime end, and not work, while another instance of the operator runs in the cluster.
pub fn run_alone(runtime: &mut Runtime) {
    runtime.runs_alone = true;
    // No manifest grants this. It only lets the requests through the transport.
    let leases = Grant::of::<Lease>(["list", "watch"]).cluster_wide();
    runtime.declarations.grants.push(leases);
}

pub fn stale_caches(monitor: &Monitor) -> Option<Vec<String>> {
    monitor.stale_caches()
}

pub fn can_work(monitor: &Monitor) -> Result<(), String> {
    monitor.can_work()
}

pub fn has_current_crds(monitor: &Monitor) -> Result<(), String> {
    monitor.has_current_crds()
}

/// Has the runtime check that the cluster's CRD has the fields of `schema`, in this version.
pub fn expect_crd(runtime: &mut Runtime, version: ApiResource, schema: impl Fn() -> Value + Send + Sync + 'static) {
    runtime.declarations.crds.push(Expected {
        version,
        fields: OwnSchema::Whole(Box::new(schema)),
    });
}

pub fn remote_rules(runtime: &Runtime) -> Vec<RemoteRules> {
    runtime.declarations.remote_rules.clone()
}

pub fn controllers(runtime: &Runtime) -> Vec<ShippedController> {
    let describe = |config: &Config| {
        let (definition, kind) = (&config.definition, &config.targets.kind);
        let fields = definition.handles.fields.iter().map(|handle| match handle {
            FieldsOf::Target(_) => None,
            FieldsOf::Others { source, .. } => Some(source.kind.qualified.to_string()),
        });
        ShippedController {
            name: definition.name.clone(),
            former_names: definition.lineage.former_names.clone(),
            kind: kind.qualified.to_string(),
            released_resource: definition.handles.may_patch_targets.then(|| kind.resource()),
            cleanups: definition.handles.finalizers.clone(),
            retired_cleanups: definition.handles.retired_finalizers.clone(),
            fields: fields.collect(),
        }
    };
    runtime.controllers.iter().map(describe).collect()
}

pub fn shipped_kinds(runtime: &Runtime) -> Vec<ShippedKind> {
    runtime.declarations.shipped_kinds.clone()
}

/// Has the clients for other clusters made by `dial`.
pub fn dial_with(runtime: &mut Runtime, dial: fn(kube::Config) -> BoxFuture<'static, Result<kube::Client, String>>) {
    runtime.declarations.dialer.dial = Some(dial);
}

/// Puts something between the runtime and each of its other clusters.
pub fn wrap_remote_clients(runtime: &mut Runtime, wrap: impl Fn(kube::Client) -> kube::Client + Send + Sync + 'static) {
    runtime.declarations.dialer.wrap = Some(Arc::new(wrap));
}

/// Puts something around each write to an outside system.
pub fn wrap_effects(runtime: &mut Runtime, around: AroundEffects) {
    runtime.declarations.dialer.around_effects = Some(around);
}

/// While no server is listed, lets kubeconfigs name those for which this holds.
pub fn allow_a_tests_servers(runtime: &mut Runtime, is_its_own: fn(&http::Uri) -> bool) {
    runtime.declarations.dialer.is_a_tests_own = Some(is_its_own);
}

/// Has a status that only reports progress wait for this long, for a test that waits until the operator is done.
pub fn set_progress_delay(runtime: &mut Runtime, delay: Duration) {
    runtime.declarations.environment.progress_delay = delay;
}

/// Has the first controller of this kind keep `Ready`, if `schema` has the standard status and no controller asks for that.
pub fn keep_ready(runtime: &mut Runtime, version: ApiResource, schema: fn() -> Value) {
    let default = &mut runtime.ready_by_default;
    default.kinds.push((version, schema));
    default.assign(&mut runtime.controllers, &mut runtime.declarations);
}
