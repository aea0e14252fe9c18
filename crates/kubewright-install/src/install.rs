//! One install, and the names and labels of its objects. The other modules each add a part of it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;
use kubewright_internal::description::Description;
use serde::Serialize;
use serde_json::{Value, json};

/// An operator, and where it is installed.
#[derive(Clone, Copy)]
pub struct Install<'a> {
    pub description: &'a Description,
    pub namespace: &'a str,
    /// How the namespace is written inside a longer string, where kustomize would not find it.
    pub embedded_namespace: &'a str,
    /// Where the API server reaches the webhooks, for an operator that runs outside the cluster.
    pub webhook_url: Option<&'a str>,
    /// The directory of the manual, for the alerts' links.
    pub manual: &'a str,
}

impl<'a> Install<'a> {
    pub fn new(description: &'a Description, namespace: &'a str) -> Self {
        Self {
            description,
            namespace,
            embedded_namespace: namespace,
            webhook_url: None,
            manual: "docs",
        }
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

    pub fn shard_label(self) -> String {
        format!("{}/shard", self.description.domain)
    }

    pub(crate) fn name(self) -> &'a str {
        &self.description.name
    }

    /// The labels of every object, which also select the operator's pods.
    pub(crate) fn labels(self) -> BTreeMap<String, String> {
        let labels = [
            ("app.kubernetes.io/name", self.name()),
            ("app.kubernetes.io/component", "operator"),
        ];
        labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }

    pub(crate) fn cluster_meta(self, name: impl Into<String>) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            labels: Some(self.labels()),
            ..ObjectMeta::default()
        }
    }

    pub(crate) fn meta(self, name: impl Into<String>) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(self.namespace.to_owned()),
            ..self.cluster_meta(name)
        }
    }
}

pub(crate) fn value(object: &impl Serialize) -> Value {
    json!(object)
}

pub(crate) fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}
