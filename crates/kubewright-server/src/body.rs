//! Guards round what a caller sends, and round the author's code.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use tokio::task::JoinSet;

const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// A request that is not a review that we can answer.
pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) String);

impl Refusal {
    pub(crate) fn bad_request(message: String) -> Self {
        Self(StatusCode::BAD_REQUEST, message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, [(header::CONNECTION, "close")], self.1 + "\n").into_response()
    }
}

pub(crate) async fn read(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let too_large = || {
        Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over {} MiB", limit >> 20),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(READ_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Refusal::bad_request(format!("cannot read the body: {error}"))),
        Err(_) => Err(Refusal(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body took over {READ_TIMEOUT:?}"),
        )),
    }
}

/// serde_json refuses nesting past 128 levels. The message gives a position and never quotes the body.
pub(crate) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8], what: &str) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(|error| {
        let line = error.line();
        let column = error.column();
        Refusal::bad_request(format!(
            "the body is not {what} of at most 128 levels (line {line}, column {column})"
        ))
    })
}

/// Runs the author's code as a task of its own, and turns a panic or a timeout into a message.
pub(crate) async fn isolate<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
    deadline: Duration,
    panics: &Counter,
) -> Result<T, String> {
    // Dropping the set cancels the task.
    let mut task = JoinSet::new();
    task.spawn(work);
    match tokio::time::timeout(deadline, task.join_next()).await {
        Ok(Some(Ok(result))) => Ok(result),
        Ok(_) => {
            panics.inc();
            // The panic's own message can quote cached objects that this user may not read.
            Err("the webhook panicked; the operator's log has the cause".to_owned())
        }
        Err(_) => Err(format!(
            "the webhook did not answer within {:.1} s",
            deadline.as_secs_f32()
        )),
    }
}
