//! Builders of plain k8s-openapi values. They are pure.

mod amount;
mod component;
mod container;
mod count;
mod labels;
mod merge;
pub(crate) mod names;
mod pod_template;
mod service;

pub use amount::Amount;
pub use component::{Component, volume_claim};
pub use container::{ContainerExt, container};
pub use count::{Count, OptionalCount};
pub(crate) use labels::{APP, INSTANCE};
pub use pod_template::PodTemplateExt;
pub use service::ServiceExt;

/// Only the kit implements its traits, so it can add methods to them.
mod sealed {
    use k8s_openapi::api::core::v1::{Container, PodTemplateSpec, Service};

    #[allow(unreachable_pub, reason = "it is a bound of public traits")]
    pub trait Sealed {}

    impl Sealed for Container {}
    impl Sealed for PodTemplateSpec {}
    impl Sealed for Service {}
}
