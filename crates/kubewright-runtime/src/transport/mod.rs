//! The one path to an API server: dry run, grant check, fence, retries, deadline, metrics and tracing.
//!
//! The transport knows requests and responses. It knows nothing of caches, and of the Lease only what its fence says.

mod attributes;
mod dry_run;
mod failure;
mod health;
mod list_reader;
mod page;
mod policy;
mod reachability;
mod retry;
mod secrets;
#[cfg(test)]
mod tests;
mod traffic;
mod waiting;
mod warnings;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use http::{Request, Response, StatusCode};
use kube::client::Body;
use kube::core::{Status, request};
use kubewright_internal::description::{Rule, user_agent};
use serde_json::json;
use tokio::time::Instant;

use self::attributes::Attributes;
pub(crate) use self::failure::describe_failure;
use self::health::{Readyz, ServerHealth};
pub(crate) use self::page::{Listing, Pager};
pub(crate) use self::policy::{Access, Fence, Policy, Writes};
pub(crate) use self::reachability::{LinkState, Reachability};
use self::retry::Retries;
use self::traffic::{NO_ANSWER, Traffic};
pub(crate) use self::waiting::{announce_long_wait, announce_wait_elsewhere, on_long_wait};
use self::warnings::Warnings;
use self::wire::{Silence, Wire};
use crate::model::{ApiError, Effect, ErrorClass, qualify};

/// This is above the API server's own limits for a write, whose webhooks may take 30 s.
const DEADLINE: Duration = Duration::from_secs(40);
/// A watch starts as soon as it has got through the server's queue, which takes 15 s at most.
const WATCH_DEADLINE: Duration = Duration::from_secs(20);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);

/// What kube's request builders return.
pub(crate) type BuiltRequest = Result<Request<Vec<u8>>, request::Error>;

pub(crate) struct Transport {
    pub(crate) wire: Wire,
    user_agent: Option<HeaderValue>,
    /// A request that none of these covers is refused before it is sent.
    rules: Arc<[Rule]>,
    pub(crate) policy: Policy,
    pub(crate) health: ServerHealth,
    warnings: Warnings,
    /// Set for a site.
    reachability: Option<Arc<Reachability>>,
}

/// Marks a request whose caller reads the answer piece by piece, and keeps its own time for that.
#[derive(Clone)]
struct Streamed;

impl Transport {
    /// `host` is the API server's address, for messages and metrics.
    pub(crate) fn new(
        client: kube::Client,
        host: String,
        operator: &str,
        rules: Vec<Rule>,
        policy: Policy,
    ) -> Arc<Self> {
        Arc::new(Self {
            health: ServerHealth::new(host.clone()),
            wire: Wire::new(client, Traffic::new(host)),
            user_agent: user_agent(operator).try_into().ok(),
            rules: rules.into(),
            policy,
            warnings: Warnings::default(),
            reachability: None,
        })
    }

