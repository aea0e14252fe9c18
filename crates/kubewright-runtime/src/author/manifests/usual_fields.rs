//! The fields of the kinds that most sets have. Pure.

use k8s_openapi::api::{admissionregistration, apps, autoscaling, batch, core, networking, policy, rbac};

use crate::model::rust_fields::mistake_in;

const USUAL_KINDS: [fn(&str) -> Option<String>; 15] = [
    mistake_in::<apps::v1::Deployment>,
    mistake_in::<apps::v1::StatefulSet>,
    mistake_in::<apps::v1::DaemonSet>,
    mistake_in::<admissionregistration::v1::MutatingWebhookConfiguration>,
    mistake_in::<autoscaling::v2::HorizontalPodAutoscaler>,
    mistake_in::<batch::v1::CronJob>,
    mistake_in::<batch::v1::Job>,
    mistake_in::<core::v1::ConfigMap>,
    mistake_in::<core::v1::PersistentVolumeClaim>,
    mistake_in::<core::v1::Secret>,
    mistake_in::<core::v1::Service>,
    mistake_in::<core::v1::ServiceAccount>,
    mistake_in::<networking::v1::Ingress>,
    mistake_in::<policy::v1::PodDisruptionBudget>,
    mistake_in::<rbac::v1::ClusterRole>,
];

pub(super) fn has(field: &str) -> bool {
    USUAL_KINDS.iter().any(|mistake_in| mistake_in(field).is_none())
}
