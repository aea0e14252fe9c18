//! Which resources a hook is called for, and whether its Rust type fits what is sent for those.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::ApiResource;

use super::connect;

pub(super) const CONNECTIONS: [&str; 4] = ["attach", "exec", "portforward", "proxy"];

/// `kubectl debug` and a resize come through these, with the whole pod.
const CHANGE_A_PODS_SPEC: [&str; 2] = ["ephemeralcontainers", "resize"];

/// The kind whose requests a hook sees, and the one subresource that it is limited to, if it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subject {
    pub(crate) kind: ApiResource,
    pub(crate) subresource: Option<String>,
}

impl Subject {
    /// As in kubebuilder's paths.
    pub(crate) fn in_path(&self) -> String {
        let ApiResource {
            group, version, kind, ..
        } = &self.kind;
        let path = format!("{}-{version}-{}", group.replace('.', "-"), kind.to_lowercase());
        match &self.subresource {
            Some(subresource) => format!("{path}-{subresource}"),
            None => path,
        }
    }
}

/// The kind that is sent for a subresource, where that is not the object's own.
fn kind_sent_for(subresource: &str) -> Option<&'static str> {
    match subresource {
        "binding" => Some("Binding"),
        "eviction" => Some("Eviction"),
        "scale" => Some("Scale"),
        "token" => Some("TokenRequest"),
        _ if CONNECTIONS.contains(&subresource) => Some(connect::KIND),
        _ => None,
    }
}

/// The options that the API server enforces. Hooks can share an entry of the configuration only if these are equal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Delivery {
    pub(crate) fail_open: bool,
    pub(crate) timeout_seconds: u8,
    pub(crate) namespaces: Option<LabelSelector>,
    pub(crate) objects: Option<LabelSelector>,
    /// Subresources to see beside the object itself.
    pub(crate) also: BTreeSet<String>,
    /// The subresource to see in its place.
    pub(crate) only: Option<Subject>,
    /// A mistake in these, for the check of the registrations to report.
    pub(crate) problem: Option<String>,
}

impl Delivery {
    /// `object` is the kind of the hook's Rust type.
    pub(crate) fn subject(&self, object: &ApiResource) -> Subject {
        self.only.clone().unwrap_or_else(|| Subject {
            kind: object.clone(),
            subresource: None,
        })
    }

    /// As an entry of a webhook configuration names them.
    pub(super) fn resources(&self, object: &ApiResource, validates_updates: bool) -> Vec<String> {
        let Subject { kind, subresource } = self.subject(object);
        let mut also = self.also.clone();
        if validates_updates && kind.group.is_empty() && kind.plural == "pods" {
            also.extend(CHANGE_A_PODS_SPEC.map(str::to_owned));
        }
        let below = subresource
            .iter()
            .chain(&also)
            .map(|name| format!("{}/{name}", kind.plural));
        let itself = subresource.is_none().then(|| kind.plural.clone());
        itself.into_iter().chain(below).collect()
    }

    /// Takes note of a mistake that would leave a hook uncalled, or unable to read what it is sent.
    pub(crate) fn check_against(&mut self, object: &ApiResource) {
        self.problem = self.problem.take().or_else(|| self.mistake(object));
    }

    fn mistake(&self, object: &ApiResource) -> Option<String> {
        let Subject { kind, subresource } = self.subject(object);
        if subresource.is_none() && object.kind == connect::KIND {
            return Some("name its subresource, as in `subresource_of::<Pod>(\"exec\")`".to_owned());
        }
        for name in subresource.iter().chain(&self.also) {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_lowercase()) {
                return Some(format!("`{name}` is not the name of a subresource, such as `scale`"));
            }
            let sent = kind_sent_for(name).unwrap_or(&kind.kind);
            if sent != object.kind {
                return Some(format!(
                    "a request for `{name}` holds a {sent}; write a hook whose `Object` is that, and give it the option \
                     `subresource_of::<{}>({name:?})`",
                    kind.kind
                ));
            }
        }
        let has_no_labels = kind.kind != object.kind;
        (has_no_labels && self.objects.is_some()).then(|| {
            format!(
                "a {} lacks its object's labels, so no `object_selector` would match; remove it",
                object.kind
            )
        })
    }
}
