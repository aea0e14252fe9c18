//! The test's own view of a scope, kept by watches that no fault touches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context;
use futures::stream::{BoxStream, SelectAll};
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::core::{DynamicObject, SelectorExt};
use kubewright_internal::watch::{Seen, list_and_watch};
use kubewright_runtime::internal::CacheContents;
use serde_json::{Value, json};

use super::id::{Id, Objects, is_terminating, meta, version};
use super::scope::{Scope, name_of};
use crate::Result;

/// What one watch says next.
enum Watched {
    Listed,
    Present(DynamicObject),
    Gone(DynamicObject),
}

fn one_by_one(seen: Seen<DynamicObject>) -> Vec<Watched> {
    match seen {
        Seen::Listed(objects) => objects
            .into_iter()
            .map(Watched::Present)
            .chain([Watched::Listed])
            .collect(),
        Seen::Changed(object) => vec![Watched::Present(object)],
        Seen::Deleted(object) => vec![Watched::Gone(object)],
    }
}

type Events = BoxStream<'static, kube::Result<(Arc<kube::core::ApiResource>, Watched)>>;

pub(super) struct View {
    pub(super) scope: Scope,
    events: SelectAll<Events>,
    /// How many watches have yet to finish their list.
    listing: usize,
    pub(super) objects: Objects,
    /// The last version of each object, also if it has gone since.
    versions: BTreeMap<Id, u64>,
    /// The uids of the objects that have gone.
    pub(super) deleted: BTreeSet<String>,
    /// The generation since which each object has had its present spec.
    pub(super) spec_since: BTreeMap<Id, i64>,
}

/// What a watch event says of one object.
pub(super) struct Change {
    pub(super) id: Id,
    pub(super) object: Arc<Value>,
    pub(super) is_gone: bool,
}

/// A write that the view has to catch up with.
pub(super) enum Expectation {
    Version(Id, u64),
    Deleted(Id, String),
}

impl Expectation {
    pub(super) fn of(id: &Id, is_a_deletion: bool, response: &Value) -> Self {
        // If the object goes at once, the response may be a Status.
        let uid = response["details"]["uid"].as_str().unwrap_or(meta(response, "uid"));
        match is_a_deletion {
            true => Self::Deleted(id.clone(), uid.to_owned()),
            false => Self::Version(id.clone(), version(response)),
        }
    }
}

impl View {
    pub(super) async fn open(scope: Scope) -> Result<Self> {
        let mut events = SelectAll::new();
        for kind in &scope.kinds {
            let client = || scope.client.clone();
            let apis: Vec<Api<DynamicObject>> = if kind.namespaced && !scope.is_cluster_wide {
                let within = |namespace: &String| Api::namespaced_with(client(), namespace, &kind.api);
                vec![within(&scope.sandbox), within(&scope.neighbour)]
            } else {
                vec![Api::all_with(client(), &kind.api)]
            };
            for api in apis {
                let kind = Arc::new(kind.api.clone());
                let stream = list_and_watch(api, "").map_ok(|seen| futures::stream::iter(one_by_one(seen)).map(Ok));
                events.push(stream.try_flatten().map_ok(move |event| (kind.clone(), event)).boxed());
            }
        }
        let mut view = Self {
            scope,
            listing: events.len(),
            events,
            objects: Objects::new(),
            versions: BTreeMap::new(),
            deleted: BTreeSet::new(),
            spec_since: BTreeMap::new(),
        };
        while view.listing > 0 {
            view.next().await?;
        }
        Ok(view)
    }

    /// Takes in one event. Cancelling this loses none.
    pub(super) async fn next(&mut self) -> Result<Option<Change>> {
        let next = self.events.next().await.context("no kind is observed")?;
        let (kind, event) = next.context("the test's own watch failed")?;
        let (object, is_gone) = match event {
            Watched::Listed => {
                self.listing -= 1;
                return Ok(None);
            }
            Watched::Present(object) => (object, false),
            Watched::Gone(object) => (object, true),
        };
        let DynamicObject { metadata, data, .. } = object;
        let name = metadata.name.as_deref().unwrap_or_default();
        let id = self.scope.id(&kind, metadata.namespace.as_deref(), name);
        let mut object = data;
        object["apiVersion"] = json!(kind.api_version);
        object["kind"] = json!(kind.kind);
        object["metadata"] = json!(metadata);
        let object = Arc::new(object);
        self.versions.insert(id.clone(), version(&object));
        if is_gone {
            self.deleted.insert(meta(&object, "uid").to_owned());
            self.objects.remove(&id);
            self.spec_since.remove(&id);
        } else {
            let has_a_new_spec = self.objects.get(&id).is_none_or(|old| old["spec"] != object["spec"]);
            if has_a_new_spec && let Some(generation) = metadata.generation {
                self.spec_since.insert(id.clone(), generation);
            }
            self.objects.insert(id.clone(), object.clone());
        }
        Ok(Some(Change { id, object, is_gone }))
    }

    pub(super) fn satisfies(&self, expectation: &Expectation) -> bool {
        match expectation {
            Expectation::Version(id, version) => self.versions.get(id).unwrap_or(&0) >= version,
            Expectation::Deleted(id, uid) => {
                let is_going = |object: &Arc<Value>| meta(object, "uid") == uid && is_terminating(object);
                uid.is_empty() || self.deleted.contains(uid) || self.objects.get(id).is_some_and(is_going)
            }
        }
    }

    /// Whether one of the operator's caches holds just what this view does, as far as both reach.
    pub(super) fn agrees_with(&self, cache: &CacheContents) -> bool {
        let is_cached = |object: &Value| {
            let namespace = object["metadata"]["namespace"].as_str();
            let labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
            let mut watched = cache.namespaces.iter();
            watched.any(|it| it.is_none() || it.as_deref() == namespace) && cache.selector.matches(&labels)
        };
        let of_kind = self
            .objects
            .iter()
            .filter(|(id, _)| id.kind_name() == name_of(&self.scope.kinds, &cache.kind));
        let seen = of_kind.filter(|(_, object)| is_cached(object));
        let seen: BTreeMap<Id, &str> = seen.map(|(id, it)| (id.clone(), meta(it, "resourceVersion"))).collect();
        let cached = cache
            .versions
            .iter()
            .filter(|(key, _)| self.scope.observes(key.namespace()));
        let id = |key: &kubewright::Key| self.scope.id(&cache.kind, key.namespace(), key.name());
        seen == cached.map(|(key, version)| (id(key), version.as_str())).collect()
    }
}