    /// The transport to a site. It has this one's fence and dry run, and its requests are counted under `host`.
    pub(crate) fn to_site(
        &self,
        client: kube::Client,
        host: &str,
        rules: Arc<[Rule]>,
        reachability: Option<Arc<Reachability>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            health: ServerHealth::silent(host.to_owned()),
            wire: Wire::new(client, self.wire.traffic.to_host(host)),
            user_agent: self.user_agent.clone(),
            rules,
            policy: self.policy.clone(),
            warnings: Warnings::default(),
            reachability,
        })
    }

    /// A kube client whose requests go through this transport.
    pub(crate) fn client(self: &Arc<Self>, access: Access) -> kube::Client {
        let transport = self.clone();
        let service = tower::service_fn(move |request| {
            let transport = transport.clone();
            async move { transport.send(request, access).await }
        });
        kube::Client::new(service, self.wire.default_namespace())
    }

    /// A successful answer, as soon as it begins.
    pub(crate) async fn stream(&self, mut request: BuiltRequest, access: Access) -> kube::Result<Response<Body>> {
        if let Ok(request) = &mut request {
            request.extensions_mut().insert(Streamed);
        }
        self.success(request, access).await
    }

    /// The text of a successful answer.
    pub(crate) async fn text(&self, request: BuiltRequest, access: Access) -> kube::Result<String> {
        read(self.success(request, access).await?.into_body()).await
    }

    async fn success(&self, request: BuiltRequest, access: Access) -> kube::Result<Response<Body>> {
        let request = request.map_err(kube::Error::BuildRequest)?.map(Into::into);
        let response = self.send(request, access).await;
        let response = response.map_err(|error| kube::Error::Service(error.into()))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let retry_after = retry::retry_after(&response);
        let (head, body) = response.into_parts();
        let text = tokio::time::timeout(DEADLINE, read(body))
            .await
            .unwrap_or(Ok(String::new()))?;
        let mut status = serde_json::from_str::<Status>(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
        // A refusal by the server's flow control is plain text, so only its header has the delay.
        if let Some(delay) = retry_after {
            let mut details = json!(status.details);
            details["retryAfterSeconds"] = delay.as_secs().into();
            status.details = serde_json::from_value(details).ok();
        }
        Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()))
    }

    async fn send(&self, request: Request<Body>, access: Access) -> Result<Response<Body>, ApiError> {
        let is_a_trial = request.uri().query().is_some_and(|query| query.contains("dryRun="));
        let mut request = match self.policy.writes {
            Writes::Stored => request,
            Writes::DryRun => dry_run::rewrite(request).await?,
        };
        self.sign(&mut request);
        let attributes = Attributes::of(request.method(), request.uri());
        if let Some(attributes) = &attributes {
            self.check_grants(attributes)?;
        }
        if access == Access::Author
            && !request.method().is_safe()
            && !is_a_trial
            && let Some(journal) = &self.policy.journal
        {
            journal.note(Effect::Request {
                line: format!("{} {}", request.method(), request.uri().path()),
                verb: attributes.as_ref().map_or("", |it| it.verb),
                resource: attributes.map(|it| qualify(&it.resource, it.group)).unwrap_or_default(),
            });
        }
        let has_secrets = access == Access::Author && secrets::are_in(&request);
        let sending = async {
            if !has_secrets {
                return self.send_with_retries(request, access).await;
            }
            // Boxing keeps this future out of every other request.
            Box::pin(secrets::masking(request, |request| {
                self.send_with_retries(request, access)
            }))
            .await
        };
        let answer = tokio::select! {
            biased;
            answer = sending => answer,
            never = waiting::announce_long_wait() => never,
            error = self.lifeline_cut() => Err(error),
        };
        if let Some(reachability) = &self.reachability
            && !answer.as_ref().is_ok_and(|it| it.status() != StatusCode::UNAUTHORIZED)
        {
            reachability.question();
        }
        answer
    }

    async fn lifeline_cut(&self) -> ApiError {
        match &self.reachability {
            // Boxing keeps this future out of the requests to our own cluster.
            Some(reachability) => Box::pin(reachability.cut()).await,
            None => std::future::pending().await,
        }
    }

    async fn send_with_retries(&self, request: Request<Body>, access: Access) -> Result<Response<Body>, ApiError> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await;
        let body =
            body.map_err(|error| ApiError::new(ErrorClass::Misuse, format!("cannot read the request: {error}")))?;
        let attributes = Attributes::of(&head.method, &head.uri);
        let is_watch = attributes.as_ref().is_some_and(|it| it.verb == "watch");
        let streams = head.extensions.get::<Streamed>().is_some() || attributes.is_some_and(|it| it.streams());
        let deadline = if is_watch { WATCH_DEADLINE } else { DEADLINE };
        // Each of our own writes is guarded, so it cannot take effect twice. An author's may.
        let may_repeat = head.method.is_safe() || access != Access::Author;
        let mut retries = Retries::default();
        loop {
            if !head.method.is_safe() && access != Access::AnyReplica && !self.policy.fence.may_write() {
                return Err(ApiError::new(
                    ErrorClass::NotLeader,
                    "this replica does not hold the Lease",
                ));
            }
            let sent = Instant::now();
            let request = Request::from_parts(head.clone(), body.clone());
            let response = match self.wire.exchange(request, streams, deadline).await {
                Ok(response) => response,
                Err(silence) => {
                    self.diagnose().await?;
                    if matches!(silence, Silence::Broken(_)) && may_repeat && retries.after_break() {
                        self.wire.traffic.count_retry(&head.method, NO_ANSWER);
                        continue;
                    }
                    return Err(ApiError::new(ErrorClass::Unanswered, silence.to_string()));
                }
            };
            self.warnings.log(response.headers());
            // A watch is served from memory even while the server's store is down, so it proves little.
            if response.status().is_success() && (!is_watch || self.health.is_offline()) {
                self.health.served(sent);
            }
            match retries.after_answer(&response) {
                // A timeout leaves it open whether the request was carried out.
                Some(pause) if may_repeat || response.status() != StatusCode::GATEWAY_TIMEOUT => {
                    self.wire.traffic.count_retry(&head.method, response.status().as_str());
                    tokio::time::sleep(pause).await;
                }
                _ => {
                    let status = response.status();
                    let is_in_doubt = self.may_come_from_a_starting_server(status);
                    let response = self.unless_outage(response).await?;
                    // The server is ready now, but it may not have been when it answered.
                    if !(is_in_doubt && retries.after_start(status)) {
                        return Ok(response);
                    }
                    self.wire.traffic.count_retry(&head.method, status.as_str());
                }
            }
        }
    }

    /// Such a server forbids everything until it has read its roles, even if it has just served another request.
    fn may_come_from_a_starting_server(&self, status: StatusCode) -> bool {
        match status {
            StatusCode::FORBIDDEN => self.health.is_recovering(),
            _ => status.is_client_error() && self.health.is_offline(),
        }
    }

    /// A server that is starting or stopping refuses requests that it would otherwise serve.
    async fn unless_outage(&self, response: Response<Body>) -> Result<Response<Body>, ApiError> {
        let status = response.status();
        let may_be_starting = self.may_come_from_a_starting_server(status);
        if status.is_server_error() || may_be_starting {
            self.diagnose().await?;
        }
        if status != StatusCode::FORBIDDEN {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let text = read(body).await.unwrap_or_default();
        if text.contains("cannot find RESTMapping") {
            // Its admission learns of a CRD some seconds after the rest of it, which says nothing about the Target.
            let message = "the API server does not know the owner's kind yet, as one of the two is new";
            let class = if may_be_starting {
                ErrorClass::Unreachable
            } else {
                ErrorClass::Outdated
            };
            return Err(ApiError::new(class, message));
        }
        Ok(Response::from_parts(head, text.into_bytes().into()))
    }

    /// Fails if the server as a whole does not answer.
    async fn diagnose(&self) -> Result<(), ApiError> {
        let probe = async {
            let mut request = Request::default();
            *request.uri_mut() = http::Uri::from_static("/readyz");
            self.sign(&mut request);
            match self.wire.exchange(request, false, PROBE_DEADLINE).await {
                Ok(response) if response.status().is_server_error() => Readyz::NotReady(response.status()),
                Ok(response) if response.status() == StatusCode::FORBIDDEN => Readyz::Forbidden,
                Ok(_) => Readyz::Serving,
                Err(silence) => Readyz::Unanswered(silence.to_string()),
            }
        };
        // Boxing keeps this rare and large future out of every request.
        Box::pin(self.health.diagnose(probe)).await
    }

    fn sign<B>(&self, request: &mut Request<B>) {
        if let Some(user_agent) = &self.user_agent {
            request.headers_mut().entry(USER_AGENT).or_insert(user_agent.clone());
        }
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
        Err(ApiError::new(ErrorClass::Misuse, message))
    }
}

async fn read(body: Body) -> kube::Result<String> {
    Ok(String::from_utf8_lossy(&body.collect_bytes().await?).into_owned())
}
