//! Answers an AdmissionReview with the hooks of one path.

pub(crate) mod client;
pub(crate) mod connect;
pub(crate) mod denial;
pub(crate) mod hook;
pub(crate) mod options;
mod patch;
pub(crate) mod references;
pub(crate) mod review;
mod scale;
mod subject;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json_patch::Patch;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::ApiResource;
use kubewright_api::Grant;
use kubewright_internal::description::Webhook;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use self::client::LateClient;
use self::denial::Denial;
use self::hook::Hook;
use self::options::Operation;
use self::review::Request;
use self::subject::Delivery;
use crate::body::{Arrival, Common, Refusal, isolate, parse, receive};
use crate::budget::{Shortage, weight};

/// A review holds two objects of at most 3 MiB and 1.5 MiB, which JSON escapes can make six times as long.
const LIMIT: usize = 32 << 20;
const SMALL: usize = 16 << 10;

/// One entry of a webhook configuration, and the hooks behind it in order.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) mutating: bool,
    pub(crate) path: String,
    /// That of the hooks' Rust type.
    pub(crate) kind: ApiResource,
    pub(crate) is_namespaced: bool,
    pub(crate) delivery: Delivery,
    pub(crate) hooks: Vec<HookEntry>,
    pub(crate) client: Option<LateClient>,
}

#[derive(Clone)]
pub(crate) struct HookEntry {
    pub(crate) operations: BTreeSet<Operation>,
    pub(crate) allows_scale: bool,
    pub(crate) hook: Arc<dyn Hook>,
}

#[derive(Deserialize)]
struct AdmissionReview<R> {
    request: R,
}

/// A request, with its objects not decoded yet.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outline<'a> {
    uid: String,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

impl Endpoint {
    pub(crate) fn describe(&self) -> Webhook {
        let operations = self.hooks.iter().flat_map(|entry| &entry.operations);
        let kind = self.delivery.subject(&self.kind).kind;
        Webhook {
            mutating: self.mutating,
            path: self.path.clone(),
            group: kind.group,
            version: kind.version,
            plural: kind.plural,
            resources: self.delivery.resources(&self.kind, self.validates_updates(|_| true)),
            operations: operations
                .map(|operation| format!("{operation:?}").to_uppercase())
                .collect(),
            fail_open: self.delivery.fail_open,
            timeout_seconds: self.delivery.timeout_seconds,
            namespace_selector: self.delivery.namespaces.clone(),
            object_selector: self.delivery.objects.clone(),
        }
    }

    /// Whether one of these hooks has to see every way of changing the object.
    fn validates_updates(&self, is_meant: impl Fn(&HookEntry) -> bool) -> bool {
        let validates = |entry: &HookEntry| is_meant(entry) && entry.operations.contains(&Operation::Update);
        !self.mutating && self.delivery.only.is_none() && self.hooks.iter().any(validates)
    }

    /// The entry for `scale`, and the rights that answering it takes. It has no object selector, as that would match no Scale.
    pub(crate) fn describe_scale(&self, own: &[CustomResourceDefinition]) -> Option<(Webhook, Vec<Grant>)> {
        let is_needed = self.validates_updates(|entry| !entry.allows_scale) && scale::may_have(&self.kind, own);
        is_needed.then(|| {
            let webhook = Webhook {
                version: "*".to_owned(),
                resources: vec![format!("{}/scale", self.kind.plural)],
                operations: ["UPDATE".to_owned()].into(),
                object_selector: None,
                ..self.describe()
            };
            (webhook, scale::grants(&self.kind, self.is_namespaced))
        })
    }

    /// All that answering could take.
    pub(crate) fn possible_grants(&self) -> Vec<Grant> {
        match self.validates_updates(|entry| !entry.allows_scale) {
            true => scale::grants(&self.kind, self.is_namespaced),
            false => Vec::new(),
        }
    }

    /// Whether the request holds a Scale, where the hooks want the object.
    fn is_scaling(&self, request: &Request) -> bool {
        !self.mutating && self.delivery.only.is_none() && request.sub_resource.as_deref() == Some("scale")
    }

