//! The Targets that have entered this shard, and whose children may not have.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::{Key, Object};
use crate::store::{Change, Source};

/// A child that is not in the shard that its Target is in.
#[derive(Clone)]
pub(crate) struct StrandedChild {
    pub(crate) source: Arc<Source>,
    pub(crate) child: Arc<Object>,
}

#[derive(Clone)]
pub(crate) struct Arrival {
    /// Arrivals are numbered in order, so that a Target which leaves and comes back is not taken for the same one.
    pub(crate) number: u64,
    /// `None` until its children have been looked for.
    pub(crate) stranded_children: Option<Vec<StrandedChild>>,
}

#[derive(Default)]
pub(crate) struct Arrivals {
    pending: Mutex<Pending>,
    /// It is held during a listing, since one listing serves every Target that arrived before it began.
    pub(crate) listing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Pending {
    last_number: u64,
    targets: HashMap<Key, Arrival>,
}

impl Arrivals {
    /// Follows a change in the cache of the Targets.
    pub(crate) fn observe(&self, change: &Change) {
        let mut pending = self.pending.lock();
        let Some(new) = &change.new else {
            pending.targets.remove(&change.key);
            return;
        };
        if change.old.as_ref().is_none_or(|old| old.uid != new.uid) {
            pending.last_number += 1;
            let arrival = Arrival {
                number: pending.last_number,
                stranded_children: None,
            };
            pending.targets.insert(change.key.clone(), arrival);
        }
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arrival> {
        self.pending.lock().targets.get(key).cloned()
    }

    /// The arrivals whose children have not been looked for, each with its number.
    pub(crate) fn waiting(&self) -> Vec<(Key, u64)> {
        let targets = &self.pending.lock().targets;
        let waiting = targets.iter().filter(|(_, it)| it.stranded_children.is_none());
        waiting.map(|(key, it)| (key.clone(), it.number)).collect()
    }

    /// Hands out the stranded children that a listing found, by owner. It began after the arrivals that it `served`.
    pub(crate) fn listed(&self, served: Vec<(Key, u64)>, mut found: HashMap<Key, Vec<StrandedChild>>) {
        let targets = &mut self.pending.lock().targets;
        for (key, number) in served {
            if let Some(arrival) = targets.get_mut(&key).filter(|it| it.number == number) {
                arrival.stranded_children = Some(found.remove(&key).unwrap_or_default());
            }
        }
    }

    /// This arrival's children are all here.
    pub(crate) fn finish(&self, key: &Key, number: u64) {
        let targets = &mut self.pending.lock().targets;
        if targets.get(key).is_some_and(|arrival| arrival.number == number) {
            targets.remove(key);
        }
    }
}
