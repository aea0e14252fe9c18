//! The handles for children.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::core::{ApiResource, DynamicObject};
use kube::discovery::Scope;
use kubewright_internal::description::ShippedKind;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Awaited, Setup, Use};
use crate::author::Reconciler;
use crate::author::declarations::grant_for;
use crate::author::handles::{Owned, OwnedOptions};
use crate::model::{Kind, KindInfo, Readiness, rust_fields};
use crate::pass::children::replaced;
use crate::pass::state::{ChildKind, ReadinessRule};
use crate::store::{Coverage, Source};

/// # Children
impl<R: Reconciler> Setup<R> {
    /// A handle for the Target's children of the kind `K`.
    pub fn owns<K: Kind>(&mut self) -> Owned<K> {
        // Going through `owns_with` would link the decoder of `K` for a readiness rule, and that of a pod is large.
        self.children(KindInfo::of::<K>(), OwnedOptions::default(), None, Use::Shipped)
    }

    /// Like [`owns`](Self::owns), with options.
    pub fn owns_with<K: Kind>(&mut self, options: OwnedOptions<K>) -> Owned<K> {
        self.children_with_rule(KindInfo::of::<K>(), options)
    }

    /// Like [`owns_with`](Self::owns_with), for a kind that has no Rust type.
    pub fn owns_dynamic(
        &mut self,
        kind: ApiResource,
        scope: Scope,
        options: OwnedOptions<DynamicObject>,
    ) -> Owned<DynamicObject> {
        self.children_with_rule(KindInfo::dynamic(kind, &scope), options)
    }

    fn children_with_rule<K: kube::Resource + Serialize + DeserializeOwned + 'static>(
        &mut self,
        kind: KindInfo,
        mut options: OwnedOptions<K>,
    ) -> Owned<K> {
        for field in &options.common.handed_over {
            if let Some(mistake) = rust_fields::mistake_in::<K>(field) {
                self.problem(format!("`{field}` is no field of {kind}: {mistake}"));
            }
        }
        let rule = options
            .ready
            .take()
            .map(|is_ready| readiness_rule(kind.clone(), is_ready));
        self.children(kind, options, rule, Use::Shipped)
    }

    pub(super) fn children<K: kube::Resource + Serialize + DeserializeOwned + 'static>(
        &mut self,
        kind: KindInfo,
        options: OwnedOptions<K>,
        readiness: Option<ReadinessRule>,
        usage: Use,
    ) -> Owned<K> {
        if self.awaited == Some(Awaited::TargetKind) {
            self.problem("call `target_kind` before declaring children");
        }
        let OwnedOptions { common, optional, .. } = options;
        let retain = common.retain;
        let owner_has_namespace = self.targets.kind.namespaced;
        let can_be_elsewhere = common.other_namespaces || !kind.namespaced;
        let can_lack_a_reference = !self.origin.is_cluster() || (owner_has_namespace && can_be_elsewhere);
        if can_lack_a_reference && !retain.unwrap_or(kind.holds_data()) {
            self.hold_for_children();
        }
        self.record_kind(&kind, common.other_namespaces, usage);
        let stays_with_owner = owner_has_namespace && !can_be_elsewhere;
        let coverage = if stays_with_owner {
            self.coverage_of_targets()
        } else {
            Coverage::WholeCluster
        };
        let kind = self.here(kind);
        let source = Source {
            optional: optional || usage == Use::Retired,
            ..Source::of_children(&self.declarations.identity, kind, coverage)
        };
        let verbs: &[&str] = match usage {
            Use::Shipped => &["get", "create", "patch", "delete"],
            Use::Retired => &["get", "patch", "delete"],
        };
        let source = self.watch_children(source, verbs);
        let handle = self.add_children(ChildKind {
            readiness,
            type_has_a_status: rust_fields::has_a_status::<K>(),
            ..ChildKind::new(source, common)
        });
        Owned::new(handle, K::meta)
    }

    /// Enters a kind of child in what `cargo xtask manifests` records. What holds data is left to stay.
    pub(super) fn record_kind(&mut self, kind: &KindInfo, other_namespaces: bool, usage: Use) {
        if kind.holds_data() {
            return;
        }
        self.declarations.shipped_kinds.push(ShippedKind {
            controller: self.name.clone(),
            site: self.site_name().map(|site| site.name.to_string()),
            kind: kind.qualified.to_string(),
            other_namespaces: other_namespaces && kind.namespaced && self.targets.kind.namespaced,
            is_retired: usage == Use::Retired,
        });
    }

    pub(super) fn add_children(&mut self, handle: ChildKind) -> Arc<ChildKind> {
        let is_made_once =
            handle.kind().is_job() || handle.guards_claims() || (handle.guards_secrets() && handle.stage.is_none());
        self.keeps_notes |= is_made_once;
        if handle.kind().is_custom() && handle.options.retain.is_none() {
            self.grant_listing_claims(handle.source.coverage.clone());
        }
        if replaced::is_saved_for(&handle) {
            self.grant_saving_workloads(handle.source.coverage.clone());
        }
        let handle = Arc::new(handle);
        if let Some(site) = self.site() {
            site.children.push(handle.clone());
            self.hold_for_children();
        } else {
            self.handles.children.push(handle.clone());
        }
        handle
    }

    pub(super) fn grant_saving_workloads(&mut self, coverage: Coverage) {
        let revisions = Source {
            coverage,
            ..Source::new(KindInfo::of::<ControllerRevision>())
        };
        self.grant(grant_for(&revisions, "", &["get", "create", "delete"]));
    }

    /// Another project's object may own claims, and is pruned only if it does not.
    pub(super) fn grant_listing_claims(&mut self, coverage: Coverage) {
        let claims = Source {
            coverage,
            ..Source::new(KindInfo::of::<PersistentVolumeClaim>())
        };
        self.grant(grant_for(&claims, "", &["list"]));
    }
}

/// The author's rule, for children that have not been decoded yet.
fn readiness_rule<K: DeserializeOwned + 'static>(
    kind: KindInfo,
    is_ready: impl Fn(&K) -> bool + Send + Sync + 'static,
) -> ReadinessRule {
    Arc::new(move |child| match child.decode(&kind) {
        Ok(child) if is_ready(&child) => Readiness::Ready,
        Ok(_) => Readiness::Progressing("it is not ready".into()),
        Err(error) => Readiness::Progressing(error.to_string()),
    })
}