    /// Puts the whole object into a request for `scale`. Returns the answer, if that is clear without the hooks.
    async fn widen(&self, request: &mut Request, common: &Common, patience: Instant) -> Option<Body> {
        let stored = async {
            let unconnected = || Denial::internal("only an `Operator` can show a validator a scaled object".to_owned());
            scale::read(self.client.clone().ok_or_else(unconnected)?.await, &self.kind, request).await
        };
        let late = |_| Err(Denial::internal("the object could not be read in time".to_owned()));
        let is_selected = match timeout_at(patience, stored).await.unwrap_or_else(late) {
            Ok(stored) => {
                request.share = None;
                let cost = weight(stored.text.as_bytes()).saturating_mul(3);
                match common.budget.for_work(cost, patience).await {
                    Ok(share) => request.share = Some(share),
                    Err(shortage) => return Some(turn_away(&request.uid, shortage)),
                }
                let widened = stored.widen(request);
                widened.and_then(|()| scale::is_selected(self.delivery.objects.as_ref(), &request.object()))
            }
            Err(denial) => Err(denial),
        };
        match is_selected {
            Ok(true) => None,
            Ok(false) => Some(envelope(json!({"uid": request.uid, "allowed": true}))),
            Err(denial) => {
                let status = denial.status(&self.kind.group, &self.kind.kind, &request.name);
                Some(envelope(
                    json!({"uid": request.uid, "allowed": false, "status": status}),
                ))
            }
        }
    }

    pub(crate) async fn answer(self: Arc<Self>, body: Body, common: Arc<Common>) -> Result<Body, Refusal> {
        let started = Instant::now();
        let timeout = Duration::from_secs(self.delivery.timeout_seconds.into());
        let patience = started + timeout / 2;
        let (bytes, body_share) = match receive(body, LIMIT, &common.budget, patience).await? {
            Arrival::Whole(bytes, share) => (bytes, share),
            Arrival::TurnedAway(uid) => return Ok(turn_away(&uid, Shortage::Busy)),
        };
        let decode = || parse::<AdmissionReview<Request>>(&bytes, "an AdmissionReview").map(|it| it.request);
        // Decoding a small body cannot take much memory, so it is spared a first look.
        let small = (bytes.len() <= SMALL).then(decode).transpose()?;
        let (uid, cost) = match &small {
            Some(request) => (request.uid.clone(), weight(&bytes).saturating_mul(self.copies())),
            None => {
                let outline = parse::<AdmissionReview<Outline<'_>>>(&bytes, "an AdmissionReview")?.request;
                (outline.uid.clone(), self.cost(&bytes, &outline))
            }
        };
        let share = match common.budget.for_work(cost, patience).await {
            Ok(share) => share,
            Err(shortage) => return Ok(turn_away(&uid, shortage)),
        };
        let mut request = small.map_or_else(decode, Ok)?;
        request.share = Some(share);
        drop((bytes, body_share));
        if self.is_scaling(&request)
            && let Some(answer) = self.widen(&mut request, &common, patience).await
        {
            return Ok(answer);
        }
        // Answer before the API server gives up, so that the user learns why.
        let deadline = timeout.mul_f32(0.9).saturating_sub(started.elapsed());
        self.review(Arc::new(request), deadline, &common).await.map(envelope)
    }

    /// About the most memory that the hooks need at once.
    fn cost(&self, body: &[u8], outline: &Outline<'_>) -> usize {
        let [new, old] =
            [outline.object, outline.old_object].map(|json| json.map_or(0, |it| weight(it.get().as_bytes())));
        weight(body).saturating_sub(new + old) + new.max(old).saturating_mul(self.copies())
    }

    /// A validator has the object as JSON, and it and the old one as Rust values. A mutator has JSON from before and after too,
    /// and a second mutator has what the first made.
    fn copies(&self) -> usize {
        match (self.mutating, self.hooks.len()) {
            (false, _) => 3,
            (true, 1) => 4,
            (true, _) => 5,
        }
    }

