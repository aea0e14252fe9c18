//! What becomes of a write. The host layer chooses this once, when the runtime starts.

use std::sync::Arc;

use crate::model::Journal;

/// Says whether this replica may write at this moment. It is asked just before each write is sent.
pub(crate) trait Fence: Send + Sync {
    fn may_write(&self) -> bool;
}

/// Passes on demand take no part in an election.
struct AlwaysOpen;

impl Fence for AlwaysOpen {
    fn may_write(&self) -> bool {
        true
    }
}

/// Who is sending a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// The runtime, as the leader. Its writes must pass the fence.
    Leader,
    /// The author's own code, through `Direct`. Its writes must pass the fence too.
    Author,
    /// Work that standbys do as well, such as watching and competing for the Lease.
    AnyReplica,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writes {
    Stored,
    /// The API server checks each write and answers as if it had stored it.
    DryRun,
}

#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) fence: Arc<dyn Fence>,
    pub(crate) writes: Writes,
    /// If there is one, writes are noted in it, and Events and actions are noted in place of being sent and started.
    pub(crate) journal: Option<Journal>,
}

impl Policy {
    /// For a running operator.
    pub(crate) fn live(fence: Arc<dyn Fence>) -> Self {
        Self {
            fence,
            writes: Writes::Stored,
            journal: None,
        }
    }

    /// For the unit-test harness, whose client stands in for a cluster.
    pub(crate) fn simulated() -> Self {
        Self {
            fence: Arc::new(AlwaysOpen),
            writes: Writes::Stored,
            journal: Some(Journal::default()),
        }
    }

    /// For `plan`.
    pub(crate) fn dry_run() -> Self {
        Self {
            writes: Writes::DryRun,
            ..Self::simulated()
        }
    }
}
