//! Shards and slots answer one question for the layers above: is this Target ours, and until when?

use std::future::pending;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{HeldSlot, Shard, Share};
use crate::model::{ApiError, ErrorClass, Identity, Key, Meta, Object};
use crate::store::Source;

/// How one controller's Targets are split between processes. By default they are not.
#[derive(Clone, Default)]
pub(crate) struct Assigner {
    pub(crate) shard: Option<Shard>,
    pub(crate) share: Option<Arc<Share>>,
}

impl Assigner {
    /// `None` if the key is another replica's.
    pub(crate) fn assign(&self, target: &Key) -> Option<Assignment> {
        let held_slot = match &self.share {
            Some(share) => Some(share.enter(target)?),
            None => None,
        };
        let shard = self.shard.clone();
        Some(Assignment { shard, held_slot })
    }
}

/// This replica's right to work on one Target. Its slot is not given up while this or a clone exists.
#[derive(Clone)]
pub(crate) struct Assignment {
    shard: Option<Shard>,
    pub(crate) held_slot: Option<Arc<HeldSlot>>,
}

static UNDIVIDED: Assignment = Assignment {
    shard: None,
    held_slot: None,
};

impl Assignment {
    /// Children that every replica watches have none of the labels.
    pub(crate) fn for_children(&self, source: &Source) -> &Self {
        if source.is_unsharded { &UNDIVIDED } else { self }
    }

    /// The labels that send a child to the replica of its Target. One without a value must be absent.
    pub(crate) fn labels<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = (&'a str, Option<String>)> {
        let shard = self.shard.iter().map(|shard| (&*shard.label, shard.name.clone()));
        shard.chain(
            self.held_slot
                .iter()
                .map(|it| (&*identity.slot_label, Some(it.slot.to_string()))),
        )
    }

    /// A child without a slot label reaches every replica, but one with the wrong label may not reach its own.
    pub(crate) fn is_labelled(&self, meta: &Meta, identity: &Identity) -> bool {
        self.labels(identity)
            .all(|(label, wanted)| match meta.labels.get(label) {
                None => wanted.is_none() || label == identity.slot_label,
                found => found == wanted.as_ref(),
            })
    }

    /// Whether a Target's or a child's own label leaves it to this replica.
    pub(crate) fn holds(&self, object: &Object) -> bool {
        self.shard.as_ref().is_none_or(|shard| shard.holds(object))
    }

    /// Fails unless it holds this version of the Target.
    pub(crate) fn require(&self, target: &Object) -> Result<(), ApiError> {
        if self.holds(target) {
            return Ok(());
        }
        Err(ApiError::new(
            ErrorClass::Outdated,
            format!("{} has left this shard", target.key),
        ))
    }

    /// Whether the Target can become another replica's before our cache says so, as it does when someone relabels it.
    pub(crate) fn can_end_unseen(&self) -> bool {
        self.shard.is_some()
    }

    /// The Target as the author sees it, if that differs. A reconciler that copies the Target's labels to its pods would
    /// otherwise restart them whenever the Target moves to another shard.
    pub(crate) fn without_labels(&self, target: &Object, identity: &Identity) -> Option<Object> {
        self.shard.as_ref()?.without_label(target, identity)
    }

    pub(crate) fn fencing_token(&self) -> Option<u64> {
        self.held_slot.as_ref().map(|held_slot| held_slot.epoch)
    }

    /// A new token, which is cancelled when work in the background has to end.
    pub(crate) fn cancellation(&self) -> CancellationToken {
        self.held_slot
            .as_ref()
            .map(|it| it.closing.child_token())
            .unwrap_or_default()
    }

    /// Completes when a pass has to be cancelled.
    pub(crate) async fn overdue(&self) {
        match &self.held_slot {
            Some(held_slot) => held_slot.overdue.cancelled().await,
            None => pending().await,
        }
    }

    /// Completes when even an action's final step has to be cancelled.
    pub(crate) async fn nearly_over(&self) {
        match &self.held_slot {
            Some(held_slot) => held_slot.nearly_over().await,
            None => pending().await,
        }
    }
}