    fn check_kind(&self, request: &Request) -> Result<(), Refusal> {
        let sent = &request.kind;
        let kind = &self.kind;
        let is_connection = kind.kind == connect::KIND && request.operation == Operation::Connect;
        if is_connection
            || self.is_scaling(request)
            || (&sent.group, &sent.version, &sent.kind) == (&kind.group, &kind.version, &kind.kind)
        {
            return Ok(());
        }
        Err(Refusal::bad_request(format!(
            "{} reviews only {} {}",
            self.path, kind.api_version, kind.kind
        )))
    }

    async fn review(
        self: Arc<Self>,
        request: Arc<Request>,
        deadline: Duration,
        common: &Common,
    ) -> Result<Value, Refusal> {
        self.check_kind(&request)?;
        let kind = &self.kind;
        let span = tracing::error_span!(
            "admission",
            webhook = self.path,
            namespace = request.namespace,
            name = request.name,
            operation = ?request.operation,
        );
        let verdict = if request.only_removes_finalizers() {
            Ok(Patch::default())
        } else {
            let hooks = self.clone().run_hooks(request.clone()).instrument(span.clone());
            isolate(hooks, deadline, &common.panics)
                .await
                .unwrap_or_else(|failure| Err(Denial::internal(failure)))
        };

        let mut response =
            json!({"uid": request.uid, "allowed": verdict.is_ok(), "warnings": *request.warnings.lock()});
        match verdict {
            Ok(patch) if patch.is_empty() => {}
            Ok(patch) => {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = STANDARD.encode(patch.to_string()).into();
            }
            Err(denial) => {
                if denial.is_internal() {
                    tracing::error!(parent: &span, "{denial}");
                }
                response["status"] = denial.status(&kind.group, &kind.kind, &request.name);
            }
        }
        Ok(response)
    }

    /// Each mutator sees the changes of those before it. Every validator runs, so the user gets all errors at once.
    async fn run_hooks(self: Arc<Self>, request: Arc<Request>) -> Result<Patch, Denial> {
        let deleting = request.operation == Operation::Delete;
        let deleted = request.old_object.as_ref().filter(|_| deleting);
        let sent = deleted.unwrap_or(&request.object);
        let mut patch = Patch::default();
        let mut denials = Vec::new();
        for HookEntry { hook, .. } in self
            .hooks
            .iter()
            .filter(|entry| entry.operations.contains(&request.operation))
            .filter(|entry| !(entry.allows_scale && self.is_scaling(&request)))
        {
            let changed = (!patch.is_empty()).then(|| patched(sent, &patch)).transpose()?;
            match hook.call(changed.as_ref().unwrap_or(sent), &request).await {
                Ok(Patch(operations)) => patch.0.extend(operations),
                Err(denial) if self.mutating => return Err(denial),
                Err(denial) if denials.contains(&denial) => {}
                Err(denial) => denials.push(denial),
            }
        }
        Denial::all(denials)?;
        Ok(if deleting { Patch::default() } else { patch })
    }
}

/// What the next mutator is shown.
fn patched(object: &RawValue, patch: &Patch) -> Result<Box<RawValue>, Denial> {
    let mut object = serde_json::from_str(object.get())?;
    json_patch::patch(&mut object, patch)?;
    Ok(to_raw_value(&object)?)
}

fn envelope(response: Value) -> Body {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    review.to_string().into()
}

/// The API server passes this status on, so kubectl and client-go wait and try again by themselves.
fn turn_away(uid: &str, shortage: Shortage) -> Body {
    let mut status = match shortage {
        Shortage::Busy => json!({"code": 429, "reason": "TooManyRequests", "details": {"retryAfterSeconds": 1}}),
        Shortage::TooLarge => json!({"code": 413, "reason": "RequestEntityTooLarge"}),
    };
    status["status"] = "Failure".into();
    status["message"] = shortage.message().into();
    tracing::warn!("refusing a request: {}", shortage.message());
    envelope(json!({"uid": uid, "allowed": false, "status": status}))
}
