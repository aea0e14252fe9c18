//! Which objects a cache keeps when the replicas share the slots.
//!
//! The hash of the Target's key decides. A child's slot label only spares the other replicas the traffic, so a child
//! that lacks it needs no write.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::core::Expression;
use tokio::sync::watch;

use crate::model::{Object, SLOTS, Slot, SlotEpochs, slot_of};

#[derive(Clone)]
pub(crate) struct SlotFilter {
    /// The slots that are to be cached.
    pub(crate) slots: watch::Receiver<Arc<SlotEpochs>>,
    /// The slot label, if the cache is of children. Otherwise it is of Targets.
    pub(crate) children_label: Option<String>,
}

impl SlotFilter {
    pub(crate) fn current(&self) -> Arc<SlotEpochs> {
        self.slots.borrow().clone()
    }

    /// `None` for a child that names no Target. Every replica keeps those.
    pub(super) fn slot(&self, object: &Object) -> Option<Slot> {
        match self.children_label {
            Some(_) => object.owner.as_ref().map(slot_of),
            None => Some(slot_of(&object.key)),
        }
    }

    pub(crate) fn keeps(&self, object: &Object, slots: &SlotEpochs) -> bool {
        self.slot(object).is_none_or(|slot| slots.contains_key(&slot))
    }

    /// It excludes the others' slots rather than selecting ours, so that children without the label still arrive.
    pub(crate) fn requirement(&self, slots: &SlotEpochs) -> Option<Expression> {
        let others = (0..SLOTS).filter(|slot| !slots.contains_key(slot));
        let others: BTreeSet<String> = others.map(|slot| slot.to_string()).collect();
        if others.is_empty() {
            return None;
        }
        Some(Expression::NotIn(self.children_label.clone()?, others))
    }
}
