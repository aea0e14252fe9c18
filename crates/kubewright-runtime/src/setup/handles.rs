use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use kube::core::object::HasStatus;
use kube::core::{ApiResource, DynamicObject, Expression};
use kube::discovery::Scope;
use kubewright_internal::description::is_dns_label;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Setup;
use crate::apply::Children;
use crate::apply::fields::Foreign;
use crate::cache::{Object, Role, Source};
use crate::controller::StatusRole;
use crate::kind::KindInfo;
use crate::readiness::Readiness;
use crate::workflow::Teardown;
use crate::{
    ActionOptions, Actions, ConfigFile, Direct, Fields, Handler, Index, Key, Kind, Owned, OwnedOptions, Reconciler,
    Result, Shared, Singleton, Status, Step, WatchOptions, Watched, Workflow,
};

impl<R: Reconciler> Setup<R> {
    /// A handle for the Target's children of the kind `K`.
    pub fn owns<K: Kind>(&mut self) -> Owned<K> {
        self.owns_with(OwnedOptions::default())
    }

    /// Like [`owns`](Self::owns), with options.
    pub fn owns_with<K: Kind>(&mut self, options: OwnedOptions<K>) -> Owned<K> {
        self.children(KindInfo::of::<K>(), options)
    }

    /// Like [`owns_with`](Self::owns_with), for a kind that has no Rust type.
    pub fn owns_dynamic(
        &mut self,
        kind: ApiResource,
        scope: Scope,
        options: OwnedOptions<DynamicObject>,
    ) -> Owned<DynamicObject> {
        self.children(KindInfo::dynamic(kind, &scope), options)
    }

