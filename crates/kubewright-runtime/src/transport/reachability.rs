//! Whether a cluster that is not our own answers. Requests to one end as soon as it is known not to.

use std::time::Duration;

use tokio::sync::{Notify, watch};

use crate::model::{ApiError, ErrorClass};

/// A request that has gone unanswered for this long puts the cluster in question.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum LinkState {
    /// The first attempt has not ended.
    #[default]
    Connecting,
    Up,
    /// A request has failed or is slow, and the cluster is being asked whether it is there.
    InQuestion,
    /// It cannot be used, for this reason.
    Down(String),
}

#[derive(Default)]
pub(crate) struct Reachability {
    pub(crate) condition: watch::Sender<LinkState>,
    questioned: Notify,
}

impl Reachability {
    /// Asks for the cluster to be probed now.
    pub(crate) fn question(&self) {
        self.questioned.notify_one();
    }

    pub(crate) async fn questioned(&self) {
        self.questioned.notified().await;
    }

    /// A request is raced against this. It completes only if the cluster turns out to be down.
    pub(super) async fn cut(&self) -> ApiError {
        tokio::time::sleep(PATIENCE).await;
        self.question();
        let mut changes = self.condition.subscribe();
        loop {
            if let LinkState::Down(why) = &*changes.borrow_and_update() {
                return ApiError::new(ErrorClass::Unreachable, why.clone());
            }
            // The sender is `self`'s, so the channel cannot close.
            let _ = changes.changed().await;
        }
    }
}
