//! The type of each kind's status. k8s-openapi has no trait for that.

use k8s_openapi::api::{apps, autoscaling, batch, certificates, core, networking, policy, storage};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use kube::core::object::HasStatus;
use serde::de::DeserializeOwned;

/// A kind whose status has a known type, for [`Child::status`](crate::Child::status).
///
/// The compiler infers `Via`. Without it, the implementation for custom kinds would rule out those for Kubernetes' own.
pub trait WithStatus<Via> {
    /// The type of its field `status`.
    type Status: DeserializeOwned + Default;
}

#[allow(unreachable_pub, reason = "it is in a public signature")]
pub enum ViaKube {}

#[allow(unreachable_pub, reason = "it is in a public signature")]
pub enum ViaList {}

impl<K: HasStatus<Status: DeserializeOwned + Default>> WithStatus<ViaKube> for K {
    type Status = K::Status;
}

macro_rules! built_in {
    ($($kind:ty => $status:ty,)*) => {
        $(impl WithStatus<ViaList> for $kind {
            type Status = $status;
        })*
    };
}

built_in! {
    apiextensions::v1::CustomResourceDefinition => apiextensions::v1::CustomResourceDefinitionStatus,
    apiregistration::v1::APIService => apiregistration::v1::APIServiceStatus,
    apps::v1::DaemonSet => apps::v1::DaemonSetStatus,
    apps::v1::Deployment => apps::v1::DeploymentStatus,
    apps::v1::ReplicaSet => apps::v1::ReplicaSetStatus,
    apps::v1::StatefulSet => apps::v1::StatefulSetStatus,
    autoscaling::v1::HorizontalPodAutoscaler => autoscaling::v1::HorizontalPodAutoscalerStatus,
    autoscaling::v2::HorizontalPodAutoscaler => autoscaling::v2::HorizontalPodAutoscalerStatus,
    batch::v1::CronJob => batch::v1::CronJobStatus,
    batch::v1::Job => batch::v1::JobStatus,
    certificates::v1::CertificateSigningRequest => certificates::v1::CertificateSigningRequestStatus,
    core::v1::Namespace => core::v1::NamespaceStatus,
    core::v1::Node => core::v1::NodeStatus,
    core::v1::PersistentVolume => core::v1::PersistentVolumeStatus,
    core::v1::PersistentVolumeClaim => core::v1::PersistentVolumeClaimStatus,
    core::v1::Pod => core::v1::PodStatus,
    core::v1::ReplicationController => core::v1::ReplicationControllerStatus,
    core::v1::ResourceQuota => core::v1::ResourceQuotaStatus,
    core::v1::Service => core::v1::ServiceStatus,
    networking::v1::Ingress => networking::v1::IngressStatus,
    policy::v1::PodDisruptionBudget => policy::v1::PodDisruptionBudgetStatus,
    storage::v1::VolumeAttachment => storage::v1::VolumeAttachmentStatus,
}
