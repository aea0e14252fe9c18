use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;

/// What a request does to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Operation {
    /// There is no old object.
    Create,
    /// Any write to an existing object, except to its status or scale.
    Update,
    /// The object and the old object are the same.
    Delete,
}

/// When a hook is called. The webhook configuration is generated from this.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct HookOptions {
    pub(crate) operations: BTreeSet<Operation>,
    pub(crate) delivery: Delivery,
}

/// The options that the API server enforces. Hooks can share an entry of the configuration only if these are equal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Delivery {
    pub(crate) fail_open: bool,
    pub(crate) timeout_seconds: u8,
    pub(crate) namespaces: Option<LabelSelector>,
    pub(crate) objects: Option<LabelSelector>,
}

impl Default for HookOptions {
    fn default() -> Self {
        let delivery = Delivery { fail_open: false, timeout_seconds: 10, namespaces: None, objects: None };
        Self { operations: [Operation::Create, Operation::Update].into(), delivery }
    }
}

impl HookOptions {
    /// The operations to see. The default is create and update.
    pub fn operations(mut self, operations: impl IntoIterator<Item = Operation>) -> Self {
        self.operations = operations.into_iter().collect();
        self
    }

    /// Admits requests while the operator cannot be reached. By default they fail.
    pub fn fail_open(mut self) -> Self {
        self.delivery.fail_open = true;
        self
    }

    /// How long the API server waits, from 1 to 30 seconds. The default is 10.
    pub fn timeout_seconds(mut self, seconds: u8) -> Self {
        self.delivery.timeout_seconds = seconds;
        self
    }

    /// Only objects in namespaces with these labels.
    pub fn namespace_selector(mut self, selector: impl Into<Selector>) -> Self {
        self.delivery.namespaces = Some(selector.into().into());
        self
    }

    /// Only objects with these labels, before or after the change.
    pub fn object_selector(mut self, selector: impl Into<Selector>) -> Self {
        self.delivery.objects = Some(selector.into().into());
        self
    }
}
