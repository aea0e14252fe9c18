//! Answers a ConversionReview. One can hold a whole list, so the objects are converted and sent on one at a time.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::Conversions;
use crate::body::{Arrival, Common, Refusal, parse, receive};
use crate::budget::{Shortage, weight};

const LIMIT: usize = 128 << 20;
/// The API server waits 30 s for a conversion.
const DEADLINE: Duration = Duration::from_secs(25);
/// How much of that a call may wait for the memory to read its body.
const PATIENCE: Duration = Duration::from_secs(10);
/// An object is there as JSON values and as Rust values, in two versions.
const COPIES: usize = 4;
const PIECE: usize = 64 << 10;

#[derive(Deserialize)]
struct ConversionReview<'a> {
    #[serde(borrow)]
    request: ConversionRequest<'a>,
}

#[derive(Deserialize)]
struct ConversionRequest<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    #[serde(borrow)]
    objects: &'a RawValue,
}

pub(crate) async fn answer(conversions: Arc<Conversions>, body: Body, common: Arc<Common>) -> Result<Body, Refusal> {
    let deadline = Instant::now() + DEADLINE;
    let (bytes, share) = match receive(body, LIMIT, &common.budget, Instant::now() + PATIENCE).await? {
        Arrival::Whole(bytes, share) => (Bytes::from(bytes), share),
        Arrival::TurnedAway(uid) => return Ok(failure(&uid, Shortage::Busy.message())),
    };
    let ConversionRequest { uid, desired, objects } =
        parse::<ConversionReview<'_>>(&bytes, "a ConversionReview")?.request;
    let Some(items) = objects.get().strip_prefix('[') else {
        return Err(Refusal::bad_request("the review's objects are not a list".to_owned()));
    };
    let items = bytes.slice_ref(items.as_bytes());
    drop(bytes);
    let (pieces, mut receiver) = mpsc::channel(1);
    let mut job = Job {
        conversions,
        common,
        desired,
        deadline,
        unsent: opening(&uid),
        pieces,
    };
    tokio::spawn(async move {
        let ended = timeout_at(deadline, job.convert_all(&items)).await;
        drop((items, share));
        job.finish(ended.unwrap_or_else(|_| Err(too_slow()))).await;
    });
    // Most answers are one piece, so the call is timed to its end. A conversion that blocks still gets an answer.
    let Ok(Some(first)) = timeout_at(deadline, receiver.recv()).await else {
        return Ok(failure(&uid, &too_slow()));
    };
    let rest = stream::poll_fn(move |context| receiver.poll_recv(context));
    Ok(Body::from_stream(
        stream::iter([first]).chain(rest).map(Ok::<_, Infallible>),
    ))
}

struct Job {
    conversions: Arc<Conversions>,
    common: Arc<Common>,
    desired: String,
    deadline: Instant,
    /// It always ends between two objects.
    unsent: String,
    pieces: mpsc::Sender<String>,
}

impl Job {
    /// `items` is a JSON list without its opening bracket.
    async fn convert_all(&mut self, mut items: &[u8]) -> Result<(), String> {
        let mut separator = "";
        while let Some((object, rest)) = first_item(items) {
            items = rest;
            let cost = weight(object.get().as_bytes()).saturating_mul(COPIES);
            let _share = self
                .common
                .budget
                .for_work(cost, self.deadline)
                .await
                .map_err(Shortage::message)?;
            let converted = self.conversions.convert(object, &self.desired, &self.common).await?;
            self.unsent.extend([separator, converted.get()]);
            separator = ",";
            if self.unsent.len() >= PIECE {
                let room = self.pieces.reserve().await.map_err(|_| "the caller has hung up")?;
                room.send(std::mem::take(&mut self.unsent));
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    /// The result comes last, so a failure can follow objects that have been sent. The API server then ignores those.
    async fn finish(self, ending: Result<(), String>) {
        let last = self.unsent + &closing(ending.err().as_deref());
        // If the caller has stopped reading, there is nobody to tell.
        let _ = timeout_at(self.deadline + Duration::from_secs(1), self.pieces.send(last)).await;
    }
}

/// The first item of what is left of a list that is known to be JSON, and what follows that.
fn first_item(items: &[u8]) -> Option<(&RawValue, &[u8])> {
    let items = items.trim_ascii_start();
    let items = items.strip_prefix(b",").unwrap_or(items);
    let mut values = serde_json::Deserializer::from_slice(items).into_iter();
    let first = values.next()?.ok()?;
    Some((first, items.get(values.byte_offset()..)?))
}

fn opening(uid: &str) -> String {
    let kind = r#""apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview""#;
    format!(r#"{{{kind},"response":{{"uid":{},"convertedObjects":["#, json!(uid))
}

fn closing(failure: Option<&str>) -> String {
    let result = match failure {
        None => json!({"status": "Success"}),
        Some(message) => {
            tracing::error!("{message}");
            json!({"status": "Failure", "message": message})
        }
    };
    format!(r#"],"result":{result}}}}}"#)
}

fn failure(uid: &str, message: &str) -> Body {
    (opening(uid) + &closing(Some(message))).into()
}

fn too_slow() -> String {
    format!("the webhook did not answer within {} s", DEADLINE.as_secs())
}
