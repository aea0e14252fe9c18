use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Resource;
use kube::core::ApiResource;
use kubewright_internal::selector;
use serde::Deserialize;

use super::subject::{CONNECTIONS, Delivery, Subject};

/// What a request does to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Operation {
    /// There is no old object.
    Create,
    /// A write to an existing object. A validator also gets those to `scale`, `ephemeralcontainers` and `resize`, with the
    /// object as it would then be. Other subresources, such as `status`, come only to a hook that names them.
    Update,
    /// The object and the old object are the same.
    Delete,
    /// A connection into a pod or a node is opened. The object is a [`ConnectOptions`](crate::ConnectOptions).
    Connect,
}

/// When a hook is called. The webhook configuration is generated from this.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct HookOptions {
    pub(crate) operations: BTreeSet<Operation>,
    pub(crate) delivery: Delivery,
    pub(crate) allows_scale: bool,
}

impl Default for HookOptions {
    fn default() -> Self {
        let delivery = Delivery {
            fail_open: false,
            timeout_seconds: 10,
            namespaces: None,
            objects: None,
            also: BTreeSet::new(),
            only: None,
            problem: None,
        };
        Self {
            operations: [Operation::Create, Operation::Update].into(),
            delivery,
            allows_scale: false,
        }
    }
}

impl HookOptions {
    /// The operations to see. The default is create and update.
    pub fn operations(mut self, operations: impl IntoIterator<Item = Operation>) -> Self {
        self.operations = operations.into_iter().collect();
        self
    }

    /// Also sees writes to these subresources, whose requests hold the whole object: `status`, or for a mutator a Pod's
    /// `ephemeralcontainers` and `resize`. [`Review::subresource`](crate::Review::subresource) tells them apart.
    pub fn subresources<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.delivery.also.extend(names.into_iter().map(str::to_owned));
        self
    }

    /// Sees only this subresource of the kind `K`. The hook's `Object` is what its requests hold: a `Scale` for `scale`,
    /// an `Eviction` for `eviction`, and [`ConnectOptions`](crate::ConnectOptions) for `exec`, `attach`, `portforward`
    /// and `proxy`.
    pub fn subresource_of<K: Resource<DynamicType = ()>>(mut self, name: &str) -> Self {
        if CONNECTIONS.contains(&name) {
            self.operations = [Operation::Connect].into();
        }
        self.delivery.only = Some(Subject {
            kind: ApiResource::erase::<K>(&()),
            subresource: Some(name.to_owned()),
        });
        self
    }

    /// Says that this validator has no rule about the number of replicas, so it is not called for `scale`. Autoscalers
    /// then work while the operator is down.
    pub fn allow_scale(mut self) -> Self {
        self.allows_scale = true;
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
