//! The faults, and the layer that puts one between an operator and the API server.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

/// How long watches are held back.
const LAG: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    CrashBefore,
    CrashAfter,
    LostReply,
    Refused(u16),
    Delayed,
    Coalesced,
    Expired,
}

impl Kind {
    pub(super) const ALL: [Self; 9] = [
        Self::CrashBefore,
        Self::CrashAfter,
        Self::LostReply,
        Self::Refused(409),
        Self::Refused(429),
        Self::Refused(500),
        Self::Delayed,
        Self::Coalesced,
        Self::Expired,
    ];
}

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    /// A write, as in `PATCH deployments/a #2`.
    pub(super) point: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::CrashBefore => write!(f, "a crash before"),
            Kind::CrashAfter => write!(f, "a crash after"),
            Kind::LostReply => write!(f, "a lost reply to"),
            Kind::Refused(code) => write!(f, "a {code} for"),
            Kind::Delayed => write!(f, "delayed watch events from"),
            Kind::Coalesced => write!(f, "coalesced watch events from"),
            Kind::Expired => write!(f, "expired watches from"),
        }?;
        write!(f, " {}", self.point)
    }
}

#[derive(Default)]
pub(super) struct Traffic {
    pub(super) points: Vec<String>,
    counts: HashMap<String, usize>,
    /// The paths of the objects that were written.
    pub(super) touched: BTreeSet<String>,
    pub(super) injected: bool,
    /// Until then the run is not quiet.
    pub(super) busy_until: Option<Instant>,
}

/// One run's traffic. It outlives the operator's crashes.
pub(super) struct Wire {
    namespace: String,
    fault: Option<Fault>,
    pub(super) traffic: Mutex<Traffic>,
    pub(super) crashed: Notify,
    /// When the lag ends, once it has begun.
    lag: watch::Sender<Option<Instant>>,
}

type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

