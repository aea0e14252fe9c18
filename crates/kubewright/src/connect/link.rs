//! The way to the API server with one set of credentials: HTTP/2 where that can be had, and else kube's own client.

use std::sync::Arc;
use std::time::Duration;

use http::header::UPGRADE;
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::http2::{Answer, Pool};
use super::settings::first_line;

/// A request that is given up after this long may have gone into a dead connection.
const SUSPICIOUS: Duration = Duration::from_secs(2);

pub(super) struct Link {
    pub(super) config: Config,
    /// `None` behind a proxy, and without TLS.
    http2: Option<Http2>,
    /// It is made when it is first needed, and made again to be rid of its idle connections.
    http1: Mutex<Arc<OnceCell<Client>>>,
}

struct Http2 {
    pool: Arc<Pool>,
    /// The pool, behind kube's layers for the address, the credentials and impersonation.
    service: BoxCloneSyncService<Request<Body>, Response<Answer>, BoxError>,
}

impl Link {
    pub(super) async fn new(config: Config) -> Result<Self, String> {
        let can_be_http2 = config.proxy_url.is_none() && config.cluster_url.scheme_str() == Some("https");
        let mut link = Self {
            config,
            http2: None,
            http1: Mutex::default(),
        };
        if can_be_http2 {
            link.http2 = Some(link.build(Http2::new).await?);
        } else {
            link.http1().await?;
        }
        Ok(link)
    }

    /// Building a client can run a credential plugin, which blocks.
    async fn build<T: Send + 'static>(&self, build: fn(Config) -> Result<T, BoxError>) -> Result<T, String> {
        let config = self.config.clone();
        match tokio::task::spawn_blocking(move || build(config)).await {
            Ok(built) => built.map_err(first_line),
            // kube panics on that.
            Err(_) => Err("the token holds a line break, or another sign that HTTP does not allow".to_owned()),
        }
    }

    async fn http1(&self) -> Result<Client, String> {
        let cell = self.http1.lock().clone();
        let build = || self.build(|config| Ok(Client::try_from(config)?));
        cell.get_or_try_init(build).await.cloned()
    }

    pub(super) async fn send(&self, request: Request<Body>) -> Result<Response<Answer>, BoxError> {
        let mut unanswered = Unanswered {
            link: self,
            since: Some(Instant::now()),
        };
        let result = self.send_by_best_protocol(request).await;
        unanswered.since = None;
        result
    }

    async fn send_by_best_protocol(&self, request: Request<Body>) -> Result<Response<Answer>, BoxError> {
        // `exec` and its like turn the connection into a WebSocket, which needs HTTP/1.
        if let Some(http2) = self.http2.as_ref().filter(|_| !request.headers().contains_key(UPGRADE))
            && http2.pool.is_spoken().await?
        {
            return http2.service.clone().oneshot(request).await;
        }
        let response = self.http1().await?.send(request).await?;
        Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
    }
}

impl Http2 {
    fn new(config: Config) -> Result<Self, BoxError> {
        let pool = Arc::new(Pool::new(&config)?);
        let inner = pool.clone();
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(move |request| inner.clone().send(request));
        Ok(Self {
            pool,
            service: BoxCloneSyncService::new(service),
        })
    }
}

/// Has new requests use new connections if one is given up unanswered. A ping would find the fault too, but not before
/// the Lease is lost.
struct Unanswered<'a> {
    link: &'a Link,
    /// `None` once there is an answer.
    since: Option<Instant>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let Some(since) = self.since.filter(|since| since.elapsed() >= SUSPICIOUS) else {
            return;
        };
        if let Some(http2) = &self.link.http2 {
            http2.pool.retire_those_from_before(since + SUSPICIOUS);
        }
        *self.link.http1.lock() = Arc::default();
    }
}
