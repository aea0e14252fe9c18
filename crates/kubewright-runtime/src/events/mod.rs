//! Events, sent in the background so that no pass waits for one.

mod limits;

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use kubewright_api::Grant;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use self::limits::{Decision, Limits};
use crate::cache::{Object, Source};
use crate::identity::Identity;
use crate::kind::KindInfo;
use crate::text;

const BACKLOG: usize = 1024;
const NOTE_LIMIT: usize = 1024;
/// Keeps a flood to 20 requests a second.
const PACE: Duration = Duration::from_millis(50);

pub(crate) fn grant(objects: &Source) -> Grant {
    let grant = Grant::of::<Event>(["create", "patch"]);
    // The Events of cluster-scoped objects go in the namespace `default`.
    if objects.fixed.is_none() { grant } else { grant.cluster_wide() }
}

/// Two reports that are equal make one Event with a count. The note is part of that, so no message is lost.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Report {
    controller: String,
    api_version: String,
    kind: String,
    key: crate::key::Key,
    uid: Box<str>,
    warning: bool,
    reason: String,
    note: String,
}

impl Report {
    pub(crate) fn new(
        controller: &str,
        kind: &KindInfo,
        target: &Object,
        warning: bool,
        reason: &str,
        note: &str,
    ) -> Self {
        Self {
            controller: controller.to_owned(),
            api_version: kind.api.api_version.clone(),
            kind: kind.api.kind.clone(),
            key: target.key.clone(),
            uid: target.uid.clone(),
            warning,
            reason: text::reason(reason),
            note: text::truncate(note, NOTE_LIMIT),
        }
    }
}

enum Message {
    Report(Report),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Recorder(mpsc::Sender<Message>);

impl Recorder {
    /// The recorder, and the task that sends what it is given.
    pub(crate) fn start(client: Client, identity: &Identity) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, mut receiver) = mpsc::channel(BACKLOG);
        let (domain, instance) = (identity.domain.clone(), text::truncate(&crate::leader::host_name(), 128));
        let task = async move {
            let (mut limits, mut failing) = (Limits::default(), false);
            while let Some(message) = receiver.recv().await {
                match message {
                    Message::Flush(done) => drop(done.send(())),
                    Message::Report(report) => {
                        let Some(decision) = limits.admit(&report, Instant::now()) else { continue };
                        let result = send(&client, &report, decision, &domain, &instance).await;
                        // The stack reports an outage, and a terminating namespace refuses Events.
                        if let Err(kube::Error::Api(status)) = &result
                            && !status.message.contains("being terminated")
                            && !std::mem::replace(&mut failing, true)
                        {
                            tracing::warn!("cannot record Events: {}", status.message);
                        }
                        failing &= result.is_err();
                        tokio::time::sleep(PACE).await;
                    }
                }
            }
        };
        (Self(sender), task)
    }

    pub(crate) fn record(&self, report: Report) {
        // Events are best effort, and the log has the same news.
        let _ = self.0.try_send(Message::Report(report));
    }

    /// Waits briefly for the Events recorded so far. The Lease is held meanwhile, so this must be short.
    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.0.try_send(Message::Flush(done)).is_ok() {
            let _ = tokio::time::timeout(Duration::from_millis(300), flushed).await;
        }
    }
}

async fn send(client: &Client, report: &Report, decision: Decision, domain: &str, instance: &str) -> kube::Result<()> {
    let api: Api<Event> = Api::namespaced(client.clone(), report.key.namespace().unwrap_or("default"));
    let now = MicroTime(Timestamp::now());
    let series = (decision.count > 1).then(|| EventSeries { count: decision.count, last_observed_time: now.clone() });
    if series.is_some() {
        match api.patch(&decision.name, &PatchParams::default(), &Patch::Merge(json!({"series": series}))).await {
            // It has expired, or was never stored.
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            result => return result.map(drop),
        }
    }
    let event = Event {
        metadata: ObjectMeta { name: Some(decision.name), ..ObjectMeta::default() },
        event_time: Some(now),
        series,
        action: Some("Reconcile".to_owned()),
        type_: Some(if report.warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(report.reason.clone()),
        note: Some(report.note.clone()),
        regarding: Some(ObjectReference {
            api_version: Some(report.api_version.clone()),
            kind: Some(report.kind.clone()),
            namespace: report.key.namespace().map(str::to_owned),
            name: Some(report.key.name().to_owned()),
            uid: Some(report.uid.to_string()),
            ..ObjectReference::default()
        }),
        reporting_controller: Some(format!("{domain}/{}", report.controller)),
        reporting_instance: Some(instance.to_owned()),
        ..Event::default()
    };
    api.create(&PostParams::default(), &event).await.map(drop)
}
