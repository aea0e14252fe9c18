//! The routes of the metrics listener.

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Query, Request};
use axum::middleware::{Next, from_fn};
use axum::routing::get;
use http::{StatusCode, header};
use kubewright_internal::description::{EXPLAIN_PATH, METRICS_PATH};
use kubewright_internal::explanation::{Question, Refusal};
use kubewright_runtime::{Key, Monitor};
use kubewright_server::internal::metrics_router;
use prometheus_client::registry::Registry;
use serde_json::json;
use tower::ServiceExt;

/// Our routes and the author's.
pub(crate) fn all(registry: Registry, monitor: Monitor, authors: Router) -> Router {
    give_way(
        metrics_router(registry).merge(explain(monitor)),
        &[METRICS_PATH, EXPLAIN_PATH],
        authors,
    )
}

/// Serves `our_paths` from `ours`, except where the author has a route for the very same path and method. That lets a
/// release add a route without breaking any operator, where merging the two routers would panic.
fn give_way(ours: Router, our_paths: &'static [&str], authors: Router) -> Router {
    authors.layer(from_fn(move |request: Request, authors: Next| {
        let ours = ours.clone();
        async move {
            let path = request.uri().path();
            if !our_paths.contains(&path) {
                return authors.run(request).await;
            }
            // A wildcard or a fallback of the author's does not count as a route for this path.
            let is_authors_too = request
                .extensions()
                .get::<MatchedPath>()
                .is_some_and(|route| route.as_str() == path);
            // None of our routes reads a body.
            let mut copy = Request::new(Body::empty());
            *copy.method_mut() = request.method().clone();
            *copy.uri_mut() = request.uri().clone();
            *copy.headers_mut() = request.headers().clone();
            if is_authors_too {
                let response = authors.run(request).await;
                if response.status() != StatusCode::METHOD_NOT_ALLOWED {
                    return response;
                }
            }
            let Ok(response) = ours.oneshot(copy).await;
            response
        }
    }))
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
    use axum::routing::post;

    use super::*;

    /// Who answers `GET /metrics`, `GET /debug/explain` and `GET /other`.
    async fn check(authors: Router) -> Vec<&'static str> {
        let router = all(
            Registry::default(),
            kubewright_runtime::Runtime::new("op", "a.b").monitor(),
            authors,
        );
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
    async fn an_authors_route_wins_for_the_same_path_and_method_only() {
        let theirs = async || "theirs";
        assert_eq!(check(Router::new()).await, ["ours", "ours", "nobody"]);
        assert_eq!(
            check(Router::new().route("/metrics", get(theirs))).await,
            ["theirs", "ours", "nobody"]
        );
        let nested = Router::new().nest("/debug", Router::new().route("/explain", get(theirs)));
        assert_eq!(check(nested).await, ["ours", "theirs", "nobody"]);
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
