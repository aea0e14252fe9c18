//! Events, sent in the background so that no pass waits for one.

mod limits;
mod report;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::events::v1::Event;
use kubewright_api::Grant;
use tokio::sync::{mpsc, oneshot};

use self::report::Report;
pub(crate) use self::report::{Severity, Subject};
use self::sender::{Message, Sender};
use crate::model::{Effect, Environment, Journal};
use crate::store::{Coverage, Source};
use crate::transport::{Access, Transport};

const BACKLOG: usize = 1024;

/// The right to record Events about these objects.
pub(crate) fn grant(objects: &Source) -> Grant {
    let grant = Grant::of::<Event>(["create", "patch"]);
    // The Events of cluster-scoped objects go in the namespace `default`.
    if objects.coverage != Coverage::OperatorNamespaces {
        grant.cluster_wide()
    } else {
        grant
    }
}

#[derive(Clone)]
pub(crate) struct Events {
    backlog: mpsc::Sender<Message>,
    /// If there is one, Events go there and are not sent.
    journal: Option<Journal>,
}

impl Events {
    /// Also returns the task that sends them.
    pub(super) fn new(
        transport: &Arc<Transport>,
        environment: Environment,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (backlog, messages) = mpsc::channel(BACKLOG);
        let sender = Sender::new(transport.client(Access::Leader), environment);
        (
            Self {
                backlog,
                journal: transport.policy.journal.clone(),
            },
            sender.run(messages),
        )
    }

    /// `subject` is `None` if the cluster has no object that the Event could be about.
    pub(crate) fn emit(&self, subject: Option<Subject>, severity: Severity, reason: &str, note: &str) {
        if let Some(journal) = &self.journal {
            journal.note(Effect::Event {
                reason: reason.to_owned(),
                note: note.to_owned(),
            });
            return;
        }
        let Some(subject) = subject else {
            tracing::debug!(reason, "there is no object for the Event: {note}");
            return;
        };
        // An Event that does not fit into the backlog is dropped. The log says the same.
        let _ = self
            .backlog
            .try_send(Message::Report(Report::new(subject, severity, reason, note)));
    }

    /// Waits briefly for the Events so far to be sent. The Lease is held meanwhile, so this must be short.
    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.backlog.try_send(Message::Flush(done)).is_ok() {
            let _ = tokio::time::timeout(Duration::from_millis(300), flushed).await;
        }
    }
}
