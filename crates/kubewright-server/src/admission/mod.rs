//! Answers an AdmissionReview with the hooks of one path.

pub(crate) mod denial;
pub(crate) mod hook;
pub(crate) mod options;
mod rebase;
pub(crate) mod review;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::core::ApiResource;
use kubewright_internal::description::Webhook;
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::Instrument;

use self::denial::Denial;
use self::hook::Hook;
use self::options::{Delivery, Operation};
use self::review::Request;
use crate::body::{Refusal, isolate, parse};

/// One entry of a webhook configuration, and the hooks behind it in order.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) mutating: bool,
    pub(crate) path: String,
    pub(crate) kind: ApiResource,
    pub(crate) delivery: Delivery,
    pub(crate) hooks: Vec<(BTreeSet<Operation>, Arc<dyn Hook>)>,
}

impl Endpoint {
    pub(crate) fn describe(&self) -> Webhook {
        let operations = self.hooks.iter().flat_map(|(operations, _)| operations);
        Webhook {
            mutating: self.mutating,
            path: self.path.clone(),
            group: self.kind.group.clone(),
            version: self.kind.version.clone(),
            plural: self.kind.plural.clone(),
            operations: operations
                .map(|operation| format!("{operation:?}").to_uppercase())
                .collect(),
            fail_open: self.delivery.fail_open,
            timeout_seconds: self.delivery.timeout_seconds,
            namespace_selector: self.delivery.namespaces.clone(),
            object_selector: self.delivery.objects.clone(),
        }
    }

    pub(crate) async fn answer(self: Arc<Self>, body: &[u8], panics: &Counter) -> Result<Value, Refusal> {
        #[derive(Deserialize)]
        struct Envelope {
            request: Request,
        }
        let request = Arc::new(parse::<Envelope>(body, "an AdmissionReview")?.request);
        let sent = &request.kind;
        let kind = &self.kind;
        if (&sent.group, &sent.version, &sent.kind) != (&kind.group, &kind.version, &kind.kind) {
            return Err(Refusal::bad_request(format!(
                "{} reviews only {} {}",
                self.path, kind.api_version, kind.kind
            )));
        }
        let span = tracing::error_span!(
            "admission",
            webhook = self.path,
            namespace = request.namespace,
            name = request.name,
            operation = ?request.operation,
        );
        let verdict = if request.only_removes_finalizers() {
            Ok(None)
        } else {
            // Answer before the API server gives up, so that the user learns why.
            let deadline = Duration::from_secs(self.delivery.timeout_seconds.into()).mul_f32(0.9);
            let hooks = self.clone().run_hooks(request.clone()).instrument(span.clone());
            isolate(hooks, deadline, panics)
                .await
                .unwrap_or_else(|failure| Err(Denial::internal(failure)))
        };

        let mut response =
            json!({"uid": request.uid, "allowed": verdict.is_ok(), "warnings": *request.warnings.lock()});
        match verdict {
            Ok(None) => {}
            Ok(Some(changed)) => {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = STANDARD
                    .encode(json_patch::diff(&request.object, &changed).to_string())
                    .into();
            }
            Err(denial) => {
                if denial.is_internal() {
                    tracing::error!(parent: &span, "{denial}");
                }
                response["status"] = denial.status(&kind.group, &kind.kind, &request.name);
            }
        }
        Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }

    /// Each mutator sees the changes of those before it. Every validator runs, so the user gets all errors at once.
    async fn run_hooks(self: Arc<Self>, request: Arc<Request>) -> Result<Option<Value>, Denial> {
        let deleting = request.operation == Operation::Delete;
        let sent = if deleting { &request.old_object } else { &request.object };
        let mut changed = None;
        let mut denials = Vec::new();
        for (_, hook) in self
            .hooks
            .iter()
            .filter(|(operations, _)| operations.contains(&request.operation))
        {
            match hook.call(changed.as_ref().unwrap_or(sent), &request).await {
                Ok(newer) => changed = newer.or(changed),
                Err(denial) if self.mutating => return Err(denial),
                Err(denial) if denials.contains(&denial) => {}
                Err(denial) => denials.push(denial),
            }
        }
        Denial::all(denials)?;
        Ok(if deleting { None } else { changed })
    }
}
