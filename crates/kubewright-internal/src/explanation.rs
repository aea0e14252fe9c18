//! What `<operator> explain` asks of `/debug/explain`, and what it gets back.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::condition::Condition;

/// The query of the request.
#[derive(Debug, Deserialize, Serialize)]
pub struct Question {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

/// The answer when there is nothing to explain.
#[derive(Debug, Deserialize, Serialize)]
pub struct Refusal {
    pub error: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Explanation {
    pub kind: String,
    pub name: String,
    pub leading: bool,
    /// One for each controller that has the object as a Target.
    pub controllers: Vec<ControllerView>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerView {
    pub controller: String,
    pub waits_for: Option<String>,
    /// Where it stands in a paced release, if it is in one.
    pub release: Option<String>,
    pub next: NextPass,
    /// Why some of what the controller knows may be out of date.
    #[serde(default)]
    pub stale_caches: Vec<String>,
    pub conditions: Option<Vec<Condition>>,
    pub children: Vec<ChildState>,
    pub reads: Vec<ReadState>,
    /// The latest comes first.
    pub passes: Vec<PastPass>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NextPass {
    pub state: QueueState,
    pub cause: Option<String>,
    pub in_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum QueueState {
    Running,
    /// It waits for a free worker.
    Queued,
    /// It waits for a timer.
    Scheduled,
    /// Only a change runs it again.
    Stalled,
    /// A change or the resync runs it again.
    Idle,
}

#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ChildState {
    pub kind: String,
    pub name: String,
    pub ready: bool,
    /// Why it is not ready.
    pub message: Option<String>,
    /// Its own, if it is a Target too. The command adds the pods of a workload.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<ChildState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadAddress>,
}

impl ChildState {
    pub fn new(kind: &str, name: String, why_not_ready: Option<String>) -> Self {
        Self {
            kind: kind.to_owned(),
            name,
            ready: why_not_ready.is_none(),
            message: why_not_ready,
            children: Vec::new(),
            workload: None,
        }
    }
}

/// A child in the Target's own cluster that has pods.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct WorkloadAddress {
    pub path: String,
    pub uid: String,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct ReadState {
    /// How many objects the read would find now. `None` if the cache cannot tell.
    pub found: Option<usize>,
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PastPass {
    pub seconds_ago: f64,
    pub seconds: f64,
    pub cause: String,
    pub result: PassEnd,
    pub message: String,
}

/// How a pass ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PassEnd {
    /// `reconcile` declared everything, whether or not the children are ready yet.
    Done,
    Waiting,
    Paused,
    /// The Target is being deleted, and no finalizer of the controller holds it.
    Released,
    /// It failed, and will be retried.
    Failed,
    /// It failed, and will not be retried.
    Stalled,
    /// A plan gave the pass up, because it asked for `Shared` state.
    Skipped,
}

impl PassEnd {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Stalled)
    }

    pub fn is_wait(self) -> bool {
        matches!(self, Self::Waiting | Self::Paused)
    }
}

/// It is the same word as in JSON.
impl fmt::Display for PassEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
