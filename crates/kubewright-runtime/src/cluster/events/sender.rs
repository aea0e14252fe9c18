//! The task that turns reports into Events.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use kubewright_internal::LogOnce;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::limits::{Limits, Series};
use super::{Report, Severity};
use crate::model::{Environment, text};

/// This keeps a flood to 20 requests a second.
const PACE: Duration = Duration::from_millis(50);
const INSTANCE_LIMIT: usize = 128;

pub(super) enum Message {
    Report(Report),
    /// It is answered when every earlier message has been dealt with.
    Flush(oneshot::Sender<()>),
}

pub(super) struct Sender {
    client: Client,
    environment: Environment,
    limits: Limits,
    refusal: LogOnce,
}

impl Sender {
    pub(super) fn new(client: Client, environment: Environment) -> Self {
        Self {
            client,
            limits: Limits::new(environment.random.clone()),
            environment,
            refusal: LogOnce::default(),
        }
    }

    pub(super) async fn run(mut self, mut messages: mpsc::Receiver<Message>) {
        while let Some(message) = messages.recv().await {
            match message {
                Message::Flush(done) => drop(done.send(())),
                Message::Report(report) => self.deliver(&report).await,
            }
        }
    }

    async fn deliver(&mut self, report: &Report) {
        let Some(series) = self.limits.admit(report, Instant::now()) else {
            return;
        };
        match self.send(report, series).await {
            Ok(()) => drop(self.refusal.recover()),
            Err(kube::Error::Api(status)) => {
                // It is normal for a terminating namespace to refuse Events.
                if !status.message.contains("being terminated") && self.refusal.is_new(()) {
                    tracing::warn!("cannot record Events: {}", status.message);
                }
            }
            // The transport reports an outage.
            Err(_) => {}
        }
        tokio::time::sleep(PACE).await;
    }

    async fn send(&self, report: &Report, Series { name, count }: Series) -> kube::Result<()> {
        let subject = &report.subject;
        let api: Api<Event> = Api::namespaced(self.client.clone(), subject.key.namespace().unwrap_or("default"));
        let now = MicroTime(self.environment.clock.now());
        let series = (count > 1).then(|| EventSeries {
            count,
            last_observed_time: now.clone(),
        });
        if series.is_some() {
            match api
                .patch(&name, &PatchParams::default(), &Patch::Merge(json!({"series": series})))
                .await
            {
                // The Event has expired, or was never stored, so it is created below.
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                result => return result.map(drop),
            }
        }
        let type_ = match report.severity {
            Severity::Normal => "Normal",
            Severity::Warning => "Warning",
        };
        let event = Event {
            metadata: ObjectMeta {
                name: Some(name),
                ..ObjectMeta::default()
            },
            event_time: Some(now),
            series,
            action: Some("Reconcile".to_owned()),
            type_: Some(type_.to_owned()),
            reason: Some(report.reason.clone()),
            note: Some(report.note.clone()),
            regarding: Some(ObjectReference {
                api_version: Some(subject.api_version.clone()),
                kind: Some(subject.kind.clone()),
                namespace: subject.key.namespace().map(str::to_owned),
                name: Some(subject.key.name().to_owned()),
                uid: Some(subject.uid.to_string()),
                ..ObjectReference::default()
            }),
            reporting_controller: Some(subject.reporter.clone()),
            reporting_instance: Some(text::truncate(&self.environment.replica, INSTANCE_LIMIT)),
            ..Event::default()
        };
        api.create(&PostParams::default(), &event).await.map(drop)
    }
}
