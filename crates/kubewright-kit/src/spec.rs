//! Kubernetes 1.37 makes a workload's spec required, so it is an `Option` only in the types of earlier versions.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};

pub(crate) fn of(set: &StatefulSet) -> StatefulSetSpec {
    let spec: Option<&StatefulSetSpec> = (&set.spec).into();
    spec.cloned().unwrap_or_default()
}
