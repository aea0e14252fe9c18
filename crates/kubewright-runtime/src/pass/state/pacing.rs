//! What a pass and a controller know of an update that waits for its turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::assignment::restarts::{Obstacle, Rank};
use crate::model::{Object, ObjectId};

#[derive(Default)]
pub(crate) struct PassPacing {
    /// Set once a child has been held, with the annotation's value that would approve the update.
    pub(crate) held: Option<(Obstacle, String)>,
    /// Whether the pass has made a change that took its turn.
    pub(crate) has_restarted: bool,
    /// In a plan, which holds nothing: where the Target would stand in the line.
    pub(crate) would_wait: Option<Rank>,
    /// The Secrets and ConfigMaps that the pass has read, each with whether it is a Secret.
    pub(crate) inputs: Vec<(Arc<Object>, bool)>,
}

/// It is remembered from the first pass that holds a child, until the Target is ready with none held.
#[derive(Clone, Default)]
pub(crate) struct HeldUpdate {
    /// The Target's spec, when it was first held.
    pub(crate) spec: String,
    pub(crate) children: BTreeMap<ObjectId, HeldChild>,
    /// Whether a user's change has come since, which carries the update with it.
    pub(crate) is_carried: bool,
}

#[derive(Clone)]
pub(crate) struct HeldChild {
    /// It is repaired to this.
    pub(crate) was: Arc<Object>,
    /// The hash of what the build declares. If the same build declares something else, an input has changed.
    pub(crate) wanted: u64,
}
