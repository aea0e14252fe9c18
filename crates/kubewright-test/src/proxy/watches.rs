//! Holds the events of a watch back, and then delivers them late, in part or not at all.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyDataStream, BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Fault;

const EXPIRED: &str = "{\"type\":\"ERROR\",\"object\":{\"status\":\"Failure\",\"reason\":\"Expired\",\"code\":410}}\n";

#[derive(Clone, Copy)]
pub(super) struct Lag {
    pub(super) fault: Fault,
    pub(super) until: Instant,
}

struct Watch {
    body: BodyDataStream<Body>,
    lags: watch::Receiver<Option<Lag>>,
    /// What has arrived and has not been delivered.
    held: Vec<u8>,
    lag: Option<Lag>,
    has_expired: bool,
}

/// `body`, subject to each lag that begins from now on.
pub(super) fn lagging(body: Body, lags: watch::Receiver<Option<Lag>>) -> UnsyncBoxBody<Bytes, kube::Error> {
    let watch = Watch {
        body: body.into_data_stream(),
        lags,
        held: Vec::new(),
        lag: None,
        has_expired: false,
    };
    let chunks = stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) });
    StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
}

impl Watch {
    async fn next(&mut self) -> Option<kube::Result<Bytes>> {
        while !self.has_expired {
            let until = self.lag.map_or_else(Instant::now, |lag| lag.until);
            tokio::select! {
                biased;
                Ok(()) = self.lags.changed() => self.lag = *self.lags.borrow(),
                () = sleep_until(until), if self.lag.is_some() => return Some(Ok(self.end_lag())),
                chunk = self.body.next() => match chunk? {
                    Ok(chunk) => self.held.extend_from_slice(&chunk),
                    Err(error) => return Some(Err(error)),
                },
            }
            if self.lag.is_none() {
                return Some(Ok(whole_lines(&mut self.held)));
            }
        }
        None
    }

    fn end_lag(&mut self) -> Bytes {
        let lines = whole_lines(&mut self.held);
        match self.lag.take().map(|lag| lag.fault) {
            Some(Fault::ExpiredWatches) => {
                self.has_expired = true;
                EXPIRED.into()
            }
            Some(Fault::CoalescedWatches) => coalesce(&lines),
            _ => lines,
        }
    }
}

fn whole_lines(held: &mut Vec<u8>) -> Bytes {
    let end = held.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    let rest = held.split_off(end);
    std::mem::replace(held, rest).into()
}

/// Only the last event of each object.
fn coalesce(lines: &[u8]) -> Bytes {
    let mut seen = BTreeSet::new();
    let last = lines.split_inclusive(|byte| *byte == b'\n').rev().filter(|line| {
        let metadata = serde_json::from_slice::<Value>(line).unwrap_or_default()["object"]["metadata"].take();
        seen.insert(format!("{}{}", metadata["namespace"], metadata["name"]))
    });
    last.collect::<Vec<_>>().into_iter().rev().flatten().copied().collect()
}
