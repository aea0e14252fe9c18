use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubewright_internal::selector;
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
    /// A mistake in these, for the check of the registrations to report.
    pub(crate) problem: Option<String>,
}

impl Default for HookOptions {
    fn default() -> Self {
        let delivery = Delivery {
            fail_open: false,
            timeout_seconds: 10,
            namespaces: None,
            objects: None,
            problem: None,
        };
        Self {
            operations: [Operation::Create, Operation::Update].into(),
            delivery,
        }
    }
}

impl HookOptions {
    /// The operations to see. The default is create and update.
    pub fn operations(mut self, operations: impl IntoIterator<Item = Operation>) -> Self {
        self.operations = operations.into_iter().collect();
        self
    }

    /// Admits requests while the operator cannot be reached. By default they fail. A hook that is reached, and panics or
    /// takes too long, still denies.
    pub fn fail_open(mut self) -> Self {
        self.delivery.fail_open = true;
        self
    }

    /// How long the API server waits, from 1 to 30 seconds. The default is 10.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.delivery.timeout_seconds = timeout.as_secs().try_into().unwrap_or(u8::MAX);
        self
    }

    /// Only objects in namespaces that match this label selector, written as for kubectl: `team=a,tier in (b,c)`.
    pub fn namespace_selector(mut self, selector: &str) -> Self {
        self.delivery.namespaces = self.parse(selector);
        self
    }

    /// Only objects that match this label selector, before or after the change.
    pub fn object_selector(mut self, selector: &str) -> Self {
        self.delivery.objects = self.parse(selector);
        self
    }

    fn parse(&mut self, text: &str) -> Option<LabelSelector> {
        selector::parse(text)
            .map(Into::into)
            .map_err(|problem| self.delivery.problem = Some(problem))
            .ok()
    }
}
