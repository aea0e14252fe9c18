//! Finds the resource and the scope of each kind in a set, with no cluster to ask. Pure.

use k8s_openapi::api;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::core::{ApiResource, GroupVersionKind};
use kube::discovery::Scope;
use kubewright_internal::description::is_dns_label;
use serde_json::json;

use super::{ManifestOptions, ManifestSet};
use crate::model::{KindInfo, Stage};
use crate::pass::decide::drift::Path;

/// The kinds that people write manifests for.
const BUILT_IN: &[fn() -> KindInfo] = &[
    KindInfo::of::<APIService>,
    KindInfo::of::<CustomResourceDefinition>,
    KindInfo::of::<api::admissionregistration::v1::MutatingWebhookConfiguration>,
    KindInfo::of::<api::admissionregistration::v1::ValidatingAdmissionPolicy>,
    KindInfo::of::<api::admissionregistration::v1::ValidatingAdmissionPolicyBinding>,
    KindInfo::of::<api::admissionregistration::v1::ValidatingWebhookConfiguration>,
    KindInfo::of::<api::apps::v1::DaemonSet>,
    KindInfo::of::<api::apps::v1::Deployment>,
    KindInfo::of::<api::apps::v1::ReplicaSet>,
    KindInfo::of::<api::apps::v1::StatefulSet>,
    KindInfo::of::<api::autoscaling::v2::HorizontalPodAutoscaler>,
    KindInfo::of::<api::batch::v1::CronJob>,
    KindInfo::of::<api::batch::v1::Job>,
    KindInfo::of::<api::coordination::v1::Lease>,
    KindInfo::of::<api::core::v1::ConfigMap>,
    KindInfo::of::<api::core::v1::Endpoints>,
    KindInfo::of::<api::core::v1::LimitRange>,
    KindInfo::of::<api::core::v1::Namespace>,
    KindInfo::of::<api::core::v1::PersistentVolume>,
    KindInfo::of::<api::core::v1::PersistentVolumeClaim>,
    KindInfo::of::<api::core::v1::Pod>,
    KindInfo::of::<api::core::v1::PodTemplate>,
    KindInfo::of::<api::core::v1::ReplicationController>,
    KindInfo::of::<api::core::v1::ResourceQuota>,
    KindInfo::of::<api::core::v1::Secret>,
    KindInfo::of::<api::core::v1::Service>,
    KindInfo::of::<api::core::v1::ServiceAccount>,
    KindInfo::of::<api::discovery::v1::EndpointSlice>,
    KindInfo::of::<api::flowcontrol::v1::FlowSchema>,
    KindInfo::of::<api::flowcontrol::v1::PriorityLevelConfiguration>,
    KindInfo::of::<api::networking::v1::Ingress>,
    KindInfo::of::<api::networking::v1::IngressClass>,
    KindInfo::of::<api::networking::v1::NetworkPolicy>,
    KindInfo::of::<api::node::v1::RuntimeClass>,
    KindInfo::of::<api::policy::v1::PodDisruptionBudget>,
    KindInfo::of::<api::rbac::v1::ClusterRole>,
    KindInfo::of::<api::rbac::v1::ClusterRoleBinding>,
    KindInfo::of::<api::rbac::v1::Role>,
    KindInfo::of::<api::rbac::v1::RoleBinding>,
    KindInfo::of::<api::scheduling::v1::PriorityClass>,
    KindInfo::of::<api::storage::v1::CSIDriver>,
    KindInfo::of::<api::storage::v1::StorageClass>,
];

pub(super) fn is(kind: &KindInfo, name: &GroupVersionKind) -> bool {
    kind.is(&name.group, &name.kind) && kind.api.version == name.version
}

/// The kinds that a set has or may be given, each with its stage. Also returns what is wrong with the set.
pub(in crate::author) fn of(set: &ManifestSet, options: &ManifestOptions) -> (Vec<(KindInfo, Stage)>, Vec<String>) {
    let mut kinds = options.kinds.clone();
    let mut problems = Vec::from_iter(set.check_unique().err().map(|error| error.to_string()));
    for document in &set.documents {
        if kinds.iter().any(|known| is(known, &document.kind)) {
            continue;
        }
        match defined_in(set, &document.kind).or_else(|| built_in(&document.kind)) {
            Some(kind) => kinds.push(kind),
            None if !options.discoverable.is_empty() => {}
            None => problems.push(document.remark(
                "is of a kind that is neither built in nor defined in the set; correct it, or declare it with the \
                 option `kind` or `kind_dynamic`",
            )),
        }
    }
    // Another project's kind may have any field.
    if kinds.iter().all(KindInfo::is_built_in) && options.discoverable.is_empty() {
        let is_in_a_file = |field: &str| {
            set.documents
                .iter()
                .any(|it| Path::is_a_field_of(field, &json!(*it.object)))
        };
        let unknown = options.unusual_fields.iter().filter(|field| !is_in_a_file(field));
        problems.extend(
            unknown.map(|field| format!("no object of the set has a field `{field}` to hand over; correct it")),
        );
    }
    let with_stage = |kind: KindInfo| {
        let name = GroupVersionKind::gvk(&kind.api.group, &kind.api.version, &kind.api.kind);
        let stage = defined_in(set, &name).map_or(Stage::of(&kind), |_| Stage::Instances);
        (kind, stage)
    };
    (kinds.into_iter().map(with_stage).collect(), problems)
}

/// A custom kind may have been the earlier release's own, and then its objects must go before its workloads do.
pub(in crate::author) fn stage_of_retired(kind: &KindInfo) -> Stage {
    if BUILT_IN.iter().any(|built_in| built_in().qualified == kind.qualified) {
        Stage::of(kind)
    } else {
        Stage::Instances
    }
}

/// Every version of a kind has the same resource and scope.
fn built_in(name: &GroupVersionKind) -> Option<KindInfo> {
    let known = BUILT_IN
        .iter()
        .map(|kind| kind())
        .find(|kind| kind.is(&name.group, &name.kind))?;
    Some(in_version(name, &known.api.plural, known.namespaced))
}

/// The kind, if a CRD in the set defines it.
pub(super) fn defined_in(set: &ManifestSet, name: &GroupVersionKind) -> Option<KindInfo> {
    let mut specs = set
        .documents
        .iter()
        .filter(|it| it.is_a_crd())
        .map(|it| &it.object.data["spec"]);
    let spec = specs.find(|spec| spec["group"] == name.group && spec["names"]["kind"] == name.kind)?;
    let plural = spec["names"]["plural"].as_str().filter(|plural| is_dns_label(plural))?;
    Some(in_version(name, plural, spec["scope"] == "Namespaced"))
}

fn in_version(name: &GroupVersionKind, plural: &str, namespaced: bool) -> KindInfo {
    let scope = if namespaced { Scope::Namespaced } else { Scope::Cluster };
    KindInfo::dynamic(ApiResource::from_gvk_with_plural(name, plural), &scope)
}
