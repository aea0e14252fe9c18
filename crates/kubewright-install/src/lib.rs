//! Derives the objects that install an operator from its description. It does no I/O.
//!
//! The kustomize base, the Helm chart and the test kit all come from this one model. It is not public API.

#![allow(missing_docs)]

mod component;
mod components;
mod monitoring;
pub mod protection;
mod rbac;
mod secret_access;
mod webhooks;
mod workload;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;
use kubewright_internal::description::Description;
use serde::Serialize;
use serde_json::{Value, json};

pub use component::Component;
pub use workload::CONTAINER;

/// The directory of a project that holds other projects' CRDs, which tests install and nothing ships.
pub const IMPORTED_CRDS: &str = "imported-crds";

/// The variable by which `cargo xtask test` tells the test kit where to note the rights that tests use.
pub const USAGE_VARIABLE: &str = "KUBEWRIGHT_USED_RIGHTS";

/// An operator, and where it is installed.
#[derive(Clone, Copy)]
pub struct Install<'a> {
    pub description: &'a Description,
    pub namespace: &'a str,
    /// How the namespace is written inside a longer string, where kustomize would not find it.
    pub embedded_namespace: &'a str,
    /// Where the API server reaches the webhooks, for an operator that runs outside the cluster.
    pub webhook_url: Option<&'a str>,
}

impl<'a> Install<'a> {
    pub fn new(description: &'a Description, namespace: &'a str) -> Self {
        Self {
            description,
            namespace,
            embedded_namespace: namespace,
            webhook_url: None,
        }
    }

    pub fn crds(self) -> Vec<Value> {
        self.description
            .crds
            .iter()
            .map(|crd| value(&webhooks::with_conversion(self, crd.clone())))
            .collect()
    }

    pub fn namespace_object(self) -> Value {
        value(&Namespace {
            metadata: ObjectMeta {
                name: Some(self.namespace.to_owned()),
                ..ObjectMeta::default()
            },
            ..Namespace::default()
        })
    }

    /// The ServiceAccount and its rights.
    pub fn rbac(self) -> Vec<Value> {
        rbac::for_operator(self)
    }

    /// What `--namespace-selector` needs beyond that.
    pub fn namespace_selector_rbac(self) -> Vec<Value> {
        rbac::namespaces(self)
    }

    /// What is installed in each cluster that Targets name for this site.
    pub fn remote_rbac(self, site: &str) -> Vec<Value> {
        rbac::for_remote(self, site)
    }

    /// Roles for people and for Prometheus. Nothing is bound to them.
    pub fn user_roles(self) -> Vec<Value> {
        rbac::for_users(self)
    }

    /// The Deployment and its Services.
    pub fn workload(self) -> Vec<Value> {
        workload::objects(self)
    }

    pub fn webhook_configurations(self) -> Vec<Value> {
        webhooks::configurations(self, webhooks::Coverage::Cluster)
    }

    /// The same, for an operator that works only in its own namespace.
    pub fn own_namespace_webhook_configurations(self) -> Vec<Value> {
        webhooks::configurations(self, webhooks::Coverage::OwnNamespace)
    }

    /// The rules of the chart's hook: those that it always needs, and those for releasing finalizers.
    pub fn after_uninstall_rules(self) -> [Value; 2] {
        rbac::after_uninstall(self).map(|rules| value(&rules))
    }

    pub fn components(self) -> Vec<Component> {
        components::all(self)
    }

    /// The shards `a` and `b`. Their pods are to be copies of the base's, which tell their shard from their label.
    pub fn sharding(self) -> Component {
        components::sharding(self)
    }

    pub fn shard_label(self) -> String {
        format!("{}/shard", self.description.domain)
    }

    fn name(self) -> &'a str {
        &self.description.name
    }

    /// The labels of every object, which also select the operator's pods.
    fn labels(self) -> BTreeMap<String, String> {
        let labels = [
            ("app.kubernetes.io/name", self.name()),
            ("app.kubernetes.io/component", "operator"),
        ];
        labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }

    fn cluster_meta(self, name: impl Into<String>) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            labels: Some(self.labels()),
            ..ObjectMeta::default()
        }
    }

    fn meta(self, name: impl Into<String>) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(self.namespace.to_owned()),
            ..self.cluster_meta(name)
        }
    }
}

fn value(object: &impl Serialize) -> Value {
    json!(object)
}

fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}

/// The variables by which `cargo xtask explore` steers the tests.
pub mod explore {
    /// The first seed.
    pub const SEED: &str = "KUBEWRIGHT_EXPLORE_SEED";
    /// For how long each test starts new histories.
    pub const SECONDS: &str = "KUBEWRIGHT_EXPLORE_SECONDS";
    /// A file to which each test adds a line, with the number of histories that passed.
    pub const COUNTS: &str = "KUBEWRIGHT_EXPLORE_COUNTS";
}
