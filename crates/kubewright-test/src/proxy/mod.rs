//! The layer between an operator and the API server or an outside system, which notes its writes and injects faults. It lies below the
//! transport, so a fault meets the same retries as a real one.

mod fault;
mod watches;
mod written;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use kube::Client;
use kube::client::Body;
use kubewright_runtime::internal::AroundEffects;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub(crate) use self::fault::Fault;
use self::watches::Lag;
pub(crate) use self::written::{Verb, Written};

/// How long watches are held back.
const LAG: Duration = Duration::from_millis(400);
/// The requests that go to the operator's own namespace for this are about its replicas, and not about its work.
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/";

/// How the name of a write to an outside system begins.
const OUTSIDE: &str = "the outside write of ";

/// Which write gets a fault.
pub(crate) enum When {
    /// The one of this name.
    At(String),
    /// The one that follows this many others.
    After(usize),
}

#[derive(Default)]
pub(crate) struct Traffic {
    /// The name of each write that was attempted, as in `PATCH deployments/a #2`.
    pub(crate) points: Vec<String>,
    counts: HashMap<String, usize>,
    pub(crate) written: Vec<Written>,
    /// The Events that were sent.
    pub(crate) events: Vec<Value>,
    pub(crate) armed: Option<(Fault, When)>,
    pub(crate) injected: bool,
    /// How many writes await their answer.
    pub(crate) underway: usize,
    /// Until then the run is not quiet.
    pub(crate) busy_until: Option<Instant>,
}

impl Traffic {
    /// Starts naming the writes afresh.
    pub(crate) fn forget_points(&mut self) {
        self.points.clear();
        self.counts.clear();
    }

    /// Notes a write, and returns the fault that is due at it.
    fn note(&mut self, name: String) -> Option<Fault> {
        let count = self.counts.entry(name.clone()).or_default();
        *count += 1;
        let point = format!("{name} #{count}");
        let is_due = match &mut self.armed {
            Some((_, When::At(chosen))) => *chosen == point,
            Some((_, When::After(0))) => true,
            Some((_, When::After(others))) => {
                *others -= 1;
                false
            }
            None => false,
        };
        self.points.push(point);
        self.injected |= is_due;
        self.armed.take_if(|_| is_due).map(|(fault, _)| fault)
    }
}

/// One run's traffic. It outlives the operator's crashes.
pub(crate) struct Proxy {
    namespace: String,
    pub(crate) traffic: Mutex<Traffic>,
    pub(crate) crashed: Notify,
    lag: watch::Sender<Option<Lag>>,
}

/// Whether a replica has crashed. From then on none of its requests is sent, however long its tasks take to go.
#[derive(Clone, Default)]
pub(crate) struct Crash(Arc<AtomicBool>);

