//! A write that the API server has carried out for the operator.

use http::Method;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use kubewright_runtime::internal::CreatedOnce;
use serde_json::Value;

pub(crate) struct Written {
    /// The object's path, without any subresource.
    pub(crate) path: String,
    pub(crate) subresource: Option<String>,
    pub(crate) verb: Verb,
    pub(crate) has_created: bool,
    pub(crate) response: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Apply,
    /// The apply that creates a child for `ensure`.
    Ensure,
    Delete,
    Other,
}

impl Written {
    /// `None` for a refusal, a dry run, and a write that is not to one object.
    pub(super) fn of(request: &Parts, status: http::StatusCode, response: &[u8]) -> Option<Self> {
        if !status.is_success() || request.uri.query().is_some_and(|query| query.contains("dryRun=")) {
            return None;
        }
        let response: Value = serde_json::from_slice(response).ok()?;
        let path = request.uri.path();
        let segments: Vec<&str> = path.split('/').collect();
        let prefix = if path.starts_with("/api/") { 3 } else { 4 };
        let is_namespaced = matches!(
            segments.get(prefix..)?,
            ["namespaces", _, resource, ..] if !["finalize", "status"].contains(resource)
        );
        let end = prefix + if is_namespaced { 4 } else { 2 };
        let path = match segments.get(..end) {
            Some(named) => named.join("/"),
            None if request.method == Method::POST => format!("{path}/{}", response["metadata"]["name"].as_str()?),
            None => return None,
        };
        let subresource = segments.get(end).map(|name| (*name).to_owned());
        let is_an_apply = request
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|it| it == "application/apply-patch+yaml");
        let verb = match request.method {
            Method::DELETE => Verb::Delete,
            _ if request.extensions.get::<CreatedOnce>().is_some() => Verb::Ensure,
            _ if is_an_apply => Verb::Apply,
            _ => Verb::Other,
        };
        Some(Self {
            path,
            has_created: status == http::StatusCode::CREATED && subresource.is_none(),
            subresource,
            verb,
            response,
        })
    }
}
