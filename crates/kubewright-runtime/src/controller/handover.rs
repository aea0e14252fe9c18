//! Children follow their Target from shard to shard.
//!
//! A child carries its Target's shard label, so that only that shard caches it. The new shard gathers the children
//! before the Target's first pass, and so needs no help from the old one, which may be dead. The old one forwards
//! whatever it is left with, such as a child that its last pass was still creating.

use std::collections::HashMap;
use std::sync::Arc;

use kube::core::params::{GetParams, ListParams, Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::json;

use super::pass::PassState;
use super::{Controller, StatusRole};
use crate::apply::ATTEMPTS;
use crate::apply::ownership::{self, Owner};
use crate::cache::{Cache, Change, News, Object};
use crate::client::{Access, Built, Page, Pager, describe_failure};
use crate::error::{ApiError, Class};
use crate::key::Key;
use crate::kind::KindInfo;
use crate::runtime::Core;
use crate::shard::Shard;

/// A child that is not where its Target is, and the cache of its handle.
type Stray = (Arc<Cache>, Arc<Object>);

/// The Targets that have entered this shard, and whose children may not have.
#[derive(Default)]
pub(crate) struct Arrivals {
    pending: Mutex<Pending>,
    /// One listing serves every Target that arrived before it began.
    listing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Pending {
    count: u64,
    /// Each arrival's number, and once they have been listed, its children.
    targets: HashMap<Key, (u64, Option<Vec<Stray>>)>,
}

impl Arrivals {
    pub(crate) fn record(&self, change: &Change) {
        let mut pending = self.pending.lock();
        match &change.new {
            None => drop(pending.targets.remove(&change.key)),
            Some(new) if change.old.as_ref().is_some_and(|old| old.uid == new.uid) => {}
            Some(_) => {
                pending.count += 1;
                let number = pending.count;
                pending.targets.insert(change.key.clone(), (number, None));
            }
        }
    }

    fn get(&self, key: &Key) -> Option<(u64, Option<Vec<Stray>>)> {
        self.pending.lock().targets.get(key).cloned()
    }

    fn settle(&self, key: &Key, arrival: u64) {
        let targets = &mut self.pending.lock().targets;
        if targets.get(key).is_some_and(|(number, _)| *number == arrival) {
            targets.remove(key);
        }
    }
}

pub(crate) struct Handover<'a> {
    core: &'a Core,
    controller: &'a Controller,
    shard: &'a Shard,
}

impl<'a> Handover<'a> {
    /// `None` unless this controller's Targets are sharded.
    pub(crate) fn new(core: &'a Core, controller: &'a Controller) -> Option<Self> {
        Some(Self { core, controller, shard: controller.shard.as_ref()? })
    }

    /// Brings the Target's children into this shard, if it has just arrived.
    pub(super) async fn gather(&self, target: &Object) -> Result<(), ApiError> {
        let (arrivals, key) = (&self.controller.arrivals, &target.key);
        while let Some((arrival, strays)) = arrivals.get(key) {
            if strays.is_none() && !self.is_new(target) {
                self.list(key).await?;
                continue;
            }
            if let Some(strays) = strays.filter(|strays| !strays.is_empty()) {
                self.confirm(target).await?;
                for stray in strays {
                    self.relabel(target, stray, |_| true).await?;
                }
            }
            arrivals.settle(key, arrival);
        }
        Ok(())
    }

    /// Sends the children of a Target that is not in this shard after it.
    pub(super) async fn forward(&self, key: &Key) -> Result<(), ApiError> {
        let caches = self.controller.settings.children.iter().map(|children| &children.cache);
        let left: Vec<Stray> =
            caches.flat_map(|cache| cache.children_of(key).into_iter().map(|child| (cache.clone(), child))).collect();
        if left.is_empty() {
            return Ok(());
        }
        if let Some(target) = self.live_target(key).await?.filter(|target| !self.shard.holds(&target.meta().labels)) {
            for stray in left {
                // One that has gone on to a third shard is no longer ours to send.
                self.relabel(&target, stray, |child| self.shard.holds(&child.meta().labels)).await?;
            }
        }
        Ok(())
    }

    /// Fails if the Target has left this shard, and the cache has yet to hear of it.
    pub(crate) async fn confirm(&self, target: &Object) -> Result<(), ApiError> {
        match self.live_target(&target.key).await? {
            Some(live) if live.uid == target.uid && self.shard.holds(&live.meta().labels) => Ok(()),
            _ => Err(left(&target.key)),
        }
    }

    /// No pass has ended for it, so it has no children to look for. One that a crash left behind is found by its name.
    fn is_new(&self, target: &Object) -> bool {
        let settings = &self.controller.settings;
        settings.status == StatusRole::Owner
            && !settings.children.iter().any(|children| children.retain)
            && target.meta().finalizers.is_empty()
            && target.status()["conditions"].is_null()
    }

    /// Finds the children of every Target that waits for that, unless `key` no longer does.
    async fn list(&self, key: &Key) -> Result<(), ApiError> {
        let arrivals = &self.controller.arrivals;
        let _turn = arrivals.listing.lock().await;
        if !matches!(arrivals.get(key), Some((_, None))) {
            return Ok(());
        }
        let (last, mut found) = (arrivals.pending.lock().count, HashMap::<Key, Vec<Stray>>::new());
        let mut caches: Vec<_> = self.controller.settings.children.iter().map(|children| &children.cache).collect();
        caches.sort_by_key(|cache| Arc::as_ptr(cache));
        caches.dedup_by_key(|cache| Arc::as_ptr(cache));
        for cache in caches.into_iter().filter(|cache| cache.is_served()) {
            for namespace in cache.partitions() {
                let mut pager = Pager::new(ListParams::default().labels_from(&cache.source.selector));
                loop {
                    let (page, more) = self.page(cache.kind(), namespace.as_deref(), &mut pager).await?;
                    // One that has just been forwarded is in this shard, but its watch event may still be on the way.
                    for child in page.into_iter().filter(|child| cache.peek(&child.key).is_none()) {
                        if let Some(owner) = child.owner.clone().filter(|owner| arrivals.get(owner).is_some()) {
                            found.entry(owner).or_default().push((cache.clone(), Arc::new(child.metadata_only())));
                        }
                    }
                    if !more {
                        break;
                    }
                }
            }
        }
        for (key, (_, strays)) in arrivals.pending.lock().targets.iter_mut().filter(|(_, (number, _))| *number <= last)
        {
            *strays = Some(found.remove(key).unwrap_or_default());
        }
        Ok(())
    }

    /// Gives a child the shard label that `target` has, while `may_move` holds, and tells the caches what it is now.
    async fn relabel(&self, target: &Object, stray: Stray, may_move: impl Fn(&Object) -> bool) -> Result<(), ApiError> {
        let ((cache, mut child), Controller { manager, .. }) = (stray, self.controller);
        let (kind, key, identity) = (cache.kind(), child.key.clone(), &self.core.identity);
        let shard = Shard { name: target.meta().labels.remove(&self.shard.label), ..self.shard.clone() };
        let owner = Owner { manager, kind: self.controller.kind(), object: target, step: None };
        let must_move = |child: &Object| {
            let meta = child.meta();
            !shard.holds(&meta.labels) && may_move(child) && ownership::claim(owner, child, &meta, identity).is_ours()
        };
        let params = PatchParams { field_manager: Some(manager.clone()), ..PatchParams::default() };
        let (requests, place) = (kind.requests(key.namespace()), key.to_string());
        let get = || self.call("get", kind, Some(&place), requests.get(key.name(), &GetParams::default()));
        for _ in 0..ATTEMPTS {
            let metadata = json!({"resourceVersion": child.version.as_str(), "labels": {&shard.label: shard.name}});
            let patch = requests.patch(key.name(), &params, &Patch::Merge(json!({"metadata": metadata})));
            let patched =
                if must_move(&child) { Some(self.call("relabel", kind, Some(&place), patch).await) } else { None };
            let answer = match patched.filter(|answer| !answer.as_ref().is_err_and(ApiError::is_clash)) {
                Some(answer) => answer,
                None => get().await,
            };
            if answer.as_ref().is_err_and(|error| error.code() == Some(404)) {
                return Ok(());
            }
            child = Arc::new(self.parse(kind, &answer?)?);
            self.core.caches.learn(kind, &key, &News::Stored(child.clone()));
            if !must_move(&child) {
                return Ok(());
            }
        }
        Err(ApiError::new(Class::Refused(409), format!("cannot relabel {kind} {key}: others keep changing it")))
    }

    /// By a list, as a controller without a status or a finalizer has no right to `get`.
    async fn live_target(&self, key: &Key) -> Result<Option<Object>, ApiError> {
        let name = key.name().replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let mut pager = Pager::new(ListParams::default().fields(&format!("metadata.name={name}")));
        Ok(self.page(self.controller.kind(), key.namespace(), &mut pager).await?.0.pop())
    }

    /// Metadata, and whether there is a next page.
    async fn page(
        &self,
        kind: &KindInfo,
        namespace: Option<&str>,
        pager: &mut Pager,
    ) -> Result<(Vec<Object>, bool), ApiError> {
        let text = self.call("list", kind, namespace, kind.requests(namespace).list_metadata(&pager.params)).await?;
        let page = Page::parse(&text).ok_or_else(|| unreadable(kind))?;
        Ok((page.items.iter().map(|item| self.parse(kind, item.get())).collect::<Result<_, _>>()?, pager.turn(&page)))
    }

    async fn call(&self, verb: &str, kind: &KindInfo, place: Option<&str>, request: Built) -> Result<String, ApiError> {
        self.core.stack.text(request, Access::Leader).await.map_err(|error| describe_failure(verb, kind, place, error))
    }

    fn parse(&self, kind: &KindInfo, json: &str) -> Result<Object, ApiError> {
        Object::parse(json, &self.core.identity).map_err(|_| unreadable(kind))
    }
}

pub(super) fn left(target: &Key) -> ApiError {
    ApiError::new(Class::NotLeader, format!("{target} has left this shard"))
}

fn unreadable(kind: &KindInfo) -> ApiError {
    ApiError::new(Class::Unreadable, format!("the API server sent a {kind} without usable metadata"))
}

impl PassState {
    pub(crate) fn handover(&self) -> Option<Handover<'_>> {
        Handover::new(&self.core, &self.controller)
    }

    /// Whether a child or the Target has this shard's label.
    pub(crate) fn is_in_shard(&self, object: &Object) -> bool {
        self.controller.shard.as_ref().is_none_or(|shard| shard.holds(&object.meta().labels))
    }
}
