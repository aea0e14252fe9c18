//! How all the stores of a cache stand, so that a question about a thousand namespaces costs no more than one about ten. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::{Partition, WatchStore};
use crate::model::SlotEpochs;

/// What most stores of a cache have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StoreState {
    pub(super) is_synced: bool,
    pub(super) may_be_stale: bool,
    pub(super) is_failing: bool,
    pub(super) has_dry_runs: bool,
    pub(super) slots: Option<Arc<SlotEpochs>>,
}

/// All that the overview knows of one store.
#[derive(PartialEq)]
pub(super) struct StoreSummary {
    state: StoreState,
    complete_up_to: Option<Instant>,
    lists: u64,
}

impl StoreSummary {
    pub(super) fn of(store: &WatchStore) -> Self {
        let watch_status = &store.watch_status;
        Self {
            state: StoreState {
                is_synced: store.is_synced(),
                may_be_stale: watch_status.may_be_stale,
                is_failing: watch_status.last_error.is_some(),
                has_dry_runs: store.has_dry_runs(),
                slots: watch_status.slots.clone(),
            },
            complete_up_to: watch_status.complete_up_to,
            lists: watch_status.lists,
        }
    }
}

#[derive(Default)]
pub(super) struct Overview {
    by_state: BTreeMap<StoreState, BTreeSet<Partition>>,
    by_last_list: BTreeSet<(Option<Instant>, Partition)>,
    /// The sum over all stores.
    pub(super) lists: u64,
}

impl Overview {
    pub(super) fn add(&mut self, partition: &Partition, store: StoreSummary) {
        let alike = self.by_state.entry(store.state).or_default();
        alike.insert(partition.clone());
        self.by_last_list.insert((store.complete_up_to, partition.clone()));
        self.lists += store.lists;
    }

    pub(super) fn remove(&mut self, partition: &Partition, store: &StoreSummary) {
        if let Some(alike) = self.by_state.get_mut(&store.state) {
            alike.remove(partition);
            if alike.is_empty() {
                self.by_state.remove(&store.state);
            }
        }
        self.by_last_list.remove(&(store.complete_up_to, partition.clone()));
        self.lists -= store.lists;
    }

    pub(super) fn those(&self, holds: impl Fn(&StoreState) -> bool) -> impl Iterator<Item = &Partition> {
        let groups = self.by_state.iter().filter(move |(state, _)| holds(state));
        groups.flat_map(|(_, partitions)| partitions)
    }

    pub(super) fn any(&self, holds: impl Fn(&StoreState) -> bool) -> bool {
        self.by_state.keys().any(holds)
    }

    /// Those that may lack a write from before `time`.
    pub(super) fn listed_before(&self, time: Instant) -> impl Iterator<Item = &Partition> {
        let earlier = self.by_last_list.range(..(Some(time), None));
        earlier.map(|(_, partition)| partition)
    }
}
