//! Turns a set of manifests into a handle, a watch and a grant for each of its kinds.

use std::sync::Arc;

use kubewright_api::Grant;

use super::{Setup, Use};
use crate::author::Reconciler;
use crate::author::manifests::{ManifestOptions, ManifestSet, Manifests, kinds, rights};
use crate::model::{KindInfo, Stage};
use crate::pass::state::{ChildKind, Discovery, SetRules};
use crate::store::Coverage;

/// # Children from YAML
impl<R: Reconciler> Setup<R> {
    /// A handle for the objects in these files, each given as its name and its content: `("addon.yaml",
    /// include_bytes!("addon.yaml"))`. A mistake in one stops the operator from starting, with its file and line.
    pub fn manifests(&mut self, files: &[(&str, &[u8])]) -> Manifests {
        self.manifests_with(files, ManifestOptions::default())
    }

    /// Like [`manifests`](Self::manifests), with options.
    pub fn manifests_with(&mut self, files: &[(&str, &[u8])], options: ManifestOptions) -> Manifests {
        let mut set = ManifestSet::default();
        for (name, content) in files {
            if let Err(problem) = set.read(name, content) {
                self.problem(problem);
            }
        }
        let (kinds, problems) = kinds::of(&set, &options);
        problems.into_iter().for_each(|problem| self.problem(problem));
        let retired = options
            .retired
            .iter()
            .map(|kind| (kind.clone(), kinds::stage_of_retired(kind)));
        let retired: Vec<(KindInfo, Stage)> = retired.collect();
        let mut stages = kinds.iter().chain(&retired).map(|(_, stage)| *stage);
        let rules = SetRules {
            needs_order: set.defines_kinds()
                || !options.discoverable.is_empty()
                || stages.any(|it| it >= Stage::Webhooks),
            coverage: self.coverage_of_targets(),
            has_namespaced_targets: self.targets.kind.namespaced,
            options: options.common.clone(),
            readiness: options.readiness.0.clone(),
        };
        self.hold_for_children();
        for grant in rights::for_roles(&set, rules.reaches_everywhere()) {
            self.grant(grant);
        }
        for (kind, stage) in retired {
            self.add_kind(&rules, kind, stage, Use::Retired);
        }
        let shipped = kinds.into_iter();
        let handles = shipped.map(|(kind, stage)| self.add_kind(&rules, kind, stage, Use::Shipped));
        let handles = handles.collect();
        let discovers = !options.discoverable.is_empty();
        if discovers {
            self.add_discovery(&options.discoverable, rules);
        }
        Manifests::new(set, handles, self.site_name(), discovers)
    }

    fn add_kind(&mut self, rules: &SetRules, kind: KindInfo, stage: Stage, usage: Use) -> Arc<ChildKind> {
        let mut verbs = vec!["get", "patch"];
        if usage == Use::Shipped {
            verbs.push("create");
        }
        if !kind.holds_data() {
            verbs.push("delete");
        }
        self.record_kind(&kind, rules.options.other_namespaces, usage);
        let mut source = rules.source(&self.declarations.identity, self.here(kind));
        source.optional = stage == Stage::Instances || usage == Use::Retired;
        let source = self.watch_children(source, &verbs);
        self.add_children(rules.handle(source, stage))
    }

    fn add_discovery(&mut self, resources: &[(String, String)], rules: SetRules) {
        let site = self.site_name();
        if self.handles.discoveries.iter().any(|other| other.site == site) {
            self.problem("two sets in one place have the option `discover`; join them into one");
        }
        let mut granted = Vec::new();
        for (group, resource) in resources {
            let mut grant = Grant::new(group, resource, ["create", "delete", "get", "list", "patch", "watch"]);
            if rules.reaches_everywhere() || rules.coverage != Coverage::OperatorNamespaces {
                grant = grant.cluster_wide();
            }
            granted.push(grant.clone().into());
            self.grant(grant);
        }
        let coverage = if rules.reaches_everywhere() {
            Coverage::WholeCluster
        } else {
            rules.coverage.clone()
        };
        if rules.options.recreate {
            self.grant_saving_workloads(coverage.clone());
        }
        self.grant_listing_claims(coverage);
        self.record_locations();
        self.handles.discoveries.push(Discovery { site, granted, rules });
    }
}
