//! The handles for objects that are not children.

use std::sync::Arc;

use kube::core::{ApiResource, DynamicObject};
use kube::discovery::Scope;
use kubewright_internal::description::OBJECT_VERBS;
use serde::de::DeserializeOwned;

use super::Setup;
use crate::author::Reconciler;
use crate::author::declarations::grant_for;
use crate::author::handles::{Direct, Fields, FieldsOptions, Index, WatchOptions, Watched};
use crate::model::{IndexValue, Kind, KindInfo, Object, panics};
use crate::pass::children::fields;
use crate::pass::state::FieldsOf;
use crate::store::{Source, WatchRole};

/// # Reading other objects
impl<R: Reconciler> Setup<R> {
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
}

/// # Changing other objects
impl<R: Reconciler> Setup<R> {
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

    /// A handle for plain requests with these verbs, each alone or with a subresource: `["get", "create/eviction"]`.
    pub fn direct<'a, K: Kind>(&mut self, verbs: impl IntoIterator<Item = &'a str>) -> Direct<K> {
        for text in verbs {
            let (verb, subresource) = text.split_at(text.find('/').unwrap_or(text.len()));
            if !OBJECT_VERBS.contains(&verb) {
                self.problem(format!(
                    "`{text}` is not a verb; write one such as `get`, or `create/eviction` for a subresource"
                ));
            }
            let stops_it = ["delete", "deletecollection", "create/eviction"].contains(&text);
            self.handles.may_stop_pods |= stops_it && KindInfo::of::<K>().is("", "Pod");
            self.grant(grant_for(&Source::new(KindInfo::of::<K>()), subresource, &[verb]));
        }
        Direct::new(self.site_name())
    }
}
