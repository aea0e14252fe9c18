//! How a reflector lists: at its start, after a watch that cannot go on, and for a handover of slots.

use std::sync::Arc;

use kube::core::params::ListParams;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::Reflector;
use crate::model::{ApiError, Object, SlotEpochs, Version};
use crate::store::SlotFilter;
use crate::transport::Pager;

impl Reflector<'_> {
    pub(super) async fn list(&mut self) -> Result<(), ApiError> {
        let version = self.read_list().await?;
        self.replay = None;
        self.swap_list_in(version);
        Ok(())
    }

    /// Lists for the new slots, while the watch goes on for the old. So the Targets whose slots stay are not kept waiting.
    pub(super) async fn list_while_watching(&mut self, working: &mut impl FnMut()) -> Result<(), ApiError> {
        let mut lister = Self::new(self.cluster, self.cache, self.partition, self.list_permits);
        let watching = async {
            while let Some(start) = self.position.clone().filter(|_| !self.has_broken_off) {
                self.watch(&start, working).await?;
            }
            Ok(())
        };
        let listed = tokio::select! {
            listed = lister.read_list() => Ok(listed),
            broken_off = watching => Err(broken_off),
        };
        let version = match listed {
            Ok(version) => version?,
            Err(broken_off) => {
                self.forget_position();
                return broken_off;
            }
        };
        let mut staying = SlotEpochs::clone(&self.slots.take().unwrap_or_default());
        staying.retain(|slot, _| lister.slots.as_ref().is_some_and(|new| new.contains_key(slot)));
        self.slots = lister.slots;
        // The list is of the moment when it began. It must not take back what the watch has delivered since.
        let reached = self
            .position
            .take()
            .filter(|it| version.as_ref().is_some_and(|listed| it > listed));
        self.replay = reached.map(|reached| (Arc::new(staying), reached));
        if let Some((slot_filter, (staying, _))) = self.cache.slot_filter.as_ref().zip(self.replay.as_ref()) {
            self.edit(|store| store.keep_as_watched(|object| slot_filter.keeps(object, staying)));
        }
        self.swap_list_in(version);
        Ok(())
    }

    /// Whether the store has had this event, or a later one, from the watch before the last handover.
    pub(super) fn is_a_replay(&self, object: &Object, has_seen_later: bool) -> bool {
        let Some((slot_filter, (staying, reached))) = self.cache.slot_filter.as_ref().zip(self.replay.as_ref()) else {
            return false;
        };
        object.version <= *reached && (has_seen_later || slot_filter.keeps(object, staying))
    }

    /// Gives the store the pages of a list, which readers cannot see yet. Returns the list's version.
    async fn read_list(&mut self) -> Result<Option<Version>, ApiError> {
        let cluster = self.cluster;
        let listing = self.listing();
        let _permit = self.list_permits.acquire().await;
        self.slots = self.cache.slot_filter.as_ref().map(SlotFilter::current);
        let mut pager = Pager::new(ListParams {
            label_selector: self.selector(),
            ..ListParams::default()
        });
        loop {
            if pager.is_at_start() {
                self.edit(|store| {
                    store.watch_status.list_began = Some(Instant::now());
                    store.begin_list();
                });
            }
            let keep = |item: &RawValue| {
                if let Some(object) = self.object(item).filter(|object| self.keeps(object)) {
                    let object = self.stored(object);
                    self.edit(|store| store.listed(object));
                }
            };
            if !cluster.transport.list_page(listing, &mut pager, keep).await? {
                return Ok(pager.version);
            }
        }
    }

    fn swap_list_in(&mut self, version: Option<Version>) {
        self.has_a_handover = false;
        self.cache.set_served(true);
        self.update(|store| {
            store.watch_status.slots.clone_from(&self.slots);
            store.end_list()
        });
        if let Some(version) = version {
            self.advance(version);
        }
        self.mark_synced();
    }
}
