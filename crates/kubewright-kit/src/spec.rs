//! Kubernetes 1.37 makes a workload's spec required, so it is an `Option` only in the types of earlier versions.

use k8s_openapi::api::apps::v1::{ReplicaSet, ReplicaSetSpec, StatefulSet, StatefulSetSpec};
use k8s_openapi::api::core::v1::PodTemplateSpec;

pub(crate) fn of(set: &StatefulSet) -> StatefulSetSpec {
    let spec: Option<&StatefulSetSpec> = (&set.spec).into();
    spec.cloned().unwrap_or_default()
}

pub(crate) fn template_of(set: &ReplicaSet) -> Option<PodTemplateSpec> {
    let spec: Option<&ReplicaSetSpec> = (&set.spec).into();
    spec?.template.clone()
}
