//! Turns any write into a server-side dry run.

use http::{Method, Request};
use kube::client::Body;
use serde_json::{Value, json};

use super::attributes::Attributes;
use crate::model::{ApiError, ErrorClass};

pub(super) async fn rewrite(request: Request<Body>) -> Result<Request<Body>, ApiError> {
    let refusal =
        |why: &dyn std::fmt::Display| ApiError::new(ErrorClass::Misuse, format!("this request has no dry run: {why}"));
    let (mut head, body) = request.into_parts();
    let attributes = Attributes::of(&head.method, &head.uri);
    let connects = attributes.as_ref().is_some_and(Attributes::connects);
    if connects || (attributes.is_none() && !head.method.is_safe()) {
        return Err(refusal(&format_args!(
            "{}; ask `pass.is_dry_run()` first",
            head.uri.path()
        )));
    }
    if head.method.is_safe() {
        return Ok(Request::from_parts(head, body));
    }
    let query = head.uri.query().unwrap_or_default();
    head.uri = format!("{}?{query}&dryRun=All", head.uri.path())
        .parse()
        .map_err(|error| refusal(&error))?;
    if head.method != Method::DELETE {
        return Ok(Request::from_parts(head, body));
    }
    // For a deletion, the API server ignores the query if there is a body.
    let bytes = body.collect_bytes().await.map_err(|error| refusal(&error))?;
    let mut options = serde_json::from_slice(&bytes)
        .ok()
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({}));
    options["dryRun"] = json!(["All"]);
    head.headers.insert(
        http::header::CONTENT_TYPE,
        http::HeaderValue::from_static("application/json"),
    );
    Ok(Request::from_parts(head, options.to_string().into_bytes().into()))
}
