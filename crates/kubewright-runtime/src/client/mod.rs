//! The one path to the API server: grant check, leadership fence, dry run, deadline, metrics and tracing.

mod attributes;
mod dry_run;
mod failure;
mod objects;
mod page;
mod rewrites;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use kube::client::Body;
use kube::core::{Status, request};
use kubewright_api::Grant;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Instrument;

use self::attributes::Attributes;
pub(crate) use self::failure::describe_failure;
pub(crate) use self::objects::Objects;
pub(crate) use self::page::{Page, Pager};
use crate::error::{ApiError, Class};
use crate::kind::qualify;
use crate::leader::Leadership;
use crate::stage::{Effect, Journal, Staging};
use crate::text;

/// Above the API server's own limits for a write, whose webhooks may take 30 s.
const DEADLINE: Duration = Duration::from_secs(40);
/// An API server that checks ownerReferences can take 30 s from its start to learn of custom kinds.
const RECOVERY: Duration = Duration::from_secs(35);
const REMEMBERED_WARNINGS: usize = 256;

/// What kube's request builders return.
pub(crate) type Built = Result<Request<Vec<u8>>, request::Error>;

/// Who may send a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Leader,
    /// The leader too, through a request that the author made.
    Direct,
    Anyone,
}

pub(crate) struct Stack {
    client: kube::Client,
    grants: Vec<kubewright_internal::description::Rule>,
    leadership: Arc<Leadership>,
    /// The API server's address, for messages and metrics.
    host: String,
    pub(crate) requests: Family<[(&'static str, String); 3], Counter>,
    /// Whether the last request got no answer.
    pub(crate) offline: watch::Sender<bool>,
    /// When that last changed.
    returned: Mutex<Option<Instant>>,
    warnings: Mutex<BTreeSet<Vec<u8>>>,
    staging: Option<(Staging, Journal)>,
}

impl Stack {
    pub(crate) fn new(
        client: kube::Client,
        host: String,
        grants: Vec<Grant>,
        leadership: Arc<Leadership>,
        staging: Option<Staging>,
    ) -> Self {
        let staging = staging.map(|staging| (staging, Journal::default()));
        let (requests, offline) = (Family::default(), watch::Sender::new(false));
        Self {
            client,
            grants: grants.into_iter().map(Into::into).collect(),
            leadership,
            host,
            requests,
            offline,
            warnings: Mutex::default(),
            returned: Mutex::default(),
            staging,
        }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        matches!(self.staging, Some((Staging::DryRun, _)))
    }

    /// Where a staged pass's effects are noted.
    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.staging.as_ref().map(|(_, journal)| journal)
    }

    /// A kube client whose requests go through this stack.
    pub(crate) fn client(self: &Arc<Self>, access: Access) -> kube::Client {
        let stack = self.clone();
        let service = tower::service_fn(move |request| {
            let stack = stack.clone();
            async move { stack.send(request, access).await }
        });
        kube::Client::new(service, self.client.default_namespace())
    }

    /// The body of a successful answer.
    pub(crate) async fn body(&self, request: Built, access: Access) -> kube::Result<Body> {
        let response = self.send(request.map_err(kube::Error::BuildRequest)?.map(Into::into), access).await;
        let (head, body) = response.map_err(|error| kube::Error::Service(error.into()))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let text = tokio::time::timeout(DEADLINE, read(body)).await.unwrap_or(Ok(String::new()))?;
        let status = serde_json::from_str::<Status>(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
        Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()))
    }

    pub(crate) async fn text(&self, request: Built, access: Access) -> kube::Result<String> {
        read(self.body(request, access).await?).await
    }

