use std::collections::HashMap;
use std::sync::Arc;

use kube::core::params::ListParams;
use serde_json::json;

use super::arrivals::{Arrivals, StrandedChild};
use super::relabel::Relabel;
use crate::assignment::Shard;
use crate::cluster::{WriteOptions, Writer};
use crate::model::{ApiError, Key, Object, Result};
use crate::pass::state::{ControllerContext, PassContext, StatusRole};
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
            if arrival.stranded_children.is_none() && !self.has_had_no_pass(target) {
                self.look_for_stranded(&target.key).await?;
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

    /// Whether it is certain that no pass has ended for the Target, which then has no children to look for. A child
    /// that a crashed pass left behind is found by its name.
    fn has_had_no_pass(&self, target: &Object) -> bool {
        let handles = &self.controller.definition.handles;
        handles.status == StatusRole::Owner
            && !handles
                .children
                .iter()
                .any(|handle| handle.retains_all() || handle.guards_secrets())
            && target.meta().finalizers.is_empty()
            && target.conditions().is_none()
    }

    /// Finds the children of every Target that waits for that, unless another pass has done so for `key` meanwhile.
    async fn look_for_stranded(&self, key: &Key) -> Result<(), ApiError> {
        let arrivals = &self.arrivals;
        let _one_at_a_time = arrivals.listing.lock().await;
        if arrivals
            .get(key)
            .is_none_or(|arrival| arrival.stranded_children.is_some())
        {
            return Ok(());
        }
        let last_number = arrivals.last_number();
        let mut caches: Vec<&Arc<Cache>> = self.controller.child_caches().map(|(_, cache)| cache).collect();
        caches.sort_by_key(|cache| Arc::as_ptr(cache));
        caches.dedup_by_key(|cache| Arc::as_ptr(cache));
        let mut found = HashMap::new();
        for cache in caches.into_iter().filter(|cache| cache.is_served()) {
            for namespace in cache.partitions() {
                self.list_stranded(cache, namespace.as_deref(), &mut found).await?;
            }
        }
        arrivals.listed(last_number, found);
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
