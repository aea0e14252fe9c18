//! The slots that this replica works in, and the work that is under way in each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::model::{Holdings, Key, Openings, Slot, slot_of};

/// How long cancelled work gets to stop.
const LAST_CALL: Duration = Duration::from_secs(1);

/// This replica's right to work in one slot. Each pass and each action keeps a reference, and the slot is not given up
/// while one does.
pub(crate) struct Tenure {
    pub(crate) slot: Slot,
    pub(crate) epoch: u64,
    /// The slot's last holder wrote nothing after this.
    pub(crate) since: Instant,
    /// No more passes start, and actions are to end.
    pub(crate) closing: CancellationToken,
    /// Passes are cancelled.
    pub(crate) overdue: CancellationToken,
}

impl Tenure {
    /// Completes shortly before the slot is given up, whatever still runs in it. Even an action's final step must end then.
    pub(crate) async fn nearly_over(&self) {
        self.overdue.cancelled().await;
        tokio::time::sleep(LAST_CALL / 2).await;
    }
}

struct Held {
    tenure: Arc<Tenure>,
    /// Set once it is closing.
    overdue_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Share {
    tenures: Mutex<Vec<Held>>,
    cached: watch::Sender<Arc<Holdings>>,
    openings: watch::Sender<Openings>,
}

impl Share {
    /// `None` unless a pass for this Target may start here.
    pub(crate) fn enter(&self, target: &Key) -> Option<Arc<Tenure>> {
        self.tenure_of(slot_of(target))
    }

    pub(super) fn tenure_of(&self, slot: Slot) -> Option<Arc<Tenure>> {
        let tenures = self.tenures.lock();
        let open = tenures
            .iter()
            .find(|held| held.tenure.slot == slot && held.overdue_at.is_none());
        open.map(|held| held.tenure.clone())
    }

    pub(crate) fn open_slots(&self) -> usize {
        self.tenures
            .lock()
            .iter()
            .filter(|held| held.overdue_at.is_none())
            .count()
    }

    /// The slots that the caches are to hold.
    pub(crate) fn cached(&self) -> watch::Receiver<Arc<Holdings>> {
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
        held: &Holdings,
        giving: &BTreeSet<Slot>,
        grace: Duration,
        now: Instant,
    ) -> BTreeSet<Slot> {
        let mut tenures = self.tenures.lock();
        tenures.retain_mut(
            |Held {
                 tenure,
                 overdue_at: deadline,
             }| {
                if held.get(&tenure.slot) != Some(&tenure.epoch) {
                    *deadline = Some(deadline.map_or(now, |earlier| earlier.min(now)));
                } else if giving.contains(&tenure.slot) {
                    deadline.get_or_insert(now + grace);
                }
                let Some(deadline) = *deadline else { return true };
                tenure.closing.cancel();
                if now >= deadline {
                    tenure.overdue.cancel();
                }
                Arc::strong_count(tenure) > 1 && now < deadline + LAST_CALL
            },
        );
        let mut busy: Holdings = tenures.iter().map(|it| (it.tenure.slot, it.tenure.epoch)).collect();
        let mut opened = Vec::new();
        for (&slot, &epoch) in held {
            if !giving.contains(&slot) && !busy.contains_key(&slot) {
                let tenure = Tenure {
                    slot,
                    epoch,
                    since: now,
                    closing: CancellationToken::new(),
                    overdue: CancellationToken::new(),
                };
                tenures.push(Held {
                    tenure: Arc::new(tenure),
                    overdue_at: None,
                });
                busy.insert(slot, epoch);
                opened.push(slot);
            }
        }
        drop(tenures);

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