impl Crash {
    pub(crate) fn happen(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub(crate) fn has_happened(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

fn reply(code: u16, body: Bytes) -> Reply {
    let mut response = Response::new(Full::new(body).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = code.try_into().unwrap_or_default();
    response
}

impl Proxy {
    pub(crate) fn new(namespace: &str) -> Arc<Self> {
        Arc::new(Self {
            namespace: namespace.to_owned(),
            traffic: Default::default(),
            crashed: Default::default(),
            lag: Default::default(),
        })
    }

    pub(crate) fn client(self: &Arc<Self>, inner: Client, crash: Crash) -> Client {
        let proxy = self.clone();
        let namespace = inner.default_namespace().to_owned();
        let send = move |request| proxy.clone().send(inner.clone(), crash.clone(), request);
        Client::new(tower::service_fn(send), namespace)
    }

    pub(crate) fn mark_busy(&self, more: Duration) {
        let mut traffic = self.traffic.lock();
        traffic.busy_until = traffic.busy_until.max(Some(Instant::now() + more));
    }

    fn name(&self, method: &Method, path: &str) -> String {
        let local = path
            .split_once(&format!("/namespaces/{}/", self.namespace))
            .map_or(path, |(_, local)| local);
        format!("{method} {}", local.replace(&self.namespace, "SANDBOX"))
    }

    async fn send(self: Arc<Self>, inner: Client, crash: Crash, request: Request<Body>) -> kube::Result<Reply> {
        if crash.has_happened() {
            return std::future::pending().await;
        }
        if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            let response = inner.send(request).await?;
            return Ok(response.map(|body| watches::lagging(body, self.lag.subscribe())));
        }
        let path = request.uri().path();
        // Events are best effort, and no part of the state.
        let is_an_event = path.starts_with("/apis/events.k8s.io/");
        let is_an_election = path.starts_with(&format!("{LEASES}{}/", inner.default_namespace()));
        let is_a_question = request.method().is_safe() || path.ends_with("/selfsubjectreviews");
        if is_an_event && !is_a_question {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await?;
            self.traffic
                .lock()
                .events
                .extend(serde_json::from_slice::<Value>(&body));
            let request = Request::from_parts(head, body.into());
            return Ok(inner.send(request).await?.map(BodyExt::boxed_unsync));
        }
        if is_a_question || is_an_election {
            return Ok(inner.send(request).await?.map(BodyExt::boxed_unsync));
        }
        self.mark_busy(Duration::ZERO);
        let due = self.traffic.lock().note(self.name(request.method(), path));
        match due {
            Some(Fault::CrashBefore) => return self.die(&crash).await,
            Some(fault) if let Some(code) = fault.refusal() => {
                let status = json!({"status": "Failure", "code": code, "message": "an injected fault refuses this"});
                return Ok(reply(code, status.to_string().into()));
            }
            Some(fault) if fault.holds_watches_back() => self.hold_watches_back(fault),
            _ => {}
        }
        // A write that is under way at a crash still arrives, so it has a task of its own.
        self.traffic.lock().underway += 1;
        let proxy = self.clone();
        let write = tokio::spawn(async move {
            let answer = proxy.write(&inner, request).await;
            proxy.traffic.lock().underway -= 1;
            proxy.mark_busy(Duration::ZERO);
            answer
        });
        let answer = write.await.map_err(|error| kube::Error::Service(error.into()))??;
        match due {
            Some(Fault::CrashAfter) => self.die(&crash).await,
            Some(Fault::LostReply) => Err(kube::Error::Service("an injected fault lost this reply".into())),
            _ => Ok(answer),
        }
    }

    /// The same faults, around the writes to outside systems.
    pub(crate) fn around_effects(self: &Arc<Self>, crash: Crash) -> AroundEffects {
        let proxy = self.clone();
        Arc::new(move |name| proxy.clone().before_effect(crash.clone(), name).boxed())
    }

    async fn before_effect(
        self: Arc<Self>,
        crash: Crash,
        name: String,
    ) -> Result<BoxFuture<'static, Result<(), String>>, String> {
        if crash.has_happened() {
            return std::future::pending().await;
        }
        self.mark_busy(Duration::ZERO);
        let due = self
            .traffic
            .lock()
            .note(format!("{OUTSIDE}{}", name.replace(&self.namespace, "SANDBOX")));
        match due {
            Some(Fault::CrashBefore) => return self.die(&crash).await,
            Some(fault) if let Some(code) = fault.refusal() => {
                return Err(format!("an injected fault refuses this with a {code}"));
            }
            Some(fault) if fault.holds_watches_back() => self.hold_watches_back(fault),
            _ => {}
        }
        let afterwards = async move {
            self.mark_busy(Duration::ZERO);
            match due {
                Some(Fault::CrashAfter) => self.die(&crash).await,
                Some(Fault::LostReply) => Err("an injected fault lost this reply".to_owned()),
                _ => Ok(()),
            }
        };
        Ok(afterwards.boxed())
    }

    async fn die<T>(&self, crash: &Crash) -> T {
        crash.happen();
        self.crashed.notify_one();
        std::future::pending().await
    }

    fn hold_watches_back(&self, fault: Fault) {
        self.mark_busy(LAG);
        let until = Instant::now() + LAG;
        self.lag.send_replace(Some(Lag { fault, until }));
    }

    async fn write(&self, inner: &Client, request: Request<Body>) -> kube::Result<Reply> {
        let (asked, body) = request.into_parts();
        let (head, body) = inner.send(Request::from_parts(asked.clone(), body)).await?.into_parts();
        let body = body.collect_bytes().await?;
        let written = Written::of(&asked, head.status, &body);
        self.traffic.lock().written.extend(written);
        Ok(reply(head.status.as_u16(), body))
    }
}
