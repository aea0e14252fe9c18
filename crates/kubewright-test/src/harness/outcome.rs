use std::fmt;
use std::time::Duration;

use kube::core::{ApiResource, DynamicObject};
use kubewright::Kind;
use kubewright_internal::explanation::PassEnd;
use kubewright_runtime::internal::{Effect, PassReport};

/// What one pass did. The status is on the object: see [`Harness::get`](crate::Harness::get).
pub struct PassResult(pub(super) PassReport);

impl PassResult {
    /// Whether `reconcile`, or every cleanup, returned `Outcome::done()`.
    pub fn is_done(&self) -> bool {
        matches!(self.0.result, PassEnd::Done | PassEnd::Released) && self.not_ready().is_none()
    }

    /// The reason of `Outcome::not_ready`.
    pub fn not_ready(&self) -> Option<&str> {
        self.0.not_ready.as_deref()
    }

    /// The reason of `Outcome::waiting`.
    pub fn waiting(&self) -> Option<&str> {
        self.0.result.is_wait().then_some(&self.0.reason)
    }

    /// Why the pass failed, if it did.
    pub fn error(&self) -> Option<&str> {
        self.0.result.is_failure().then_some(&self.0.message)
    }

    /// Whether the pass itself failed, and would not be retried. A child that has failed shows only in the status.
    pub fn is_stalled(&self) -> bool {
        self.0.result == PassEnd::Stalled
    }

    /// The delay of `Outcome::recheck_after`.
    pub fn recheck_after(&self) -> Option<Duration> {
        self.0.recheck
    }

    /// The child of this name that the pass declared, whether or not that changed it.
    pub fn applied<K: Kind>(&self, name: &str) -> Option<K> {
        self.declared(&ApiResource::erase::<K>(&()), name)
    }

    /// Like [`applied`](Self::applied), for a kind that has no Rust type.
    pub fn applied_dynamic(&self, kind: &ApiResource, name: &str) -> Option<DynamicObject> {
        self.declared(kind, name)
    }

    fn declared<K: serde::de::DeserializeOwned>(&self, resource: &ApiResource, name: &str) -> Option<K> {
        let mut children = self
            .0
            .declared
            .iter()
            .filter(|(kind, _)| kind == resource)
            .map(|(_, child)| child);
        let (namespace, name) = name
            .split_once('/')
            .map_or((None, name), |(namespace, name)| (Some(namespace), name));
        let found = children
            .find(|it| it["metadata"]["name"] == name && namespace.is_none_or(|ns| it["metadata"]["namespace"] == ns));
        serde_json::from_value(found?.clone()).ok()
    }

    /// The names of the objects of this kind that the pass pruned or deleted.
    pub fn pruned<K: Kind>(&self) -> Vec<&str> {
        self.pruned_dynamic(&ApiResource::erase::<K>(&()))
    }

    /// Like [`pruned`](Self::pruned), for a kind that has no Rust type.
    pub fn pruned_dynamic(&self, resource: &ApiResource) -> Vec<&str> {
        let each = self.0.effects.iter().filter_map(|effect| match effect {
            Effect::Write {
                kind,
                key,
                before,
                after,
                ..
            } if kind == resource => {
                let is_terminating = |object: &serde_json::Value| object["metadata"]["deletionTimestamp"].is_string();
                let began_to_go =
                    after.as_ref().is_none_or(is_terminating) && !before.as_ref().is_some_and(is_terminating);
                began_to_go.then(|| key.name())
            }
            _ => None,
        });
        each.collect()
    }

    /// The reason and the note of each Event that the reconciler recorded.
    pub fn events(&self) -> Vec<(&str, &str)> {
        self.0
            .effects
            .iter()
            .filter_map(|it| {
                if let Effect::Event { reason, note } = it {
                    Some((&**reason, &**note))
                } else {
                    None
                }
            })
            .collect()
    }

    /// The names of the actions that it declared. They are not started.
    pub fn actions(&self) -> Vec<&str> {
        self.0
            .effects
            .iter()
            .filter_map(|it| {
                if let Effect::Action(name) = it {
                    Some(&**name)
                } else {
                    None
                }
            })
            .collect()
    }

    /// Its writes outside the cluster, each as the first line of its description. They were made.
    pub fn effects(&self) -> Vec<&str> {
        let each = self.0.effects.iter().filter_map(|effect| match effect {
            Effect::Outside { description, .. } => description.lines().next(),
            _ => None,
        });
        each.collect()
    }

    /// Its writes through `Direct`, each as a method and a path.
    pub fn requests(&self) -> Vec<&str> {
        self.0
            .effects
            .iter()
            .filter_map(|it| {
                if let Effect::Request { line, .. } = it {
                    Some(&**line)
                } else {
                    None
                }
            })
            .collect()
    }
}

/// The objects are left out, as some may be Secrets.
impl fmt::Debug for PassResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PassReport {
            result,
            reason,
            message,
            ..
        } = &self.0;
        f.write_str(format!("{result} {reason} {message}").trim_end())
    }
}
