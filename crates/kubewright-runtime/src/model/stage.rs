//! The order in which the objects of a set are applied. They are deleted in the reverse order.

use serde::{Deserialize, Serialize};

use super::KindInfo;

/// When an object of a set is applied. Each kind has its stage, and [`ManifestSet::stage`](crate::ManifestSet::stage) moves one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Stage {
    /// What other objects cannot be created without.
    Definitions,
    /// A binding is refused unless its role exists.
    Roles,
    /// All that is in no other stage.
    Configuration,
    /// What has to end before the workloads start, such as the Job of a chart's `pre-install` hook.
    Preparation,
    /// What runs pods.
    Workloads,
    /// What makes the API server call the workloads.
    Webhooks,
    /// Objects of the kinds that the set itself defines.
    Instances,
}

impl Stage {
    /// For a kind that the set does not define.
    pub(crate) fn of(kind: &KindInfo) -> Self {
        match (kind.api.group.as_str(), kind.api.kind.as_str()) {
            ("apiextensions.k8s.io", _) | ("", "Namespace") => Self::Definitions,
            (_, name) if name.ends_with("Class") => Self::Definitions,
            ("rbac.authorization.k8s.io", "ClusterRole" | "Role") => Self::Roles,
            ("apps" | "autoscaling" | "batch", _) | ("", "Pod" | "ReplicationController") => Self::Workloads,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Webhooks,
            _ => Self::Configuration,
        }
    }

    /// Whether the next stage waits until its objects of this kind are ready. A claim or a load balancer may become ready only
    /// once there are pods, so nothing waits for the configuration. Nor does anything wait for an autoscaler, or for a class
    /// of another project's, whose controller may be one of the set's workloads.
    pub(crate) fn awaits(self, kind: &KindInfo) -> bool {
        matches!(self, Self::Definitions | Self::Workloads | Self::Webhooks)
            && kind.is_built_in()
            && kind.api.group != "autoscaling"
    }
}
