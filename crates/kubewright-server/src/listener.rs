use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, header};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::Certificate;

/// For the TLS handshake, and again for the first request's headers.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// Above the API server's 90 s, so that it is the one to close an idle connection and never races with us.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// For the requests that are under way when the listener closes.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
/// Each connection has buffers, so both they and their number are limited. Further callers wait in the kernel.
const BUFFER: usize = 32 << 10;
const MOST_CONNECTIONS: usize = 512;

/// An HTTP or HTTPS listener that cuts off slow clients and shuts down without failing a request.
#[must_use]
pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    linger: Duration,
}

#[derive(Clone, Default)]
struct Phases {
    lingering: CancellationToken,
    closing: CancellationToken,
}

impl Phases {
    /// In a crowd, a connection is closed after its first answer, so that idle ones cannot take every place.
    fn for_connection(&self, others: usize) -> Self {
        let lingering = self.lingering.child_token();
        if others >= MOST_CONNECTIONS / 2 {
            lingering.cancel();
        }
        Self {
            lingering,
            closing: self.closing.clone(),
        }
    }
}

impl Listener {
    /// Listens on `address`. `[::]` takes IPv4 too, and falls back to it on a host without IPv6.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = match TcpListener::bind(address).await {
            Err(error)
                if address.is_ipv6() && address.ip().is_unspecified() && error.kind() != io::ErrorKind::AddrInUse =>
            {
                TcpListener::bind((std::net::Ipv4Addr::UNSPECIFIED, address.port())).await?
            }
            result => result?,
        };
        Ok(Self {
            socket,
            tls: None,
            linger: Duration::ZERO,
        })
    }

    /// Serves HTTPS with whatever `certificate` holds at each handshake.
    pub fn tls(mut self, certificate: &Certificate) -> io::Result<Self> {
        self.tls = Some(Arc::new(certificate.server_config().map_err(io::Error::other)?).into());
        Ok(self)
    }

    /// Keeps serving for this long after `shutdown`, while a Service stops routing to the pod. Meanwhile each response
    /// closes its connection, so that callers move to another replica.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.linger = linger;
        self
    }

    /// Serves `router` until `shutdown` completes.
    pub async fn serve(self, router: Router, shutdown: impl Future<Output = ()>) {
        let phases = Phases::default();
        let mut over = pin!(async {
            shutdown.await;
            phases.lingering.cancel();
            sleep(self.linger).await;
        });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = &mut over => break,
                Some(_) = connections.join_next() => {}
                accepted = self.socket.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        let phases = phases.for_connection(connections.len());
                        connections.spawn(greet(stream, self.tls.clone(), router.clone(), phases));
                    }
                    // Most likely out of file descriptors, which closing connections will cure.
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(Duration::from_millis(250)).await;
                    }
                },
            }
        }
        drop(self.socket);
        phases.closing.cancel();
        let _ = timeout(CLOSE_TIMEOUT, async {
            while connections.join_next().await.is_some() {}
        })
        .await;
    }
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, phases: Phases) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else {
        return converse(stream, router, phases).await;
    };
    match timeout(GREETING_TIMEOUT, tls.accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, router, phases).await,
        Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
        Err(_) => {}
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router, phases: Phases) {
    let spoke = AtomicBool::new(false);
    let service = hyper::service::service_fn(|request| {
        spoke.store(true, Ordering::Relaxed);
        let router = router.clone();
        let lingering = phases.lingering.clone();
        async move {
            let mut response = router.oneshot(request).await?;
            if lingering.is_cancelled() {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, std::convert::Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(BUFFER);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let silent = async {
        sleep(GREETING_TIMEOUT).await;
        if spoke.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = &mut connection => {}
        () = silent => {}
        () = phases.closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
