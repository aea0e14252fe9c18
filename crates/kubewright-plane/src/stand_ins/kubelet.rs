//! The kubelet's routes for `exec` and `logs`, answered by a test's [`Containers`].

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use futures::{SinkExt, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Message, Role};

use super::containers::{ContainerCall, Containers};
use super::{NODE, StandIns, node};
use crate::{Result, objects};

/// The API server would otherwise translate a WebSocket into SPDY, which this stand-in does not speak.
pub const API_SERVER_FLAG: &str = "--feature-gates=TranslateStreamCloseWebsocketRequests=false";

/// Each message starts with the number of its channel.
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;

/// Listens on loopback with the API server's own certificate, and gives the simulated node that address.
pub async fn start(client: Client, keys: &Path, stand_ins: &StandIns, containers: Containers) -> Result<()> {
    let certificate = CertificateDer::from_pem_file(keys.join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(keys.join("tls.key"))?;
    // Making the cluster's client has installed one.
    let provider = CryptoProvider::get_default().context("rustls has no provider")?.clone();
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate], key)?));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr()?.port()}},
    }});
    let pods = client.clone();
    stand_ins.tasks.lock().spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(stream) = tls.accept(stream).await {
                tokio::spawn(serve(stream, containers.clone(), Some(pods.clone())));
            }
        }
    });
    objects::apply(&client, &node(), "").await?;
    Api::<Node>::all(client)
        .patch_status(NODE, &PatchParams::default(), &Patch::Merge(status))
        .await?;
    Ok(())
}

/// Answers the requests of one connection. `cluster` is where the pods are, if there is one.
pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    containers: Containers,
    cluster: Option<Client>,
) {
    let service = hyper::service::service_fn(|request| async {
        let response = answer(request, &containers, cluster.clone())
            .await
            .unwrap_or_else(|error| {
                let mut refusal = Response::new(Full::from(error.to_string()));
                *refusal.status_mut() = StatusCode::BAD_REQUEST;
                refusal
            });
        Ok::<_, Infallible>(response)
    });
    let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    // A caller that has gone needs no answer.
    let _ = connection.with_upgrades().await;
}

async fn answer(
    request: Request<Incoming>,
    containers: &Containers,
    cluster: Option<Client>,
) -> Result<Response<Full<Bytes>>> {
    let segments: Vec<&str> = request.uri().path().split('/').collect();
    let ["", route @ ("exec" | "containerLogs"), namespace, pod, container] = segments[..] else {
        anyhow::bail!("simulated containers answer only exec and logs");
    };
    let query: Vec<(String, String)> = serde_urlencoded::from_str(request.uri().query().unwrap_or_default())?;
    let command = query.into_iter().filter(|(name, _)| name == "command");
    let pod_uid = match cluster {
        Some(client) => {
            Api::<Pod>::namespaced(client, namespace)
                .get_metadata(pod)
                .await?
                .metadata
                .uid
        }
        None => None,
    };
    let call = ContainerCall {
        pod_uid: pod_uid.unwrap_or_default(),
        namespace: namespace.to_owned(),
        pod: pod.to_owned(),
        container: container.to_owned(),
        command: command.map(|(_, word)| word).collect(),
    };
    if route == "containerLogs" {
        let log = containers.logs.as_ref().map(|log| log(&call));
        return Ok(Response::new(log.unwrap_or_default().into()));
    }
    let headers = request.headers();
    let (Some(key), Some(protocols)) = (headers.get(SEC_WEBSOCKET_KEY), headers.get(SEC_WEBSOCKET_PROTOCOL)) else {
        anyhow::bail!("simulated containers take exec only over a WebSocket");
    };
    let response = Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes()))
        .header(
            SEC_WEBSOCKET_PROTOCOL,
            protocols.to_str()?.split(',').next().unwrap_or_default(),
        )
        .body(Full::default())?;
    let result = match &containers.exec {
        Some(run) => run(&call),
        None => Err("no command is simulated; give `Containers::exec` a function".to_owned()),
    };
    tokio::spawn(send_result(request, call, result));
    Ok(response)
}

async fn send_result(request: Request<Incoming>, call: ContainerCall, result: Result<String, String>) -> Result<()> {
    let stream = TokioIo::new(hyper::upgrade::on(request).await?);
    let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
    let failure = json!({
        "status": "Failure",
        "reason": "NonZeroExitCode",
        // containerd repeats the arguments too, so a test can see whether a secret among them would reach a log.
        "message": format!("command terminated with exit code 1: error executing command [{}]", call.command.join(" ")),
        "details": {"causes": [{"reason": "ExitCode", "message": "1"}]},
    });
    let (channel, text, status) = match result {
        Ok(output) => (STDOUT, output, json!({"status": "Success"})),
        Err(error) => (STDERR, error, failure),
    };
    for (channel, text) in [(channel, text), (STATUS, status.to_string())] {
        socket
            .send(Message::binary([&[channel], text.as_bytes()].concat()))
            .await?;
    }
    // kubectl takes a close with no code for a failure.
    let normal = CloseFrame {
        code: CloseCode::Normal,
        reason: "".into(),
    };
    socket.close(Some(normal)).await?;
    // Hanging up before the caller has would reset the connection, and it might lose the result.
    while let Some(Ok(_)) = socket.next().await {}
    Ok(())
}
