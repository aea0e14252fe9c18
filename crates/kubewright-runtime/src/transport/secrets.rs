//! The Secrets that pass through `Direct`, whose values are masked like those from any other handle.

use http::{Request, Response};
use kube::client::Body;

use super::attributes::Attributes;
use crate::model::{ApiError, ErrorClass, masking};

/// A watch has no end, so it cannot be read here.
pub(super) fn are_in(request: &Request<Body>) -> bool {
    let attributes = Attributes::of(request.method(), request.uri());
    attributes.is_some_and(|it| it.group.is_empty() && it.resource == "secrets" && !it.streams())
}

pub(super) async fn masking<F: Future<Output = Result<Response<Body>, ApiError>>>(
    request: Request<Body>,
    send: impl FnOnce(Request<Body>) -> F,
) -> Result<Response<Body>, ApiError> {
    let (head, body) = request.into_parts();
    let (head, body) = send(Request::from_parts(head, remembered(body).await?))
        .await?
        .into_parts();
    Ok(Response::from_parts(head, remembered(body).await?))
}

async fn remembered(body: Body) -> Result<Body, ApiError> {
    let bytes = body.collect_bytes().await;
    let bytes = bytes.map_err(|error| ApiError::new(ErrorClass::Unanswered, error.to_string()))?;
    masking::remember_secret(&serde_json::from_slice(&bytes).unwrap_or_default());
    Ok(bytes.into())
}
