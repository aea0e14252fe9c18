//! The client that the harness gives the operator. Its requests go to the store, or to the simulated containers.

use std::sync::Arc;

use http::Request;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use parking_lot::Mutex;

use crate::{Containers, Result};
use kubewright::internal::store::{NAMESPACE, Query, Store};
use kubewright::internal::{StoreResponse, respond};
use kubewright_plane::stand_ins::kubelet;

#[derive(Default)]
pub(super) struct Backend {
    pub(super) store: Mutex<Store>,
    pub(super) containers: Mutex<Containers>,
}

impl Backend {
    pub(super) fn client(self: Arc<Self>) -> kube::Client {
        let service = tower::service_fn(move |request| self.clone().answer(request));
        kube::Client::new(service, NAMESPACE)
    }

    async fn answer(self: Arc<Self>, mut request: Request<Body>) -> Result<StoreResponse> {
        let query: Query = serde_urlencoded::from_str(request.uri().query().unwrap_or_default())?;
        if let Some(route) = self.kubelet_route(request.uri().path(), &query) {
            *request.uri_mut() = format!("{route}?{}", request.uri().query().unwrap_or_default()).parse()?;
            return self.ask_containers(request).await;
        }
        respond(&self.store, request).await.map_err(anyhow::Error::from_boxed)
    }

    /// Where the API server would send an `exec` or a request for the log, if the pod exists.
    fn kubelet_route(&self, path: &str, query: &Query) -> Option<String> {
        let (pod, route) = match path.rsplit_once('/')? {
            (pod, "exec") => (pod, "exec"),
            (pod, "log") => (pod, "containerLogs"),
            _ => return None,
        };
        let pod = self.store.lock().get(pod)?;
        let first = pod["spec"]["containers"][0]["name"].as_str().unwrap_or_default();
        let container = query.get("container").map_or(first, String::as_str);
        let (namespace, name) = (
            pod["metadata"]["namespace"].as_str()?,
            pod["metadata"]["name"].as_str()?,
        );
        Some(format!("/{route}/{namespace}/{name}/{container}"))
    }

    /// An `exec` takes its connection over, so it needs a real one, even if that is in memory.
    async fn ask_containers(&self, request: Request<Body>) -> Result<StoreResponse> {
        let (ours, theirs) = tokio::io::duplex(64 * 1024);
        tokio::spawn(kubelet::serve(theirs, self.containers.lock().clone(), None));
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(ours)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request).await?.map(BodyExt::boxed_unsync))
    }
}
