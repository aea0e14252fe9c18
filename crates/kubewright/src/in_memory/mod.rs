//! Objects in memory in place of a cluster, for `preview` and the test kit's harness. It is not public API.

#![allow(missing_docs)]

pub mod store;

use axum::body::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use kube::client::Body;
use parking_lot::Mutex;
use tower::BoxError;

use self::store::{Query, Store};

pub type StoreResponse = Response<UnsyncBoxBody<Bytes, hyper::Error>>;

/// A watch stays silent.
pub async fn respond(store: &Mutex<Store>, request: Request<Body>) -> Result<StoreResponse, BoxError> {
    let (head, body) = request.into_parts();
    let query: Query = serde_urlencoded::from_str(head.uri.query().unwrap_or_default())?;
    if query.contains_key("watch") {
        return Ok(Response::new(
            StreamBody::new(futures::stream::pending()).boxed_unsync(),
        ));
    }
    let body = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    let (code, answer) = store.lock().answer(&head.method, head.uri.path(), &query, body);
    let body = Full::from(answer.to_string()).map_err(|never| match never {});
    Ok(Response::builder().status(code).body(body.boxed_unsync())?)
}
