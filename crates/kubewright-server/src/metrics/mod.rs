//! `/metrics`.

pub(crate) mod auth;
mod process;

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use kubewright_internal::description::METRICS_PATH;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

/// Serves `registry` and the standard process metrics at `/metrics`, in Prometheus's text format.
pub fn metrics_router(mut registry: Registry) -> Router {
    registry.register_collector(Box::new(process::Process));
    let registry = Arc::new(registry);
    let scrape = async move || {
        // Collectors walk the caches, which takes a while in a large cluster.
        let encoded = tokio::task::spawn_blocking(move || {
            let mut text = String::new();
            prometheus_text::encode(&mut text, &registry).map(|()| text)
        });
        match encoded.await {
            Ok(Ok(text)) => Ok((
                [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
                text,
            )),
            _ => Err((StatusCode::INTERNAL_SERVER_ERROR, "a collector failed\n")),
        }
    };
    Router::new().route(METRICS_PATH, get(scrape))
}