    fn children<K: kube::Resource + Serialize + DeserializeOwned + 'static>(
        &mut self,
        kind: KindInfo,
        options: OwnedOptions<K>,
    ) -> Owned<K> {
        if self.unsourced && self.target.kind.api.kind == "Dynamic" {
            self.problem("call `target_kind` before declaring children");
        }
        let OwnedOptions { retain, adopt, recreate, other_namespaces, optional, ready } = options;
        let retain = retain.unwrap_or(kind.is("", "PersistentVolumeClaim") || kind.is("", "Namespace"));
        let (identity, owner) = (self.wiring.identity.clone(), self.target.kind.clone());
        let elsewhere = other_namespaces || !kind.namespaced;
        if !retain && (!owner.stored || (owner.namespaced && elsewhere)) {
            self.hold_for_children();
        }
        let selector = Expression::Equal(identity.label.clone(), identity.name.clone()).into();
        // The children of a Target that has no namespace can be anywhere.
        let fixed = if elsewhere || !owner.namespaced { Some(None) } else { self.target.fixed.clone() };
        let source = Source { kind: kind.clone(), selector, metadata_only: false, fixed, optional };
        let cache = self.cache(source, Role::Owner, &["get", "create", "patch", "delete"]);
        let readiness = ready.map(|rule| {
            Box::new(move |child: &Object| match child.decode(&kind) {
                Ok(child) if rule(&child) => Readiness::Ready,
                Ok(_) => Readiness::Progressing("it is not ready".into()),
                Err(error) => Readiness::Progressing(error.to_string()),
            }) as Box<_>
        });
        let children = Arc::new(Children { cache, retain, adopt, recreate, other_namespaces, readiness });
        self.settings.children.push(children.clone());
        Owned::new(children, K::meta)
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

    fn watched<K: DeserializeOwned>(&mut self, kind: KindInfo, options: &WatchOptions) -> Watched<K> {
        let source = options.source(kind, &mut self.wiring.problems);
        let verbs: &[&str] = if source.metadata_only { &["get"] } else { &[] };
        Watched::new(self.cache(source, Role::Reader, verbs))
    }

    /// A handle for finding objects by values that `values` computes from each, such as a Pod's node. It runs on every
    /// change, with the cache locked, so it must be quick.
    pub fn index<K: Kind>(&mut self, options: WatchOptions, values: fn(&K) -> Vec<String>) -> Index<K> {
        let source = options.whole_objects().source(KindInfo::of::<K>(), &mut self.wiring.problems);
        let cache = self.cache(source, Role::Reader, &[]);
        let index = cache.add_index(Box::new(move |object| {
            object.part().and_then(|object| catch_unwind(AssertUnwindSafe(|| values(&object))).ok())
        }));
        Index::new(cache, index)
    }

    /// A handle for setting some fields of objects of the kind `K`. The Target gets a finalizer, which releases them.
    pub fn fields<K: Kind>(&mut self, options: WatchOptions) -> Fields<K> {
        let source = options.whole_objects().source(KindInfo::of::<K>(), &mut self.wiring.problems);
        let cache = self.cache(source, Role::Reader, &["get", "patch"]);
        let index = cache.add_index(Box::new(|object| Some(object.managers())));
        self.hold_for_children();
        self.foreign(Foreign { cache: Some((cache, index)) })
    }

    /// A handle for setting some fields of the Target itself.
    pub fn target_fields(&mut self) -> Fields<R::Target>
    where
        R::Target: Kind,
    {
        self.foreign(Foreign { cache: None })
    }

    fn foreign<K: Kind>(&mut self, foreign: Foreign) -> Fields<K> {
        let foreign = Arc::new(foreign);
        self.settings.fields.push(foreign.clone());
        Fields::new(foreign)
    }

    /// A handle for plain requests with these verbs, each alone or with a subresource: `["get", "create/eviction"]`.
    pub fn direct<'a, K: Kind>(&mut self, verbs: impl IntoIterator<Item = &'a str>) -> Direct<K> {
        for text in verbs {
            let (verb, subresource) = text.split_at(text.find('/').unwrap_or(text.len()));
            if !["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"].contains(&verb) {
                self.problem(format!(
                    "`{text}` is not a verb; write one such as `get`, or `create/eviction` for a subresource"
                ));
            }
            self.wiring.grant_for(&Source::new(KindInfo::of::<K>()), subresource, &[verb]);
        }
        Direct::new()
    }

    /// A handle for the Target's status. This controller then maintains `Ready` and `observedGeneration`, so `S` must
    /// hold a flattened `StandardStatus`.
    pub fn status<S>(&mut self) -> Status<S>
    where
        R::Target: HasStatus<Status = S>,
        S: Default + Serialize + DeserializeOwned + JsonSchema,
    {
        self.standard_status()
    }

    fn standard_status<S: Default + Serialize + DeserializeOwned + JsonSchema>(&mut self) -> Status<S> {
        let schema = schemars::schema_for!(S);
        if ["conditions", "observedGeneration"]
            .iter()
            .any(|name| schema.pointer(&format!("/properties/{name}")).is_none())
        {
            let fix = "add the field `#[serde(flatten)] pub standard: StandardStatus`";
            self.problem(format!("{} has no `conditions` and `observedGeneration`; {fix}", S::schema_name()));
        }
        self.settings.status = StatusRole::Owner;
        Status::new()
    }

    /// A handle for some fields and conditions of a status whose `Ready` another controller maintains.
    pub fn partial_status<S: Default + Serialize + DeserializeOwned>(&mut self) -> Status<S> {
        if self.settings.status == StatusRole::None {
            self.settings.status = StatusRole::Partial;
        }
        Status::new()
    }

    /// Adds the finalizer `<domain>/<operator>-<name>` before the first `reconcile`, and runs `cleanup` when the Target
    /// is deleted. Only `Outcome::done()` releases it. Several cleanups run in the reverse of this order.
    ///
    /// Children need none. The name is stored on objects: if you rename it, the old one is never removed.
    pub fn finalizer(&mut self, name: &str, cleanup: impl for<'a> Handler<'a, R>) -> &mut Self {
        let finalizer = self.wiring.identity.finalizer(name);
        if !is_dns_label(name) || self.settings.finalizers.contains(&finalizer) {
            self.problem(format!(
                "the finalizer `{name}` must be unique, and lowercase letters, digits and dashes with no domain"
            ));
        }
        self.settings.finalizers.push(finalizer);
        self.cleanups.push(Box::new(cleanup));
        self
    }

    /// Named steps for `reconcile` to run. If any has a `delete`, the Target gets a finalizer with this name.
    pub fn workflow(&mut self, name: &str, steps: impl IntoIterator<Item = Step<R>>) -> Workflow<R> {
        let (workflow, problem) = Workflow::new(steps.into_iter().collect());
        problem.into_iter().for_each(|problem| self.problem(problem));
        self.settings.steps.extend(workflow.steps.stats.iter().cloned());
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
        let shared = self.wiring.shared(name, build);
        let awaited = shared.clone();
        self.settings.reaches_outside = true;
        self.settings.start_after(async move { drop(awaited.get().await) });
        shared
    }

    /// A YAML or JSON file of settings. `path` is a future, so that it can come from a flag.
    pub fn config_file<T>(&mut self, path: impl Future<Output = PathBuf> + Send + 'static) -> ConfigFile<T>
    where
        T: DeserializeOwned + Send + Sync + 'static,
    {
        let file = ConfigFile::new();
        let (followed, awaited, trigger) = (file.clone(), file.clone(), self.trigger());
        self.wiring.spawn(async move { followed.follow(path.await, trigger).await });
        self.settings.start_after(async move { drop(awaited.get().await) });
        file
    }
}

impl<R: Reconciler<Target = Singleton>> Setup<R> {
    /// Makes one object stand for the Singleton: it gets the status and the Events, and a pause annotation on it holds
    /// the controller. While it does not exist, nothing is reported; an `Owned<K>` can create it.
    pub fn status_on<K>(&mut self, key: Key) -> Status<K::Status>
    where
        K: Kind + HasStatus<Status: Default + Serialize + DeserializeOwned + JsonSchema>,
    {
        let source = Source { fixed: Some(key.namespace().map(str::to_owned)), ..Source::new(KindInfo::of::<K>()) };
        if source.kind.namespaced != key.namespace().is_some() {
            self.problem(format!("the key of the {} {key} must have a namespace just if its kind does", source.kind));
        }
        self.wiring.grant_for(&source, "/status", &["patch"]);
        self.wiring.grants.push(crate::events::grant(&source));
        self.settings.record = Some((self.cache(source, Role::Reader, &["get"]), key));
        self.standard_status()
    }
}
