//! What most operators use: `use kubewright::prelude::*`.

#[doc(no_inline)]
pub use crate::kit::{Component, ContainerExt, PodTemplateExt, ServiceExt, container};
#[doc(no_inline)]
pub use crate::kube::ResourceExt;
#[doc(no_inline)]
pub use crate::{
    Context, Error, Handles, Operator, Outcome, Owned, Pass, Reconciler, Result, Setup, Status, Watched, part,
    resource, status,
};
