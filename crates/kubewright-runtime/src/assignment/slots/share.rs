//! The slots that this replica works in, and the work that is under way in each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::model::{Key, Openings, Slot, SlotEpochs, slot_of};

/// How long cancelled work gets to stop.
const LAST_CALL: Duration = Duration::from_secs(1);

/// This replica's right to work in one slot. Each pass and each action keeps a reference, and the slot is not given up
/// while one does.
pub(crate) struct HeldSlot {
    pub(crate) slot: Slot,
    pub(crate) epoch: u64,
    /// The slot's last holder wrote nothing after this.
    pub(crate) since: Instant,
    /// No more passes start, and actions are to end.
    pub(crate) closing: CancellationToken,
    /// Passes are cancelled.
    pub(crate) overdue: CancellationToken,
}

impl HeldSlot {
    /// Completes shortly before the slot is given up, whatever still runs in it. Even an action's final step must end then.
    pub(crate) async fn nearly_over(&self) {
        self.overdue.cancelled().await;
        tokio::time::sleep(LAST_CALL / 2).await;
    }
}

struct Held {
    held_slot: Arc<HeldSlot>,
    /// Set once it is closing.
    overdue_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Share {
    held_slots: Mutex<Vec<Held>>,
    cached: watch::Sender<Arc<SlotEpochs>>,
    openings: watch::Sender<Openings>,
}

impl Share {
    /// `None` unless a pass for this Target may start here.
    pub(crate) fn enter(&self, target: &Key) -> Option<Arc<HeldSlot>> {
        self.held_slot(slot_of(target))
    }

    pub(super) fn held_slot(&self, slot: Slot) -> Option<Arc<HeldSlot>> {
        let held_slots = self.held_slots.lock();
        let open = held_slots
            .iter()
            .find(|held| held.held_slot.slot == slot && held.overdue_at.is_none());
        open.map(|held| held.held_slot.clone())
    }

    pub(crate) fn open_slots(&self) -> usize {
        self.held_slots
            .lock()
            .iter()
            .filter(|held| held.overdue_at.is_none())
            .count()
    }

    /// The slots that the caches are to hold.
    pub(crate) fn cached(&self) -> watch::Receiver<Arc<SlotEpochs>> {
        self.cached.subscribe()
    }

    /// A slot's number rises when its Targets all need a pass.
    pub(crate) fn openings(&self) -> watch::Receiver<Openings> {
        self.openings.subscribe()
    }

    /// Opens and closes slots. Work gets `grace` to end in one that is being given up, and none in one that is no longer
    /// held. Returns the slots in which work is under way, or may still start.
    pub(super) fn follow(
        &self,
        held: &SlotEpochs,
        giving: &BTreeSet<Slot>,
        grace: Duration,
        now: Instant,
    ) -> BTreeSet<Slot> {
        let mut held_slots = self.held_slots.lock();
        held_slots.retain_mut(
            |Held {
                 held_slot,
                 overdue_at: deadline,
             }| {
                if held.get(&held_slot.slot) != Some(&held_slot.epoch) {
                    *deadline = Some(deadline.map_or(now, |earlier| earlier.min(now)));
                } else if giving.contains(&held_slot.slot) {
                    deadline.get_or_insert(now + grace);
                }
                let Some(deadline) = *deadline else { return true };
                held_slot.closing.cancel();
                if now >= deadline {
                    held_slot.overdue.cancel();
                }
                Arc::strong_count(held_slot) > 1 && now < deadline + LAST_CALL
            },
        );
        let mut busy: SlotEpochs = held_slots
            .iter()
            .map(|it| (it.held_slot.slot, it.held_slot.epoch))
            .collect();
        let mut opened = Vec::new();
        for (&slot, &epoch) in held {
            if !giving.contains(&slot) && !busy.contains_key(&slot) {
                let held_slot = HeldSlot {
                    slot,
                    epoch,
                    since: now,
                    closing: CancellationToken::new(),
                    overdue: CancellationToken::new(),
                };
                held_slots.push(Held {
                    held_slot: Arc::new(held_slot),
                    overdue_at: None,
                });
                busy.insert(slot, epoch);
                opened.push(slot);
            }
        }
        drop(held_slots);

        // A pass that is still running must not see its children vanish.
        let mut cached = held.clone();
        cached.extend(&busy);
        if **self.cached.borrow() != cached {
            self.cached.send_replace(cached.into());
        }
        for slot in opened {
            self.openings
                .send_modify(|counts| *counts.entry(slot).or_default() += 1);
        }
        busy.into_keys().collect()
    }
}
