//! What a controller remembers of a Target between its passes. A restart loses it, so nothing here may be needed for
//! a child to converge.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::child_kind::ChildLocation;
use super::pacing::HeldUpdate;
use super::sites::HeldConnection;
use crate::model::{ApiError, Key, Object, ObjectId};
use crate::pass::decide::progress::Progress;
use crate::pass::decide::steps::Declarer;
use crate::store::Change;

/// A Target with nothing to remember has no entry.
#[derive(Default)]
pub(crate) struct Memory {
    targets: Mutex<HashMap<Key, TargetMemory>>,
    is_leading: AtomicBool,
}

#[derive(Default)]
pub(crate) struct TargetMemory {
    /// Whether a child has gone since the last pass began.
    pub(crate) lost_a_child: bool,
    /// Whether the Target was seen with the finalizer of an orphan deletion.
    pub(crate) orphans_its_children: bool,
    /// How many creations at a site may still land.
    pub(crate) unanswered_creations: u32,
    /// By child.
    pub(crate) refusals: BTreeMap<ObjectId, Refusal>,
    /// By the object that `Fields` were set on. Only a controller with steps needs this.
    pub(crate) field_declarers: BTreeMap<ObjectId, Declarer>,
    /// These keep its connections to sites open. The one that was used last comes last.
    pub(crate) guards: Vec<HeldConnection>,
    /// Where its last pass had children that no handle of the setup finds at home, for `explain`.
    pub(crate) locations: Vec<ChildLocation>,
    pub(crate) held_update: Option<HeldUpdate>,
    /// It is boxed because this record is moved at each look.
    pub(crate) progress: Option<Box<UnstoredProgress>>,
}

/// What a Target's passes have reported, and its stored status does not show yet.
pub(crate) struct UnstoredProgress {
    pub(crate) progress: Progress,
    pub(crate) due: Instant,
    /// Whether a task is waiting to store it.
    pub(crate) is_awaited: bool,
}

impl TargetMemory {
    fn is_empty(&self) -> bool {
        !self.lost_a_child
            && !self.orphans_its_children
            && self.unanswered_creations == 0
            && self.refusals.is_empty()
            && self.field_declarers.is_empty()
            && self.guards.is_empty()
            && self.locations.is_empty()
            && self.held_update.is_none()
            && self.progress.is_none()
    }
}

impl Memory {
    /// Reads or changes what is remembered of one Target.
    pub(crate) fn of<T>(&self, target: &Key, visit: impl FnOnce(&mut TargetMemory) -> T) -> T {
        let mut all = self.targets.lock();
        let mut remembered = all.remove(target).unwrap_or_default();
        let result = visit(&mut remembered);
        if !remembered.is_empty() {
            all.insert(target.clone(), remembered);
        }
        result
    }

    pub(crate) fn locations(&self, target: &Key) -> Vec<ChildLocation> {
        self.of(target, |it| it.locations.clone())
    }

    pub(crate) fn progress(&self, target: &Key) -> Option<Progress> {
        let targets = self.targets.lock();
        Some(targets.get(target)?.progress.as_ref()?.progress.clone())
    }

    pub(crate) fn has_progress(&self) -> bool {
        self.targets.lock().values().any(|it| it.progress.is_some())
    }

    /// For progress that has been stored. Returns false if a pass has reported something else since.
    pub(crate) fn forget_progress(&self, target: &Key, stored: &Progress) -> bool {
        self.of(target, |it| it.progress.take_if(|it| it.progress == *stored).is_some())
    }

    pub(crate) fn forget(&self, target: &Key) {
        self.targets.lock().remove(target);
    }

    /// A standby runs no pass that would forget a lost child, so it takes no note of one.
    pub(crate) fn set_leading(&self, is_leading: bool) {
        self.is_leading.store(is_leading, Ordering::Relaxed);
        if !is_leading {
            self.targets.lock().retain(|_, it| {
                it.progress = None;
                it.orphans_its_children
            });
        }
    }

    /// Follows a change in the cache of the Targets.
    pub(crate) fn observe_target(&self, Change { key, old, new }: &Change) {
        if old
            .as_ref()
            .is_some_and(|old| new.as_ref().is_none_or(|new| new.uid != old.uid))
        {
            self.forget(key);
        }
        if new.as_deref().is_some_and(is_being_orphaned) {
            self.of(key, |it| it.orphans_its_children = true);
        }
    }

    /// Follows a change in a cache of children.
    pub(crate) fn observe_child(&self, change: &Change) {
        if change.new.is_none()
            && self.is_leading.load(Ordering::Relaxed)
            && let Some(owner) = change.old.as_ref().and_then(|child| child.owner.as_ref())
        {
            self.of(owner, |it| it.lost_a_child = true);
        }
    }
}

/// The API server marks an orphan deletion with this finalizer.
fn is_being_orphaned(target: &Object) -> bool {
    target.terminating && target.meta().finalizers.iter().any(|name| name == "orphan")
}

/// A write that the API server would refuse again.
pub(crate) struct Refusal {
    pub(crate) circumstances: Circumstances,
    pub(crate) at: Instant,
    pub(crate) error: ApiError,
}

/// What the API server's answer depended on.
#[derive(PartialEq)]
pub(crate) struct Circumstances {
    pub(crate) body: u64,
    /// The live child's uid, and its generation or else its version.
    pub(crate) live: Option<(Box<str>, String)>,
}
