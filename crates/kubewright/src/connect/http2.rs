//! A few HTTP/2 connections that carry every request, with pings to show that they are alive.
//!
//! hyper's own pool has one connection, and queues what the server's limit on streams leaves no room for. The API
//! server allows 100, and a watch never gives its stream back.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use tower::BoxError;

pub(super) type Answer = UnsyncBoxBody<Bytes, BoxError>;

/// A connection that has been silent for this long gets a ping, and is dead if that goes unanswered for as long again.
const PING: Duration = Duration::from_secs(10);
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const HTTP2: &[u8] = b"h2";

pub(super) struct Pool {
    address: (String, u16),
    name: ServerName<'static>,
    tls: TlsConnector,
    connections: Mutex<Vec<Arc<Connection>>>,
    /// It is held while a connection is made, so that a thousand waiting requests make one and not a thousand.
    dialling: tokio::sync::Mutex<()>,
    is_spoken: OnceLock<bool>,
}

/// Each open stream holds a clone of its `Arc`, which is how they are counted.
struct Connection {
    sender: SendRequest<Body>,
    most_streams: usize,
    made_at: Instant,
}

impl Pool {
    pub(super) fn new(config: &Config) -> Result<Self, BoxError> {
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        let mut tls = config.rustls_client_config()?;
        tls.alpn_protocols = vec![HTTP2.to_vec(), b"http/1.1".to_vec()];
        Ok(Self {
            address: (host.to_owned(), config.cluster_url.port_u16().unwrap_or(443)),
            name: config
                .tls_server_name
                .as_deref()
                .unwrap_or(host)
                .to_owned()
                .try_into()?,
            tls: Arc::new(tls).into(),
            connections: Mutex::default(),
            dialling: tokio::sync::Mutex::default(),
            is_spoken: OnceLock::new(),
        })
    }

    /// Whether the server speaks HTTP/2. The first call makes a connection to find out.
    pub(super) async fn is_spoken(&self) -> Result<bool, BoxError> {
        match self.is_spoken.get() {
            Some(known) => Ok(*known),
            None => Ok(self.connection().await?.is_some()),
        }
    }

    pub(super) async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Answer>, BoxError> {
        let connection = self.connection().await?.ok_or("the server no longer speaks HTTP/2")?;
        let sent = connection.sender.clone().send_request(request).await;
        // The body keeps this, and so the connection, until its stream ends.
        let fail = move |error: hyper::Error| {
            self.connections.lock().retain(|other| !Arc::ptr_eq(other, &connection));
            BoxError::from(error)
        };
        match sent {
            Ok(response) => Ok(response.map(|body| body.map_err(fail).boxed_unsync())),
            Err(error) => Err(fail(error)),
        }
    }

    /// A retired connection gets no new request, and closes when its last one ends.
    pub(super) fn retire_those_from_before(&self, time: Instant) {
        self.connections.lock().retain(|connection| connection.made_at >= time);
    }

    /// One that has room for a stream. `None` if the server does not speak HTTP/2.
    async fn connection(&self) -> Result<Option<Arc<Connection>>, BoxError> {
        if let Some(connection) = self.with_room() {
            return Ok(Some(connection));
        }
        let _one_at_a_time = self.dialling.lock().await;
        if let Some(connection) = self.with_room() {
            return Ok(Some(connection));
        }
        if self.is_spoken.get() == Some(&false) {
            return Ok(None);
        }
        // Boxing keeps this rare and large future out of every request.
        let dialled = tokio::time::timeout(DIAL_TIMEOUT, Box::pin(self.dial())).await;
        let connection = dialled
            .map_err(|_| format!("no connection within {DIAL_TIMEOUT:?}"))??
            .map(Arc::new);
        self.is_spoken.get_or_init(|| connection.is_some());
        self.connections.lock().extend(connection.clone());
        Ok(connection)
    }

    /// The oldest is filled first, so that the others run empty and are closed when they are no longer needed.
    fn with_room(&self) -> Option<Arc<Connection>> {
        let streams = |connection: &Arc<Connection>| Arc::strong_count(connection) - 1;
        let mut connections = self.connections.lock();
        connections.retain(|connection| !connection.sender.is_closed());
        let place = connections.iter().position(|it| streams(it) < it.most_streams)?;
        let found = connections[place].clone();
        if place + 2 < connections.len() {
            connections.pop_if(|last| streams(last) == 0);
        }
        Some(found)
    }

    async fn dial(&self) -> Result<Option<Connection>, BoxError> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        let stream = self.tls.connect(self.name.clone(), socket).await?;
        if stream.get_ref().1.alpn_protocol() != Some(HTTP2) {
            return Ok(None);
        }
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING)
            .keep_alive_timeout(PING)
            .keep_alive_while_idle(true)
            .initial_max_send_streams(0);
        let (sender, driver) = builder.handshake(TokioIo::new(stream)).await?;
        // The limit comes in the server's first frame, and hyper has no way to wait for that.
        while driver.current_max_send_streams() == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let most_streams = driver.current_max_send_streams();
        tokio::spawn(driver);
        Ok(Some(Connection {
            sender,
            most_streams,
            made_at: Instant::now(),
        }))
    }
}
