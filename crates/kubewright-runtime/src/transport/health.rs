//! Whether the API server answers. It logs the start and the end of an outage, and nothing in between.

use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::model::{ApiError, Class};

/// An API server that checks ownerReferences can take 30 s from its start to learn of custom kinds.
const RECOVERY: Duration = Duration::from_secs(35);

pub(crate) struct Health {
    host: String,
    /// When the last outage began or ended. This lock is taken before that of `offline`.
    changed_at: Mutex<Option<Instant>>,
    /// Whether the latest request got no answer.
    offline: watch::Sender<bool>,
}

impl Health {
    pub(super) fn new(host: String) -> Self {
        Self {
            host,
            changed_at: Mutex::default(),
            offline: watch::Sender::new(false),
        }
    }

    /// It is true during an outage.
    pub(crate) fn offline(&self) -> watch::Receiver<bool> {
        self.offline.subscribe()
    }

    /// Takes note of an answer. A server that has just started refuses requests until it knows its roles, so a refusal
    /// soon after an outage is reported as a part of that outage.
    pub(super) fn answered(&self, sent: Instant, status: StatusCode) -> Result<(), ApiError> {
        // A server that is starting or stopping answers with these, but cannot serve.
        let can_serve = !matches!(status, StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE);
        if can_serve && self.set_offline(false, sent) {
            tracing::info!(parent: None, "the API server answers again");
        }
        if matches!(status.as_u16(), 401 | 403 | 429 | 500..) && self.is_recovering() {
            let message = format!("the API server at {} is starting, and answers {status}", self.host);
            return Err(ApiError::new(Class::Unreachable, message));
        }
        Ok(())
    }

    /// Takes note of a request that got no answer, and returns its error.
    pub(super) fn unanswered(&self, sent: Instant, cause: &str) -> ApiError {
        let message = format!("cannot reach the API server at {}: {cause}", self.host);
        if self.set_offline(true, sent) {
            let fix = "Check that the cluster is up and that KUBECONFIG names it. Retrying until it answers";
            tracing::error!(parent: None, "{message}. {fix}");
        }
        ApiError::new(Class::Unreachable, message)
    }

    /// Returns whether that is a change.
    fn set_offline(&self, offline: bool, sent: Instant) -> bool {
        let mut changed_at = self.changed_at.lock();
        // A request that was already under way at the last change says nothing newer than that change did.
        if changed_at.is_some_and(|then| sent < then) || *self.offline.borrow() == offline {
            return false;
        }
        *changed_at = Some(Instant::now());
        self.offline.send_replace(offline);
        true
    }

    fn is_recovering(&self) -> bool {
        let changed_at = self.changed_at.lock();
        *self.offline.borrow() || changed_at.is_some_and(|then| then.elapsed() < RECOVERY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_refusal_counts_as_part_of_an_outage_only_for_a_while() {
        let health = Health::new("host".to_owned());
        let is_refusal = || health.answered(Instant::now(), StatusCode::FORBIDDEN).is_ok();
        assert!(is_refusal());
        health.unanswered(Instant::now(), "reset");
        assert!(!is_refusal());
        tokio::time::advance(RECOVERY - Duration::from_secs(1)).await;
        assert!(!is_refusal());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(is_refusal());
    }
}
