//! Guards round what a caller sends, and round the author's code.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::TryStreamExt;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::budget::{Budget, Share, Shortage};

const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// The panic's own message can quote cached objects that this user may not read.
pub(crate) const PANICKED: &str = "the webhook panicked; the operator's log has the cause";
/// The API server puts a review's uid first.
const UID_WITHIN: usize = 1024;

/// What the answers to all calls share.
#[derive(Default)]
pub(crate) struct Common {
    pub(crate) budget: Budget,
    pub(crate) panics: Counter,
}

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

/// What is known of a call once its body has been read.
pub(crate) enum Arrival {
    Whole(Vec<u8>, Share),
    /// There was no memory for it. This is its review's uid, which the answer must repeat.
    TurnedAway(String),
}

/// Waits until `deadline` for the memory.
pub(crate) async fn receive(body: Body, limit: usize, budget: &Budget, deadline: Instant) -> Result<Arrival, Refusal> {
    let hint = body.size_hint();
    if hint.lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let length = hint.exact().and_then(|length| length.try_into().ok()).unwrap_or(limit);
    if let Ok(share) = budget.for_body(length, deadline).await {
        return Ok(Arrival::Whole(read(body, limit, length).await?, share));
    }
    // A plain 429 would be a failure to call the webhook, and with `fail_open` that admits the request.
    let start = read(body, limit, UID_WITHIN).await?;
    let uid = String::from_utf8_lossy(&start)
        .split('"')
        .skip_while(|word| *word != "uid")
        .nth(2)
        .map(str::to_owned);
    let busy = || Refusal(StatusCode::TOO_MANY_REQUESTS, Shortage::Busy.message().to_owned());
    uid.map(Arrival::TurnedAway).ok_or_else(busy)
}

/// Reads the whole body, and keeps the first `kept` bytes.
async fn read(body: Body, limit: usize, kept: usize) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::with_capacity(kept);
    let mut pieces = Limited::new(body, limit).into_data_stream();
    let reading = async {
        while let Some(piece) = pieces.try_next().await? {
            bytes.extend_from_slice(&piece[..piece.len().min(kept - bytes.len())]);
        }
        Ok::<_, axum::BoxError>(())
    };
    match tokio::time::timeout(READ_TIMEOUT, reading).await {
        Ok(Ok(())) => Ok(bytes),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(limit)),
        Ok(Err(error)) => Err(Refusal::bad_request(format!("cannot read the body: {error}"))),
        Err(_) => Err(Refusal(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body took over {READ_TIMEOUT:?}"),
        )),
    }
}

fn too_large(limit: usize) -> Refusal {
    Refusal(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over {} MiB", limit >> 20),
    )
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
            Err(PANICKED.to_owned())
        }
        Err(_) => Err(format!(
            "the webhook did not answer within {:.1} s",
            deadline.as_secs_f32()
        )),
    }
}
