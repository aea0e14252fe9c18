use kube::core::{Expression, Selector};

use crate::model::{Identity, KindInfo};

/// Says which objects a cache holds. A handle keeps its source, and finds the cache in the cluster that a pass runs on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub(crate) kind: KindInfo,
    pub(crate) selector: Selector,
    pub(crate) metadata_only: bool,
    pub(crate) coverage: Coverage,
    /// Whether the cluster may lack the kind, which then has no objects.
    pub(crate) optional: bool,
    /// Whether `--no-watch` may turn its watch off.
    pub(crate) is_switchable: bool,
    /// For children, whether every shard watches them all. They then have no shard label.
    pub(crate) is_unsharded: bool,
    /// Whether it has only the Targets in this replica's slots, so that a handle for the same kind cannot share it.
    pub(crate) has_slot_filter: bool,
}

/// Where a source's objects come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// The namespaces that the operator is limited to, which by default are all of them. At a site, those of the
    /// Targets that use it.
    OperatorNamespaces,
    WholeCluster,
    Namespace(String),
    /// The one that the operator runs in.
    OwnNamespace,
    /// No cluster has them. The runtime fills the cache itself.
    Local,
}

/// The namespace of one watch. `None` is the whole cluster.
pub(crate) type Partition = Option<String>;

impl Source {
    /// Every object of a kind that the operator's namespaces cover.
    pub(crate) fn new(kind: KindInfo) -> Self {
        let coverage = if kind.namespaced {
            Coverage::OperatorNamespaces
        } else {
            Coverage::WholeCluster
        };
        Self {
            kind,
            selector: Selector::default(),
            metadata_only: false,
            coverage,
            optional: false,
            is_switchable: false,
            is_unsharded: false,
            has_slot_filter: false,
        }
    }

    /// The objects of a kind that have the operator's label.
    pub(crate) fn of_children(identity: &Identity, kind: KindInfo, coverage: Coverage) -> Self {
        Self {
            selector: Expression::Equal(identity.label.clone(), identity.name.clone()).into(),
            coverage,
            is_unsharded: kind.site.is_some(),
            ..Self::new(kind)
        }
    }

    /// Targets of a made-up kind, which no cluster stores.
    pub(crate) fn local(kind: &str) -> Self {
        Self {
            coverage: Coverage::Local,
            ..Self::new(KindInfo::local(kind))
        }
    }
}
