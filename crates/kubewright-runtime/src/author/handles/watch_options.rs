use kubewright_internal::selector;

use crate::model::KindInfo;
use crate::store::{Coverage, Source};

/// What a watch covers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WatchOptions {
    labels: String,
    metadata_only: Option<bool>,
    coverage: Option<Coverage>,
    optional: bool,
    is_switchable: bool,
}

impl WatchOptions {
    /// Only objects that match this label selector, written as for kubectl: `app=web,tier in (a,b)`.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.labels = selector.into();
        self
    }

    /// Caches only metadata, and leaves it to [`Watched::fetch`](crate::Watched::fetch) to read an object. This is the default for Secrets.
    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = Some(true);
        self
    }

    /// Caches whole objects, even Secrets.
    pub fn whole_objects(mut self) -> Self {
        self.metadata_only = Some(false);
        self
    }

    /// Watches the whole cluster, even when the operator is limited to some namespaces.
    pub fn all_namespaces(mut self) -> Self {
        self.coverage = Some(Coverage::WholeCluster);
        self
    }

    /// Watches only this namespace, whichever the operator is limited to. The RBAC rule is still cluster-wide.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.coverage = Some(Coverage::Namespace(namespace.into()));
        self
    }

    /// The cluster may lack the kind. Its watch starts within seconds of its CRD's arrival, and stops when that goes.
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Lets whoever installs the operator turn this watch off, with `--no-watch=secrets` or the chart's `noWatch`. The handle
    /// then has no objects, as for a kind that is not served, and the chart drops its rights.
    pub fn switchable(mut self) -> Self {
        self.is_switchable = true;
        self
    }

    /// Like `whole_objects`, unless the author has chosen.
    pub(in crate::author) fn or_whole_objects(mut self) -> Self {
        self.metadata_only.get_or_insert(false);
        self
    }

    /// A mistake in the selector is added to `problems`.
    pub(in crate::author) fn source(&self, kind: KindInfo, problems: &mut Vec<String>) -> Source {
        let mut source = Source::new(kind);
        match selector::parse(&self.labels) {
            Ok(selector) => source.selector = selector,
            Err(problem) => problems.push(problem),
        }
        if source.kind.namespaced
            && let Some(coverage) = &self.coverage
        {
            source.coverage = coverage.clone();
        }
        source.metadata_only = self.metadata_only.unwrap_or(source.kind.is_secret());
        source.optional = self.optional;
        source.is_switchable = self.is_switchable;
        source
    }
}
