//! What Kubewright's other crates need of this one, and authors do not. It is not public API.

#![allow(missing_docs)]

use kubewright_internal::description::Rule;

use crate::grant::Grant;
pub use crate::schema::{outline, references};

impl From<Grant> for Rule {
    fn from(grant: Grant) -> Self {
        grant.0
    }
}

impl From<Rule> for Grant {
    fn from(rule: Rule) -> Self {
        Self(rule)
    }
}

/// What the code that the attributes write refers to, so that an author's crate needs no other dependency.
pub mod for_macros {
    pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
    pub use {k8s_openapi, kube, schemars, serde, serde_json};

    pub use crate::schema::with_schema;
    pub use crate::status::StandardStatus;

    /// kube's derive is given this for `kube::core`. It then implements the trait below in place of kube's own, which is left for
    /// `resource` to implement with a schema.
    pub mod kube_core {
        pub use kube::core::{ClusterResourceScope, NamespaceResourceScope, Resource, dynamic, object};

        pub mod crd {
            pub mod v1 {
                pub trait CustomResourceExt {
                    fn crd() -> super::super::super::CustomResourceDefinition;
                    fn crd_name() -> &'static str;
                    fn api_resource() -> kube::core::ApiResource;
                    fn shortnames() -> &'static [&'static str];
                }
            }
        }
    }
}
