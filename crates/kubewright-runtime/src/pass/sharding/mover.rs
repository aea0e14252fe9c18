use std::collections::HashMap;
use std::sync::Arc;

use kube::core::params::ListParams;
use serde_json::json;

use super::arrivals::{Arrivals, StrandedChild};
use super::relabel::Relabel;
use crate::assignment::Shard;
use crate::cluster::{WriteOptions, Writer};
use crate::model::{ApiError, Key, Object, Result};
use crate::pass::state::{ChildKind, ControllerContext, PassContext, StatusRole};
use crate::pass::target::confirm;
use crate::store::Cache;
use crate::transport::Pager;

/// One controller's part in moving children between shards.
pub(crate) struct ShardMover {
    controller: Arc<ControllerContext>,
    shard: Shard,
    arrivals: Arc<Arrivals>,
}

impl ShardMover {
    /// From now on, each Target that enters this shard gathers its children before its first pass.
    pub(crate) fn new(controller: Arc<ControllerContext>, shard: Shard) -> Self {
        let arrivals = Arc::new(Arrivals::default());
        let observer = arrivals.clone();
        controller.targets.observe(move |change, _| observer.observe(change));
        Self {
            controller,
            shard,
            arrivals,
        }
    }

    /// Brings the Target's children into this shard, if it has just arrived.
    pub(crate) async fn gather(&self, pass: &PassContext) -> Result<(), ApiError> {
        let (arrivals, target) = (&self.arrivals, &pass.target);
        while let Some(arrival) = arrivals.get(&target.key) {
            if arrival.stranded_children.is_none() {
                self.look_for_stranded(target).await?;
                continue;
            }
            let stranded_children = arrival.stranded_children.unwrap_or_default();
            if !stranded_children.is_empty() {
                confirm::target(pass).await?;
            }
            for stranded in stranded_children {
                self.send_after(target, stranded, |_| true).await?;
            }
            arrivals.finish(&target.key, arrival.number);
        }
        Ok(())
    }

    /// Sends the children of a Target that is not in this shard after it.
    pub(crate) async fn forward(&self, key: &Key) -> Result<(), ApiError> {
        let left_behind = self.controller.possible_children(key);
        if left_behind.is_empty() {
            return Ok(());
        }
        let Some(target) = self.controller.live_target(key).await? else {
            return Ok(());
        };
        if self.shard.holds(&target) {
            return Ok(());
        }
        for (handle, child) in left_behind {
            // A child that has gone on to a third shard meanwhile is no longer ours to send.
            let stranded = StrandedChild {
                source: handle.source.clone(),
                child,
            };
            self.send_after(&target, stranded, |child| self.shard.holds(child))
                .await?;
        }
        Ok(())
    }

    /// Whether it is certain that no pass has ended for the Target. Its only children are then those that an earlier Target of
    /// its name has retained. A child that a crashed pass left behind is found by its name.
    fn has_had_no_pass(&self, target: &Object) -> bool {
        self.controller.definition.handles.status == StatusRole::Owner
            && target.meta().finalizers.is_empty()
            && target.conditions().is_none()
    }

    /// Finds the children of `target`, unless another pass has done so meanwhile, and of all that the same lists serve.
    async fn look_for_stranded(&self, target: &Object) -> Result<(), ApiError> {
        let (arrivals, is_new) = (&self.arrivals, self.has_had_no_pass(target));
        let mut handles = Vec::from_iter(self.controller.child_caches().filter(|(_, cache)| cache.is_served()));
        handles.retain(|(handle, _)| !is_new || handle.retains_all() || handle.guards_secrets());
        let _one_at_a_time = match handles.is_empty() {
            true => None,
            false => Some(arrivals.listing.lock().await),
        };
        let Some(arrival) = arrivals.get(&target.key).filter(|it| it.stranded_children.is_none()) else {
            return Ok(());
        };
        let mut served = vec![(target.key.clone(), arrival.number)];
        if !handles.is_empty() {
            // The lists for a new Target are of use only to others like it.
            let is_served = |key: &Key| {
                let other = self.controller.targets.peek(key);
                *key != target.key && (!is_new || other.is_some_and(|other| self.has_had_no_pass(&other)))
            };
            served.extend(arrivals.waiting().into_iter().filter(|(key, _)| is_served(key)));
        }
        // One list for all namespaces costs less than many, so it is narrowed only if that takes no second one.
        let stays_at_home = |handle: &ChildKind| handle.kind().namespaced && !handle.options.other_namespaces;
        let home = target.key.namespace().filter(|home| {
            served.iter().all(|(key, _)| key.namespace() == Some(home))
                && handles.iter().all(|(handle, _)| stays_at_home(handle))
        });
        let mut caches = Vec::from_iter(handles.into_iter().map(|(_, cache)| cache));
        caches.sort_by_key(|cache| Arc::as_ptr(cache));
        caches.dedup_by_key(|cache| Arc::as_ptr(cache));
        let mut found = HashMap::new();
        for cache in caches {
            for namespace in home.map_or_else(|| cache.partitions(), |home| vec![Some(home.to_owned())]) {
                self.list_stranded(cache, namespace.as_deref(), &mut found).await?;
            }
        }
        arrivals.listed(served, found);
        Ok(())
    }

    /// Lists the children of every shard, and adds those of the waiting Targets that `cache` lacks to `found`.
    async fn list_stranded(
        &self,
        cache: &Cache,
        namespace: Option<&str>,
        found: &mut HashMap<Key, Vec<StrandedChild>>,
    ) -> Result<(), ApiError> {
        let mut pager = Pager::new(ListParams::default().labels_from(&cache.source.selector));
        loop {
            let (page, has_more) = self
                .controller
                .cluster
                .list_metadata(cache.kind(), namespace, &mut pager)
                .await?;
            // The cache decides, and not the label. A child that has just been forwarded has this shard's label, but
            // its watch event may still be on the way.
            for child in page.into_iter().filter(|child| cache.peek(&child.key).is_none()) {
                if let Some(owner) = &child.owner
                    && self.arrivals.get(owner).is_some()
                {
                    let stranded = StrandedChild {
                        source: cache.source.clone(),
                        child: Arc::new(child.metadata_only()),
                    };
                    found.entry(owner.clone()).or_default().push(stranded);
                }
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    /// Gives a child the shard label that `target` has, while `may_move` holds, and tells the caches what it is now.
    async fn send_after(
        &self,
        target: &Object,
        StrandedChild { source, child }: StrandedChild,
        may_move: impl Fn(&Object) -> bool + Send + Sync,
    ) -> Result<(), ApiError> {
        let ControllerContext {
            cluster, definition, ..
        } = &*self.controller;
        let destination = Shard::of(target, &cluster.identity);
        let mut mutation = Relabel {
            owner: self.controller.owner(target),
            kind: &source.kind,
            labels: json!({&destination.label: destination.name}),
            is_wanted: |child: &Object| !destination.holds(child) && may_move(child),
        };
        let write_options = WriteOptions::new(&definition.field_manager);
        let mut writer = Writer::new(cluster, &source.kind, &child.key, write_options);
        let mutated = writer.mutate(&mut mutation, Some(child.clone())).await?;
        // With no request at all, the caches have not seen the child, and a listing has only its metadata.
        if mutated.live.is_some_and(|live| Arc::ptr_eq(&live, &child)) {
            writer.refresh(None).await?;
        }
        Ok(())
    }
}
