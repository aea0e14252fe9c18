//! How the kinds in one set of manifests are watched and treated.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::child_kind::{ChildKind, ChildOptions, ReadinessRule};
use crate::model::{Identity, KindInfo, Stage};
use crate::store::{Coverage, Source};

#[derive(Clone)]
pub(crate) struct SetRules {
    /// Where the kinds that have a namespace are watched.
    pub(crate) coverage: Coverage,
    pub(crate) options: ChildOptions,
    /// The author's rules, by qualified kind.
    pub(crate) readiness: BTreeMap<String, ReadinessRule>,
    pub(crate) has_namespaced_targets: bool,
    /// Whether its workloads may be needed for the deletion of other objects, as a webhook or a finalizer needs them.
    pub(crate) needs_order: bool,
}

impl SetRules {
    pub(crate) fn reaches_everywhere(&self) -> bool {
        self.options.other_namespaces || !self.has_namespaced_targets
    }

    pub(crate) fn source(&self, identity: &Identity, kind: KindInfo) -> Source {
        let coverage = if kind.namespaced && !self.reaches_everywhere() {
            self.coverage.clone()
        } else {
            Coverage::WholeCluster
        };
        let is_shared = is_shared(&kind);
        let mut source = Source::of_children(identity, kind, coverage);
        source.is_unsharded |= is_shared;
        source
    }

    pub(crate) fn handle(&self, source: Arc<Source>, stage: Stage) -> ChildKind {
        ChildKind {
            is_shared: is_shared(&source.kind),
            stage: Some(stage),
            readiness: self.readiness.get(&*source.kind.qualified).cloned(),
            // A deletion in the foreground would take all that has a reference at once.
            is_deleted_in_order: self.needs_order && stage < Stage::Webhooks,
            ..ChildKind::new(source, self.options.clone())
        }
    }
}

/// Two Targets that install one set both need these, and there can be only one of each.
fn is_shared(kind: &KindInfo) -> bool {
    kind.is("apiextensions.k8s.io", "CustomResourceDefinition") || kind.is("", "Namespace")
}
