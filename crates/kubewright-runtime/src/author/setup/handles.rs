use std::path::PathBuf;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::core::{ApiResource, DynamicObject};
use kube::discovery::Scope;
use kubewright_internal::description::ShippedKind;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Awaited, Setup, Use};
use crate::author::declarations::grant_for;
use crate::author::handles::{
    Actions, ConfigFile, Direct, Fields, FieldsOptions, Index, Notes, Owned, OwnedOptions, Shared, WatchOptions,
    Watched,
};
use crate::author::workflow::Teardown;
use crate::author::{Reconciler, Step, Workflow};
use crate::model::{IndexValue, Kind, KindInfo, Object, Readiness, Result, panics, rust_fields};
use crate::pass::actions::ActionOptions;
use crate::pass::children::{fields, replaced};
use crate::pass::state::{ChildKind, FieldsOf, ReadinessRule};
use crate::store::{Coverage, Source, WatchRole};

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

    /// A handle for reading objects of the kind `K` that others own.
    pub fn watches<K: Kind>(&mut self) -> Watched<K> {
        self.watches_with(WatchOptions::default())
    }

    /// Like [`watches`](Self::watches), with options.
    pub fn watches_with<K: Kind>(&mut self, options: WatchOptions) -> Watched<K> {
        self.watched(KindInfo::of::<K>(), &options)
    }

    /// Like [`watches_with`](Self::watches_with), for a kind that has no Rust type.
    pub fn watches_dynamic(
        &mut self,
        kind: ApiResource,
        scope: Scope,
        options: WatchOptions,
    ) -> Watched<DynamicObject> {
        self.watched(KindInfo::dynamic(kind, &scope), &options)
    }

    fn watched<K: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        kind: KindInfo,
        options: &WatchOptions,
    ) -> Watched<K> {
        let source = self.declarations.source(self.here(kind), options);
        let verbs: &[&str] = if source.metadata_only { &["get"] } else { &[] };
        Watched::new(self.watch(source, WatchRole::Readable, verbs))
    }

    /// A handle for finding objects by values that `values` computes from each, such as a Pod's node. It runs on every
    /// change, before the cache takes that in, so it must be quick.
    pub fn index<K: Kind>(&mut self, options: WatchOptions, values: fn(&K) -> Vec<String>) -> Index<K> {
        self.require_home("index");
        let indexer = move |object: &Object| {
            let found = panics::catch(|| object.part().map(|object| values(&object)));
            match found {
                Ok(Some(found)) => found.into_iter().map(IndexValue::Is).collect(),
                Ok(None) | Err(_) => vec![IndexValue::Unknown],
            }
        };
        let source = self.declarations.source(KindInfo::of::<K>(), &options.whole_objects());
        let index = self
            .declarations
            .cache_plan
            .add_index(source.clone(), Arc::new(indexer));
        Index::new(self.watch(source, WatchRole::Readable, &[]), index)
    }

    /// A handle for setting some fields of objects of the kind `K`. The Target gets a finalizer, which releases them.
    pub fn fields<K: Kind>(&mut self, options: WatchOptions) -> Fields<K> {
        self.fields_with(options, FieldsOptions::default())
    }

    /// Like [`fields`](Self::fields), with options.
    pub fn fields_with<K: Kind>(&mut self, options: WatchOptions, FieldsOptions(policy): FieldsOptions) -> Fields<K> {
        self.require_home("fields");
        let identity = self.declarations.identity.clone();
        let managers = move |object: &Object| {
            fields::traces_on(object, &identity)
                .into_iter()
                .map(IndexValue::Is)
                .collect()
        };
        let source = self.declarations.source(KindInfo::of::<K>(), &options.whole_objects());
        let by_manager = self
            .declarations
            .cache_plan
            .add_index(source.clone(), Arc::new(managers));
        let source = self.watch(source, WatchRole::Readable, &["get", "patch"]);
        let objects = FieldsOf::Others {
            source,
            by_manager,
            policy,
        };
        if policy.retain {
            return Fields::new(objects);
        }
        self.hold_for_children();
        self.fields_of(objects)
    }

    /// A handle for setting some fields of the Target itself.
    pub fn target_fields(&mut self) -> Fields<R::Target>
    where
        R::Target: Kind,
    {
        self.target_fields_with(FieldsOptions::default())
    }

    /// Like [`target_fields`](Self::target_fields), with options.
    pub fn target_fields_with(&mut self, FieldsOptions(policy): FieldsOptions) -> Fields<R::Target>
    where
        R::Target: Kind,
    {
        self.patches_targets = true;
        if policy.retain {
            return Fields::new(FieldsOf::Target(policy));
        }
        self.fields_of(FieldsOf::Target(policy))
    }

    fn fields_of<K: Kind>(&mut self, objects: FieldsOf) -> Fields<K> {
        self.handles.fields.push(objects.clone());
        Fields::new(objects)
    }

    /// A handle for small facts that are kept on the Target, and that outlive a restore.
    pub fn notes(&mut self) -> Notes {
        self.keeps_notes = true;
        Notes::new()
    }

    /// A handle for plain requests with these verbs, each alone or with a subresource: `["get", "create/eviction"]`.
    pub fn direct<'a, K: Kind>(&mut self, verbs: impl IntoIterator<Item = &'a str>) -> Direct<K> {
        for text in verbs {
            let (verb, subresource) = text.split_at(text.find('/').unwrap_or(text.len()));
            if ![
                "create",
                "delete",
                "deletecollection",
                "get",
                "list",
                "patch",
                "update",
                "watch",
            ]
            .contains(&verb)
            {
                self.problem(format!(
                    "`{text}` is not a verb; write one such as `get`, or `create/eviction` for a subresource"
                ));
            }
            self.grant(grant_for(&Source::new(KindInfo::of::<K>()), subresource, &[verb]));
        }
        Direct::new(self.site_name())
    }

    /// Named steps for `reconcile` to run. If any has a `delete`, the Target gets a finalizer with this name.
    pub fn workflow(&mut self, name: &str, steps: impl IntoIterator<Item = Step<R>>) -> Workflow<R> {
        let (workflow, problem) = Workflow::new(steps.into_iter().collect());
        if let Some(problem) = problem {
            self.problem(problem);
        }
        self.handles.steps.extend(workflow.steps.stats.iter().cloned());
        if workflow.steps.have_deletes() {
            self.finalizer(name, Teardown(workflow.steps.clone()));
        }
        workflow
    }

    /// A handle for background work.
    pub fn actions(&mut self, options: ActionOptions) -> Actions {
        Actions(options)
    }

    /// State that `build` makes when the operator starts. This controller's passes wait for it. After five failed
    /// attempts, or one terminal error, the operator ends with the cause.
    pub fn shared<T, F>(&mut self, name: &str, build: impl Fn() -> F + Send + Sync + 'static) -> Shared<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let shared = self.declarations.shared(name, build);
        let awaited = shared.clone();
        self.reaches_outside = true;
        self.start_after(async move { drop(awaited.get().await) });
        shared
    }

    /// A YAML or JSON file of settings. `path` is a future, so that it can come from a flag.
    pub fn config_file<T>(&mut self, path: impl Future<Output = PathBuf> + Send + 'static) -> ConfigFile<T>
    where
        T: DeserializeOwned + Send + Sync + 'static,
    {
        let file = ConfigFile::new();
        let followed = file.clone();
        let awaited = file.clone();
        let trigger = self.trigger();
        self.declarations.spawn(async move {
            match panics::catch_async(path).await {
                Ok(path) => followed.follow(path, trigger).await,
                Err(panic) => tracing::error!("the path of a config file {panic}, so its controller cannot start"),
            }
        });
        self.start_after(async move { drop(awaited.get().await) });
        file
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
