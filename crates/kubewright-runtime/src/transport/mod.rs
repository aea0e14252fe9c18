//! The one path to an API server: dry run, grant check, fence, deadline, metrics and tracing.
//!
//! The transport knows requests and responses. It knows nothing of caches, and of the Lease only what its fence says.

mod attributes;
mod dry_run;
mod failure;
mod health;
mod page;
mod policy;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response};
use kube::client::Body;
use kube::core::{Status, request};
use kubewright_internal::description::Rule;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::time::Instant;
use tracing::Instrument;

use self::attributes::Attributes;
pub(crate) use self::failure::describe_failure;
use self::health::Health;
pub(crate) use self::page::{Page, Pager};
pub(crate) use self::policy::{Access, Fence, Policy, Writes};
use self::warnings::Warnings;
use crate::model::{ApiError, Class, Effect, qualify, text};

/// This is above the API server's own limits for a write, whose webhooks may take 30 s.
const DEADLINE: Duration = Duration::from_secs(40);

/// What kube's request builders return.
pub(crate) type BuiltRequest = Result<Request<Vec<u8>>, request::Error>;

pub(crate) struct Transport {
    client: kube::Client,
    /// The API server's address, for messages and metrics.
    host: String,
    /// A request that none of these covers is refused before it is sent.
    rules: Vec<Rule>,
    pub(crate) policy: Policy,
    pub(crate) health: Health,
    warnings: Warnings,
    /// By status code, host and method.
    pub(crate) requests: Family<[(&'static str, String); 3], Counter>,
}

impl Transport {
    pub(crate) fn new(client: kube::Client, host: String, rules: Vec<Rule>, policy: Policy) -> Arc<Self> {
        Arc::new(Self {
            client,
            health: Health::new(host.clone()),
            host,
            rules,
            policy,
            warnings: Warnings::default(),
            requests: Family::default(),
        })
    }

    /// A kube client whose requests go through this transport.
    pub(crate) fn client(self: &Arc<Self>, access: Access) -> kube::Client {
        let transport = self.clone();
        let service = tower::service_fn(move |request| {
            let transport = transport.clone();
            async move { transport.send(request, access).await }
        });
        kube::Client::new(service, self.client.default_namespace())
    }

    /// The body of a successful answer.
    pub(crate) async fn body(&self, request: BuiltRequest, access: Access) -> kube::Result<Body> {
        let request = request.map_err(kube::Error::BuildRequest)?.map(Into::into);
        let response = self
            .send(request, access)
            .await
            .map_err(|error| kube::Error::Service(error.into()))?;
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let text = tokio::time::timeout(DEADLINE, read(body))
            .await
            .unwrap_or(Ok(String::new()))?;
        let status = serde_json::from_str::<Status>(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
        Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()))
    }

    /// The text of a successful answer.
    pub(crate) async fn text(&self, request: BuiltRequest, access: Access) -> kube::Result<String> {
        read(self.body(request, access).await?).await
    }

    async fn send(&self, request: Request<Body>, access: Access) -> Result<Response<Body>, ApiError> {
        let request = match self.policy.writes {
            Writes::Stored => request,
            Writes::DryRun => dry_run::rewrite(request).await?,
        };
        let method = request.method().clone();
        let attributes = Attributes::of(&method, request.uri());
        if let Some(attributes) = &attributes {
            self.check_grants(attributes)?;
        }
        if !method.is_safe() {
            self.admit_write(&request, access)?;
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
        let response = match exchange.await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Err(self.unanswered(&method, sent, &text::chain(&error))),
            Err(_) => {
                return Err(self.unanswered(&method, sent, &format!("no answer within {} s", DEADLINE.as_secs())));
            }
        };
        span.record("http.response.status_code", response.status().as_u16());
        self.count(&method, response.status().as_str());
        self.health.answered(sent, response.status())?;
        self.warnings.log(response.headers());
        Ok(response)
    }

    /// A missing grant is refused here, so that it shows under an administrator's kubeconfig too.
    fn check_grants(&self, Attributes { verb, group, resource }: &Attributes<'_>) -> Result<(), ApiError> {
        if self.rules.iter().any(|rule| rule.covers(verb, group, resource)) {
            return Ok(());
        }
        let message = format!(
            "no handle grants `{verb}` on {}; declare it in setup",
            qualify(resource, group)
        );
        Err(ApiError::new(Class::Misuse, message))
    }

    fn admit_write(&self, request: &Request<Body>, access: Access) -> Result<(), ApiError> {
        if access == Access::Author
            && let Some(journal) = &self.policy.journal
        {
            journal.note(Effect::Request(format!(
                "{} {}",
                request.method(),
                request.uri().path()
            )));
        }
        if access == Access::AnyReplica || self.policy.fence.may_write() {
            return Ok(());
        }
        Err(ApiError::new(Class::NotLeader, "this replica does not hold the Lease"))
    }

    /// Unless the response `streams`, its whole body is read here, so that the deadline covers it.
    async fn exchange(&self, request: Request<Body>, streams: bool) -> kube::Result<Response<Body>> {
        let response = self.client.send(request).await?;
        if streams {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Ok(Response::from_parts(head, body.collect_bytes().await?.into()))
    }

    fn unanswered(&self, method: &Method, sent: Instant, cause: &str) -> ApiError {
        self.count(method, "<error>");
        self.health.unanswered(sent, cause)
    }

    fn count(&self, method: &Method, code: &str) {
        let labels = [
            ("code", code.to_owned()),
            ("host", self.host.clone()),
            ("method", method.as_str().to_owned()),
        ];
        self.requests.get_or_create(&labels).inc();
    }
}

async fn read(body: Body) -> kube::Result<String> {
    Ok(String::from_utf8_lossy(&body.collect_bytes().await?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_answer_does_not_end_an_outage() {
        let server = tower::service_fn(async |request: Request<Body>| {
            tokio::time::sleep(Duration::from_secs(if request.uri() == "/slow" { 2 } else { 1 })).await;
            if request.uri() == "/reset" {
                Err("reset")
            } else {
                Ok(Response::new(Body::empty()))
            }
        });
        let transport = Transport::new(
            kube::Client::new(server, "a"),
            String::new(),
            Vec::new(),
            Policy::simulated(),
        );
        let offline = transport.health.offline();
        let get = |path| transport.send(Request::get(path).body(Body::empty()).unwrap(), Access::AnyReplica);
        let (slow, reset) = tokio::join!(get("/slow"), get("/reset"));
        assert!(slow.is_ok() && reset.is_err() && *offline.borrow());
        get("/later").await.unwrap();
        assert!(!*offline.borrow());
    }
}
