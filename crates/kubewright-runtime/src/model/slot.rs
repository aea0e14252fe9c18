//! With `--auto-shard`, each Target is in one of a fixed number of slots, and only who holds a slot ever changes.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::Key;

pub(crate) const SLOTS: u8 = 64;

/// A number below [`SLOTS`].
pub(crate) type Slot = u8;

/// Slots, each with the epoch at which its holder got it.
pub(crate) type SlotEpochs = BTreeMap<Slot, u64>;

/// For each slot, how often this replica has opened it.
pub(crate) type Openings = BTreeMap<Slot, u64>;

/// It goes by the name and not the uid, so that a Target which is created again stays with its retained children.
/// Replicas of different releases have to agree on this, so it must never change.
pub(crate) fn slot_of(target: &Key) -> Slot {
    Sha256::digest(target.to_string())[0] % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_frozen_and_spreads_names_that_differ_only_at_the_end() {
        assert_eq!(slot_of(&Key::new(Some("team"), "shop")), 27);
        let mut counts = [0; SLOTS as usize];
        for n in 0..6400 {
            counts[usize::from(slot_of(&Key::new(Some("team"), &format!("app-{n}"))))] += 1;
        }
        assert!(counts.iter().all(|count| (65..135).contains(count)), "{counts:?}");
    }
}
