//! Which of a cluster's CRDs have been found to be older than this build.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

use crate::model::{ApiError, ErrorClass, KindInfo};

/// What is wrong, by `Kind.group`.
pub(crate) type CrdProblems = BTreeMap<Arc<str>, String>;

pub(crate) struct CrdFindings {
    /// `None` while the first comparison is under way.
    problems: watch::Sender<Option<CrdProblems>>,
    doubts: Notify,
}

impl Default for CrdFindings {
    fn default() -> Self {
        Self {
            problems: watch::Sender::new(Some(CrdProblems::new())),
            doubts: Notify::new(),
        }
    }
}

impl CrdFindings {
    /// Returns what was there before.
    pub(crate) fn replace(&self, problems: Option<CrdProblems>) -> Option<CrdProblems> {
        self.problems.send_replace(problems)
    }

    pub(crate) fn problems(&self) -> Option<Vec<String>> {
        Some(self.problems.borrow().as_ref()?.values().cloned().collect())
    }

    pub(crate) fn problem_of(&self, kind: &KindInfo) -> Option<ApiError> {
        let message = self.problems.borrow().as_ref()?.get(&kind.qualified)?.clone();
        Some(ApiError::new(ErrorClass::CrdOutdated, message))
    }

    /// Completes when the first comparison has ended.
    pub(crate) async fn compared(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.problems.subscribe().wait_for(Option::is_some).await;
    }

    /// Completes when no CRD is known to be outdated.
    pub(crate) async fn current(&self) {
        let is_current = |problems: &Option<CrdProblems>| problems.as_ref().is_some_and(CrdProblems::is_empty);
        let _ = self.problems.subscribe().wait_for(is_current).await;
    }

    /// Asks for another comparison, as the API server has dropped a field.
    pub(crate) fn doubt(&self) {
        self.doubts.notify_one();
    }

    pub(crate) async fn doubted(&self) {
        self.doubts.notified().await;
    }
}
