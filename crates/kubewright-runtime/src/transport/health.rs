//! Whether the API server as a whole answers. It logs the start and the end of an outage, and nothing in between.
//!
//! One failed request proves nothing: a webhook may hang, or a connection may break. So after a failure the server is
//! asked whether it is ready, and only that answer can begin an outage.

use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::model::{ApiError, ErrorClass};

/// An API server that checks ownerReferences can take 30 s from its start to learn of custom kinds.
const RECOVERY: Duration = Duration::from_secs(35);
/// A server that has served a request this recently is working, whatever it says of its readiness.
const RECENT: Duration = Duration::from_secs(10);

/// An outage that begins this soon after another is not logged again.
const RELAPSE: Duration = Duration::from_secs(3);

/// What came of asking the server whether it is ready.
#[derive(Clone)]
pub(super) enum Readyz {
    Serving,
    /// A server that works may not allow the question. But one that is starting allows nothing until it has read the
    /// roles, so this ends no outage.
    Forbidden,
    NotReady(StatusCode),
    Unanswered(String),
}

pub(crate) struct ServerHealth {
    host: String,
    logs_outages: bool,
    /// This lock is taken before that of `offline`.
    record: Mutex<HealthRecord>,
    offline: watch::Sender<bool>,
    /// The latest probe, and when it was sent. The lock is held during one, so that it serves all who wait for it.
    probed: tokio::sync::Mutex<Option<(Instant, Readyz)>>,
}

#[derive(Default)]
struct HealthRecord {
    /// When the last outage began or ended.
    changed_at: Option<Instant>,
    served_at: Option<Instant>,
    outages: u64,
    /// Whether the last outage began just after the one before. A server that is starting serves some requests before it is ready.
    is_a_relapse: bool,
}

impl ServerHealth {
    pub(super) fn new(host: String) -> Self {
        Self {
            host,
            logs_outages: true,
            record: Mutex::default(),
            offline: watch::Sender::new(false),
            probed: tokio::sync::Mutex::default(),
        }
    }

    /// For a site, whose connection reports its outages.
    pub(super) fn silent(host: String) -> Self {
        Self {
            logs_outages: false,
            ..Self::new(host)
        }
    }

    /// It is true during an outage.
    pub(crate) fn offline(&self) -> watch::Receiver<bool> {
        self.offline.subscribe()
    }

    pub(crate) fn is_offline(&self) -> bool {
        *self.offline.borrow()
    }

    /// How many have begun.
    pub(crate) fn outages(&self) -> u64 {
        self.record.lock().outages
    }

    /// Whether there is an outage, or was one so recently that the server may still be starting.
    pub(super) fn is_recovering(&self) -> bool {
        let record = self.record.lock();
        self.is_offline() || record.changed_at.is_some_and(|then| then.elapsed() < RECOVERY)
    }

    /// The server has carried out a request that was sent at this time.
    pub(super) fn served(&self, sent: Instant) {
        self.record.lock().served_at = Some(sent);
        self.end_outage(sent);
    }

    /// After a failed request, fails if that is a part of an outage. `probe` is run unless a new one is under way.
    pub(super) async fn diagnose(&self, probe: impl Future<Output = Readyz>) -> Result<(), ApiError> {
        let failed_at = Instant::now();
        let mut probed = self.probed.lock().await;
        let (sent, probe) = match probed.clone().filter(|(sent, _)| *sent > failed_at) {
            Some(fresh) => fresh,
            None => {
                let sent = Instant::now();
                let probe = probe.await;
                probed.insert((sent, probe)).clone()
            }
        };
        let is_starting = matches!(probe, Readyz::NotReady(_));
        let message = match probe {
            Readyz::Unanswered(cause) => format!("cannot reach the API server at {}: {cause}", self.host),
            Readyz::NotReady(status) if self.is_recovering() || !self.has_served_recently() => {
                format!("the API server at {} is not ready, and answers {status}", self.host)
            }
            Readyz::Forbidden if self.is_offline() => format!("the API server at {} allows nothing yet", self.host),
            Readyz::NotReady(_) | Readyz::Forbidden | Readyz::Serving => {
                self.end_outage(sent);
                return Ok(());
            }
        };
        if self.set_offline(true, sent, is_starting) && self.logs_outages {
            let fix = "Check that the cluster is up and that KUBECONFIG names it. Retrying until it answers";
            tracing::error!(parent: None, "{message}. {fix}");
        }
        Err(ApiError::new(ErrorClass::Unreachable, message))
    }

    fn has_served_recently(&self) -> bool {
        self.record.lock().served_at.is_some_and(|then| then.elapsed() < RECENT)
    }

    fn end_outage(&self, sent: Instant) {
        if self.set_offline(false, sent, false) && self.logs_outages {
            tracing::info!(parent: None, "the API server answers again");
        }
    }

    /// Returns whether that is news.
    fn set_offline(&self, offline: bool, sent: Instant, is_starting: bool) -> bool {
        let mut record = self.record.lock();
        // A request that was already under way at the last change says nothing newer than that change did.
        if record.changed_at.is_some_and(|then| sent < then) || self.is_offline() == offline {
            return false;
        }
        if offline {
            record.is_a_relapse = record.changed_at.is_some_and(|then| then.elapsed() < RELAPSE) && is_starting;
        }
        record.changed_at = Some(Instant::now());
        record.outages += u64::from(offline);
        self.offline.send_replace(offline);
        !record.is_a_relapse
    }
}
