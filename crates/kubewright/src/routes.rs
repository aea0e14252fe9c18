//! The routes of the metrics listener.

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::{StatusCode, header};
use kubewright_internal::description::EXPLAIN_PATH;
use kubewright_internal::explanation::{Question, Refusal};
use kubewright_runtime::{Key, Monitor};
use kubewright_server::internal::metrics_router;
use prometheus_client::registry::Registry;
use serde_json::json;

/// Our routes and the author's.
pub(crate) fn all(registry: Registry, monitor: Monitor, authors: Router) -> Router {
    metrics_router(registry).merge(explain(monitor)).merge(authors)
}

fn explain(monitor: Monitor) -> Router {
    let answer = async move |Query(Question { kind, namespace, name }): Query<Question>| {
        let (status, body) = match monitor.explain(&kind, &Key::new(namespace.as_deref(), &name)) {
            Ok(explanation) => (StatusCode::OK, explanation),
            Err(error) => (StatusCode::NOT_FOUND, json!(Refusal { error: error.to_string() })),
        };
        (status, [(header::CONTENT_TYPE, "application/json")], format!("{body:#}\n"))
    };
    Router::new().route(EXPLAIN_PATH, get(answer))
}