    pub(crate) async fn send(&self, request: Request<Body>, access: Access) -> Result<Response<Body>, ApiError> {
        let request = if self.is_dry_run() { dry_run::rewrite(request).await? } else { request };
        let method = request.method().clone();
        let attributes = Attributes::of(&method, request.uri());
        if let Some(Attributes { verb, group, resource }) = &attributes
            && !self.grants.iter().any(|grant| grant.covers(verb, group, resource))
        {
            let message = format!("no handle grants `{verb}` on {}; declare it in setup", qualify(resource, group));
            return Err(ApiError::new(Class::Misuse, message));
        }
        if let Some(journal) = self.journal().filter(|_| access == Access::Direct && !method.is_safe()) {
            journal.0.lock().push(Effect::Request(format!("{method} {}", request.uri().path())));
        }
        if access != Access::Anyone && !method.is_safe() && !self.leadership.may_write() && self.staging.is_none() {
            return Err(ApiError::new(Class::NotLeader, "this replica does not hold the Lease"));
        }
        let streams = attributes.as_ref().is_some_and(Attributes::streams);
        let span = tracing::info_span!(
            target: "kubewright_requests",
            "request",
            otel.kind = "client",
            http.request.method = method.as_str(),
            url.path = request.uri().path(),
            http.response.status_code = tracing::field::Empty,
        );
        let sent = Instant::now();
        let exchange = tokio::time::timeout(DEADLINE, self.exchange(request, streams)).instrument(span.clone());
        let result = match exchange.await {
            Ok(result) => result.map_err(|error| text::chain(&error)),
            Err(_) => Err(format!("no answer within {} s", DEADLINE.as_secs())),
        };
        let code = result.as_ref().map_or("<error>".to_owned(), |response| response.status().as_str().to_owned());
        let labels = [("code", code), ("host", self.host.clone()), ("method", method.as_str().to_owned())];
        self.requests.get_or_create(&labels).inc();
        // A server that is starting or stopping answers, but cannot serve yet.
        let unavailable = result.as_ref().is_ok_and(|response| [502, 503].contains(&response.status().as_u16()));
        if !unavailable {
            self.note_reachability(sent, result.as_ref().err());
        }
        let response = result.map_err(|cause| {
            ApiError::new(Class::Unreachable, format!("cannot reach the API server at {}: {cause}", self.host))
        })?;
        span.record("http.response.status_code", response.status().as_u16());
        if matches!(response.status().as_u16(), 401 | 403 | 429 | 500..) && self.is_recovering() {
            let message = format!("the API server at {} is starting, and answers {}", self.host, response.status());
            return Err(ApiError::new(Class::Unreachable, message));
        }
        self.log_warnings(&response);
        Ok(response)
    }

    async fn exchange(&self, request: Request<Body>, streams: bool) -> kube::Result<Response<Body>> {
        let response = self.client.send(request).await?;
        if streams {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Ok(Response::from_parts(head, body.collect_bytes().await?.into()))
    }

    /// Whether the API server was away a moment ago. One that has just started refuses requests until it knows its roles.
    pub(crate) fn is_recovering(&self) -> bool {
        *self.offline.borrow() || self.returned.lock().is_some_and(|then| then.elapsed() < RECOVERY)
    }

    /// Logs the start and the end of an outage, and nothing in between.
    fn note_reachability(&self, sent: Instant, failure: Option<&String>) {
        let mut changed = self.returned.lock();
        // A request that was under way at the last change says nothing newer.
        if changed.is_some_and(|then| sent < then) {
            return;
        }
        if self.offline.send_if_modified(|offline| std::mem::replace(offline, failure.is_some()) != *offline) {
            *changed = Some(Instant::now());
            match failure {
                Some(cause) => tracing::error!(
                    parent: None,
                    "cannot reach the API server at {}: {cause}. Check that the cluster is up and that KUBECONFIG \
                     names it. Retrying until it answers",
                    self.host
                ),
                None => tracing::info!(parent: None, "the API server answers again"),
            }
        }
    }

    /// Logs each `Warning` header once. They announce deprecated APIs and dropped fields.
    fn log_warnings(&self, response: &Response<Body>) {
        for warning in response.headers().get_all(http::header::WARNING) {
            let mut seen = self.warnings.lock();
            if seen.len() < REMEMBERED_WARNINGS && seen.insert(warning.as_bytes().to_vec()) {
                let text = String::from_utf8_lossy(warning.as_bytes());
                tracing::warn!("the API server warns: {}", text.trim_start_matches("299 - "));
            }
        }
    }
}

async fn read(body: Body) -> kube::Result<String> {
    let text = String::from_utf8(body.collect_bytes().await?.into());
    Ok(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_answer_does_not_end_an_outage() {
        let server = tower::service_fn(async |request: Request<Body>| {
            tokio::time::sleep(Duration::from_secs(if request.uri() == "/slow" { 2 } else { 1 })).await;
            if request.uri() == "/reset" { Err("reset") } else { Ok(Response::new(Body::empty())) }
        });
        let stack = Stack::new(kube::Client::new(server, "a"), String::new(), Vec::new(), Arc::default(), None);
        let get = |path| stack.send(Request::get(path).body(Body::empty()).unwrap(), Access::Anyone);
        let (slow, reset) = tokio::join!(get("/slow"), get("/reset"));
        assert!(slow.is_ok() && reset.is_err() && *stack.offline.borrow());
        get("/later").await.unwrap();
        assert!(!*stack.offline.borrow());
    }
}
