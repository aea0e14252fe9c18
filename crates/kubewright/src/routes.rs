//! The routes of the metrics listener.

use std::panic::{AssertUnwindSafe, catch_unwind};

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::{StatusCode, header};
use kubewright_internal::description::{EXPLAIN_PATH, METRICS_PATH};
use kubewright_internal::explanation::{Question, Refusal};
use kubewright_runtime::{Key, Monitor};
use kubewright_server::internal::metrics_router;
use prometheus_client::registry::Registry;
use serde_json::json;

use crate::error::OperatorError;

/// Our routes and the author's.
pub(crate) fn all(registry: Registry, monitor: Monitor, authors: Router) -> Result<Router, OperatorError> {
    let ours = metrics_router(registry).merge(explain(monitor));
    // A router does not list its routes, and axum's only report of a conflict is a panic.
    catch_unwind(AssertUnwindSafe(|| ours.merge(authors))).map_err(|_| {
        OperatorError::new(format!(
            "Kubewright serves GET {METRICS_PATH} and GET {EXPLAIN_PATH}; give your route another path"
        ))
    })
}

/// For a listener that anyone on the network can call. An explanation has the errors of any tenant's objects.
pub(crate) fn without_explain(all: Router) -> Router {
    let refuse = async || {
        let error = "explanations are served only on loopback, or with --metrics-secure".to_owned();
        (StatusCode::FORBIDDEN, json!(Refusal { error }).to_string())
    };
    Router::new().route(EXPLAIN_PATH, get(refuse)).fallback_service(all)
}

fn explain(monitor: Monitor) -> Router {
    let answer = async move |Query(Question { kind, namespace, name }): Query<Question>| {
        let (status, body) = match monitor.explain(&kind, &Key::new(namespace.as_deref(), &name)) {
            Ok(explanation) => (StatusCode::OK, explanation),
            Err(error) => (
                StatusCode::NOT_FOUND,
                json!(Refusal {
                    error: error.to_string()
                }),
            ),
        };
        (
            status,
            [(header::CONTENT_TYPE, "application/json")],
            format!("{body:#}\n"),
        )
    };
    Router::new().route(EXPLAIN_PATH, get(answer))
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::routing::post;
    use http::Request;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn an_open_listener_serves_metrics_and_no_explanation() {
        let monitor = kubewright_runtime::Runtime::new("op", "a.b").monitor();
        let router = without_explain(all(Registry::default(), monitor, Router::new()).unwrap());
        for (uri, status) in [("/metrics", 200), ("/debug/explain?kind=A&name=a", 403)] {
            let Ok(response) = router
                .clone()
                .oneshot(Request::get(uri).body(Body::empty()).unwrap())
                .await;
            assert_eq!(response.status(), status, "{uri}");
        }
    }

    /// Who answers `GET /metrics`, `GET /debug/explain` and `GET /other`.
    async fn check(authors: Router) -> Vec<&'static str> {
        let router = all(
            Registry::default(),
            kubewright_runtime::Runtime::new("op", "a.b").monitor(),
            authors,
        )
        .unwrap();
        let mut answers = Vec::new();
        for uri in ["/metrics", "/debug/explain?kind=A&name=a", "/other"] {
            let Ok(response) = router
                .clone()
                .oneshot(Request::get(uri).body(Body::empty()).unwrap())
                .await;
            answers.push(
                match &*axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap() {
                    b"theirs" => "theirs",
                    b"" => "nobody",
                    _ => "ours",
                },
            );
        }
        answers
    }

    #[tokio::test]
    async fn no_other_route_displaces_ours() {
        let theirs = async || "theirs";
        assert_eq!(check(Router::new()).await, ["ours", "ours", "nobody"]);
        assert_eq!(
            check(Router::new().route("/metrics", post(theirs))).await,
            ["ours", "ours", "nobody"]
        );
        assert_eq!(
            check(Router::new().route("/{*any}", get(theirs))).await,
            ["ours", "ours", "theirs"]
        );
        assert_eq!(check(Router::new().fallback(theirs)).await, ["ours", "ours", "theirs"]);
    }
}
