//! One request and its answer, with nothing decided.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Request, Response, Version};
use kube::client::Body;
use tokio::time::Instant;
use tokio_util::bytes::Bytes;
use tracing::Instrument;

use super::traffic::{NO_ANSWER, Traffic};
use crate::model::text;

pub(crate) struct Wire {
    client: kube::Client,
    /// It answers each request with that request's body. See `unrepeatable`.
    echo: kube::Client,
    is_http2: AtomicBool,
    pub(crate) traffic: Traffic,
}

/// Why a request got no answer.
pub(super) enum Silence {
    Broken(String),
    TimedOut(Duration),
}

impl std::fmt::Display for Silence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Broken(cause) => f.write_str(cause),
            Self::TimedOut(deadline) => write!(f, "no answer within {} s", deadline.as_secs()),
        }
    }
}

impl Wire {
    pub(super) fn new(client: kube::Client, traffic: Traffic) -> Self {
        let echo = async |request: Request<Body>| Ok::<_, Infallible>(Response::new(request.into_body()));
        Self {
            client,
            echo: kube::Client::new(tower::service_fn(echo), ""),
            is_http2: AtomicBool::new(false),
            traffic,
        }
    }

    /// The client below the transport, for another transport to be put on.
    pub(crate) fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub(super) fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Whether the latest answer came over HTTP/2, whose pings find a dead connection.
    pub(crate) fn is_http2(&self) -> bool {
        self.is_http2.load(Ordering::Relaxed)
    }

    /// A successful answer that `streams` is returned as soon as it begins. Any other is read here, within the deadline.
    pub(super) async fn exchange(
        &self,
        request: Request<Bytes>,
        streams: bool,
        deadline: Duration,
    ) -> Result<Response<Body>, Silence> {
        let method = request.method().clone();
        let size = request.body().len();
        let sent = Instant::now();
        let span = tracing::info_span!(
            target: "kubewright_requests",
            "request",
            otel.kind = "client",
            http.request.method = method.as_str(),
            url.path = request.uri().path(),
            http.response.status_code = tracing::field::Empty,
        );
        let exchange =
            tokio::time::timeout(deadline, self.send(request.map(Body::from), streams)).instrument(span.clone());
        let silence = match exchange.await {
            Ok(Ok(response)) => {
                span.record("http.response.status_code", response.status().as_u16());
                self.traffic
                    .count(&method, response.status().as_str(), size, sent.elapsed());
                self.is_http2
                    .store(response.version() == Version::HTTP_2, Ordering::Relaxed);
                return Ok(response);
            }
            Ok(Err(error)) => Silence::Broken(text::chain(&error)),
            Err(_) => Silence::TimedOut(deadline),
        };
        self.traffic.count(&method, NO_ANSWER, size, sent.elapsed());
        Err(silence)
    }

    async fn send(&self, request: Request<Body>, streams: bool) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let method = head.method.clone();
        let request = Request::from_parts(head, self.unrepeatable(body).await?);
        let response = self.client.send(request).await?;
        if streams && !response.status().is_client_error() && !response.status().is_server_error() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.collect_bytes().await?;
        self.traffic.count_response(&method, body.len());
        Ok(Response::from_parts(head, body.into()))
    }

    /// A client that a program passes in has kube's own retries on by default, and those would skip the fence and the
    /// metrics. kube retries only a body that it can clone, and the one way to make another is to get it as a response.
    async fn unrepeatable(&self, body: Body) -> kube::Result<Body> {
        Ok(self.echo.send(Request::new(body)).await?.into_body())
    }
}
