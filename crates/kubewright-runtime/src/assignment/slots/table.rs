//! Who holds which slot, and what would be fair. Pure.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{SLOTS, Slot, SlotEpochs};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Table {
    /// The latest that has been given out.
    epoch: u64,
    /// In the order in which they joined.
    pub(super) members: Vec<SlotEntry>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct SlotEntry {
    pub(super) name: String,
    /// The name of its Lease.
    pub(super) seat: String,
    pub(super) state: SlotState,
    pub(super) slots: SlotEpochs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum SlotState {
    /// It may still be working by a table that has been lost, so no slot is given out until it answers or dies.
    Awaited,
    Working,
    Leaving,
}

impl SlotEntry {
    /// The hash of the pod template, if the name starts as that of a Deployment's pod does.
    fn revision(&self) -> Option<&str> {
        let mut parts = self.name.split('_').next()?.rsplit('-');
        let pod = parts.next()?;
        let hash = parts.next()?;
        let _deployment = parts.next()?;
        let is_generated = |part: &str| part.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c));
        (pod.len() == 5 && is_generated(pod) && is_generated(hash)).then_some(hash)
    }
}

impl Table {
    /// `None` if it has been damaged.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let table: Self = serde_json::from_str(text).ok()?;
        let (mut names, mut slots) = (BTreeSet::new(), BTreeSet::new());
        let is_sound = table
            .members
            .iter()
            .all(|it| names.insert(&it.name) && it.slots.keys().all(|slot| *slot < SLOTS && slots.insert(*slot)));
        is_sound.then_some(table)
    }

    pub(super) fn entry(&self, name: &str) -> Option<&SlotEntry> {
        self.members.iter().find(|entry| entry.name == name)
    }

    /// Adds a member, or changes its state.
    pub(super) fn enter(&mut self, name: &str, seat: &str, state: SlotState) {
        match self.members.iter_mut().find(|entry| entry.name == name) {
            Some(entry) => entry.state = state,
            None => self.members.push(SlotEntry {
                name: name.to_owned(),
                seat: seat.to_owned(),
                state,
                slots: SlotEpochs::new(),
            }),
        }
    }

    pub(super) fn free(&mut self, slots: &BTreeSet<Slot>) {
        for entry in &mut self.members {
            entry.slots.retain(|slot, _| !slots.contains(slot));
        }
    }

    fn working(&self) -> impl DoubleEndedIterator<Item = &SlotEntry> {
        self.members.iter().filter(|entry| entry.state == SlotState::Working)
    }

    /// Those that may be given slots, each with its fair number. In a rolling update the old pods are about to end, so
    /// only the revision that joined last counts.
    fn quotas(&self) -> Vec<(&SlotEntry, usize)> {
        let newest = self.working().next_back().and_then(SlotEntry::revision);
        let takers: Vec<&SlotEntry> = self.working().filter(|entry| entry.revision() == newest).collect();
        let quota = |place: usize| (place..SLOTS.into()).step_by(takers.len()).count();
        takers
            .iter()
            .enumerate()
            .map(|(place, entry)| (*entry, quota(place)))
            .collect()
    }

    /// Whom a member that leaves passes the lead to.
    pub(super) fn successor(&self) -> Option<&str> {
        self.quotas().first().map(|(entry, _)| entry.name.as_str())
    }

    /// The slots that a member has beyond its fair number, among those that it has had longest. There are none during
    /// a rolling update, which would only move them again.
    pub(super) fn surplus(&self, name: &str) -> BTreeSet<Slot> {
        let quotas = self.quotas();
        let is_stable = quotas.len() == self.members.len();
        let Some((entry, quota)) = quotas.into_iter().find(|(entry, _)| is_stable && entry.name == name) else {
            return BTreeSet::new();
        };
        let mut slots: Vec<Slot> = entry.slots.keys().copied().collect();
        slots.sort_by_key(|slot| entry.slots.get(slot));
        slots.truncate(slots.len().saturating_sub(quota));
        slots.into_iter().collect()
    }

    /// Each slot that is held, with its epoch.
    pub(super) fn epochs(&self) -> impl Iterator<Item = (Slot, u64)> {
        self.members.iter().flat_map(|entry| entry.slots.clone())
    }

    /// Gives a new epoch to each slot that has less than the `least` that it may, and leaves it with its holder.
    pub(super) fn raise(&mut self, least: &SlotEpochs, unix_milliseconds: u64) {
        let highest = least.values().copied().fold(self.epoch, u64::max);
        let new = highest.saturating_add(1).max(unix_milliseconds);
        for (slot, epoch) in self.members.iter_mut().flat_map(|entry| &mut entry.slots) {
            if Some(&*epoch) < least.get(slot) {
                (*epoch, self.epoch) = (new, new);
            }
        }
    }

    /// Gives each free slot to whoever lacks the most. Epochs start from the time of day, so that they go on rising
    /// after a table has been lost.
    pub(super) fn fill(&mut self, unix_milliseconds: u64) {
        if self.members.iter().any(|entry| entry.state == SlotState::Awaited) {
            return;
        }
        let epoch = self.epoch.saturating_add(1).max(unix_milliseconds);
        for slot in 0..SLOTS {
            if self.members.iter().any(|entry| entry.slots.contains_key(&slot)) {
                continue;
            }
            let lack = |(entry, quota): &(&SlotEntry, usize)| *quota as isize - entry.slots.len() as isize;
            let taker = self
                .quotas()
                .into_iter()
                .max_by_key(lack)
                .map(|(it, _)| it.name.clone());
            if let Some(entry) = self.members.iter_mut().find(|it| Some(&it.name) == taker.as_ref()) {
                entry.slots.insert(slot, epoch);
                self.epoch = epoch;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Replicas of two releases share the table during a rollout. One that cannot read it would take it for damaged.
    #[test]
    fn the_stored_form_of_the_table_is_fixed() {
        let stored = json!({"epoch": 9, "members": [
            {"name": "a", "seat": "op.slots.seat-0", "state": "Working", "slots": {"0": 7, "63": 9}},
            {"name": "b", "seat": "op.slots.seat-1", "state": "Leaving", "slots": {"1": 8}},
            {"name": "c", "seat": "op.slots.seat-2", "state": "Awaited", "slots": {}},
        ]});
        assert_eq!(json!(Table::parse(&stored.to_string())), stored);
    }
}