fn reply(code: u16, body: Bytes) -> Reply {
    let mut response = Response::new(Full::new(body).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = code.try_into().unwrap_or_default();
    response
}

impl Wire {
    pub(super) fn new(namespace: &str, fault: Option<Fault>) -> Arc<Self> {
        Arc::new(Self {
            namespace: namespace.to_owned(),
            fault,
            traffic: Default::default(),
            crashed: Default::default(),
            lag: Default::default(),
        })
    }

    pub(super) fn client(self: &Arc<Self>, inner: Client) -> Client {
        let wire = self.clone();
        let namespace = inner.default_namespace().to_owned();
        Client::new(
            tower::service_fn(move |request| wire.clone().send(inner.clone(), request)),
            namespace,
        )
    }

    pub(super) fn stir(&self, more: Duration) {
        let mut traffic = self.traffic.lock();
        traffic.busy_until = traffic.busy_until.max(Some(Instant::now() + more));
    }

    /// Notes a write, and returns the fault that is due at it.
    fn note(&self, method: &Method, path: &str) -> Option<Kind> {
        let local = path
            .split_once(&format!("/namespaces/{}/", self.namespace))
            .map_or(path, |(_, local)| local);
        let name = format!("{method} {}", local.replace(&self.namespace, "SANDBOX"));
        let mut traffic = self.traffic.lock();
        let count = *traffic
            .counts
            .entry(name.clone())
            .and_modify(|count| *count += 1)
            .or_insert(1);
        let point = format!("{name} #{count}");
        let due = self
            .fault
            .as_ref()
            .filter(|fault| fault.point == point)
            .map(|fault| fault.kind);
        traffic.points.push(point);
        traffic.injected |= due.is_some();
        due
    }

    async fn send(self: Arc<Self>, inner: Client, request: Request<Body>) -> kube::Result<Reply> {
        let method = request.method().clone();
        let path = request.uri().path().to_owned();
        if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            return Ok(inner.send(request).await?.map(|body| self.watch(body)));
        }
        // Events are best effort, and no part of the state.
        if method.is_safe() || path.starts_with("/apis/events.k8s.io/") {
            return Ok(inner.send(request).await?.map(BodyExt::boxed_unsync));
        }
        self.stir(Duration::ZERO);
        let due = self.note(&method, &path);
        let crash = async || {
            self.crashed.notify_one();
            std::future::pending().await
        };
        match due {
            Some(Kind::CrashBefore) => return crash().await,
            Some(Kind::Refused(code)) => {
                let status = json!({"status": "Failure", "code": code, "message": "the fault sweep refuses this"});
                return Ok(reply(code, status.to_string().into()));
            }
            Some(Kind::Delayed | Kind::Coalesced | Kind::Expired) => {
                self.stir(LAG);
                self.lag.send_replace(Some(Instant::now() + LAG));
            }
            _ => {}
        }
        // A write that is under way at a crash still arrives, so it must still be noted.
        let wire = self.clone();
        let write = tokio::spawn(async move {
            let (head, body) = inner.send(request).await?.into_parts();
            let body = body.collect_bytes().await?;
            if head.status.is_success() {
                wire.traffic.lock().touched.extend(object_path(&method, &path, &body));
            }
            wire.stir(Duration::ZERO);
            kube::Result::<_>::Ok((head, body))
        });
        let (head, body) = write.await.map_err(|error| kube::Error::Service(error.into()))??;
        match due {
            Some(Kind::CrashAfter) => crash().await,
            Some(Kind::LostReply) => Err(kube::Error::Service("the fault sweep lost this reply".into())),
            _ => Ok(reply(head.status.as_u16(), body)),
        }
    }

    fn watch(self: Arc<Self>, body: Body) -> UnsyncBoxBody<Bytes, kube::Error> {
        let kind = self.fault.as_ref().map(|fault| fault.kind);
        if !matches!(kind, Some(Kind::Delayed | Kind::Coalesced | Kind::Expired)) || self.lag.borrow().is_some() {
            return body.boxed_unsync();
        }
        let state = Some((body.into_data_stream(), self.lag.subscribe(), Vec::new(), false));
        let chunks = stream::unfold(state, move |state| async move {
            let (mut body, mut lag, mut held, lagged) = state?;
            loop {
                let until = *lag.borrow_and_update();
                tokio::select! {
                    chunk = body.next() => match chunk? {
                        Ok(chunk) => held.extend_from_slice(&chunk),
                        Err(error) => return Some((Err(error), None)),
                    },
                    Ok(()) = lag.changed() => continue,
                    () = tokio::time::sleep_until(until.unwrap_or_else(Instant::now)), if until.is_some() && !lagged => {
                        let lines = whole_lines(&mut held);
                        return Some(match kind {
                            Some(Kind::Expired) => (Ok(EXPIRED.into()), None),
                            Some(Kind::Coalesced) => (Ok(coalesce(&lines)), Some((body, lag, held, true))),
                            _ => (Ok(lines), Some((body, lag, held, true))),
                        });
                    }
                }
                if lag.borrow().is_none() || lagged {
                    return Some((Ok(whole_lines(&mut held)), Some((body, lag, held, lagged))));
                }
            }
        });
        StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
    }
}

const EXPIRED: &str = "{\"type\":\"ERROR\",\"object\":{\"status\":\"Failure\",\"reason\":\"Expired\",\"code\":410}}\n";

fn whole_lines(held: &mut Vec<u8>) -> Bytes {
    held.drain(..held.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1))
        .collect()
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

/// The path of the object that a write was to, without any subresource.
fn object_path(method: &Method, path: &str, response: &[u8]) -> Option<String> {
    let segments: Vec<&str> = path.split('/').collect();
    let prefix = if path.starts_with("/api/") { 3 } else { 4 };
    let scoped = matches!(segments.get(prefix..)?, ["namespaces", _, resource, ..] if !["finalize", "status"].contains(resource));
    match segments.get(..prefix + if scoped { 4 } else { 2 }) {
        Some(named) => Some(named.join("/")),
        None if method == Method::POST => Some(format!(
            "{path}/{}",
            serde_json::from_slice::<Value>(response).ok()?["metadata"]["name"].as_str()?
        )),
        None => None,
    }
}
