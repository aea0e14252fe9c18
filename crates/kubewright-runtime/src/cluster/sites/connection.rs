//! One set of credentials for a site. It is connected and probed in the background, so that no pass waits for that.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Request};
use kube::client::Body;
use kubewright_internal::LogOnce;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::line::{Arrival, Line};
use super::mirror::{Mirrors, Viewpoint};
use super::{Credentials, handshake};
use crate::cluster::Cluster;
use crate::model::{Backoff, Key};
use crate::transport::Condition;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// Slow requests ask for probes all the time, and passes must get their turn between those.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Connection {
    line: Arc<Line>,
    _task: AbortOnDropHandle<()>,
}

/// One Target's use of a connection. While it lasts, the Target's namespace is watched, and the Target is woken when the
/// cluster comes or goes.
pub(crate) struct Stay {
    pub(crate) connection: Arc<Connection>,
    target: Key,
}

impl Connection {
    pub(super) fn open(mirrors: Arc<Mirrors>, home: Arc<Cluster>, credentials: Credentials) -> Arc<Self> {
        let line = Arc::new(Line {
            lifeline: Arc::default(),
            state: Mutex::default(),
            waker: mirrors.guests.waker.clone(),
        });
        let keeper = Keeper {
            line: line.clone(),
            mirrors,
            home,
            credentials,
            client: None,
        };
        Arc::new(Self {
            line,
            _task: AbortOnDropHandle::new(tokio::spawn(keeper.run())),
        })
    }

    pub(crate) fn stay(self: &Arc<Self>, target: &Key) -> Stay {
        let mut state = self.line.state.lock();
        *state.targets.entry(target.clone()).or_default() += 1;
        state.announce_namespaces();
        Stay {
            connection: self.clone(),
            target: target.clone(),
        }
    }

    /// Its condition, and what it led to when it was last up.
    pub(crate) fn look(&self) -> (Condition, Option<Arrival>) {
        let state = self.line.state.lock();
        (self.line.lifeline.condition.borrow().clone(), state.arrival.clone())
    }
}

impl Stay {
    /// Has the Target woken when the connection or one of its caches next settles. It is called before looking at those.
    pub(crate) fn start_waiting(&self) {
        self.connection.line.state.lock().waiting.insert(self.target.clone());
    }

    pub(crate) fn stop_waiting(&self) {
        self.connection.line.state.lock().waiting.remove(&self.target);
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        let mut state = self.connection.line.state.lock();
        match state.targets.get_mut(&self.target) {
            Some(stays) if *stays > 1 => *stays -= 1,
            _ => {
                state.targets.remove(&self.target);
                state.waiting.remove(&self.target);
                state.announce_namespaces();
            }
        }
    }
}

/// The task of one connection.
struct Keeper {
    line: Arc<Line>,
    mirrors: Arc<Mirrors>,
    home: Arc<Cluster>,
    credentials: Credentials,
    client: Option<kube::Client>,
}

impl Keeper {
    async fn run(mut self) {
        let backoff = Backoff::exponential(SHORTEST_PAUSE, PROBE_INTERVAL);
        let mut failures = 0_u32;
        let mut log = LogOnce::default();
        loop {
            match self.probe().await {
                Ok(arrival) => {
                    failures = 0;
                    if log.recover() {
                        tracing::info!("{} can be used again", self.describe());
                    }
                    self.line.set(Condition::Up, arrival);
                    self.rest().await;
                }
                Err(cause) => {
                    failures = failures.saturating_add(1);
                    let why = format!("cannot use {}: {cause}", self.describe());
                    if log.is_new(()) {
                        tracing::warn!("{why}. Retrying until it works");
                    }
                    self.line.set(Condition::Down(why), None);
                    sleep(backoff.delay(failures, &self.home.environment.random)).await;
                }
            }
        }
    }

    fn describe(&self) -> String {
        match &self.credentials {
            Credentials::Kubeconfig(kubeconfig) => format!("{} at {}", self.mirrors.name, kubeconfig.server.url),
            Credentials::Impersonating(_) | Credentials::Simulated => self.mirrors.name.to_string(),
        }
    }

    /// Waits until the next probe is due, and meanwhile wakes those who wait for a cache.
    async fn rest(&self) {
        let arrival = self.line.state.lock().arrival.clone();
        let Some(arrival) = arrival else { return };
        let mut settlements = arrival.cluster.continuity.settlements();
        self.line.wake_waiting();
        let relay = async {
            while settlements.changed().await.is_ok() {
                self.line.wake_waiting();
            }
        };
        let question = async {
            sleep(SHORTEST_PAUSE).await;
            self.line.lifeline.questioned().await;
        };
        tokio::select! {
            () = relay => {}
            () = sleep(PROBE_INTERVAL) => {}
            () = question => self.line.set(Condition::InQuestion, None),
        }
    }

    /// Returns an arrival if this is the first success, or if the server has become another cluster.
    async fn probe(&mut self) -> Result<Option<Arrival>, String> {
        let client = match &self.client {
            Some(client) => client.clone(),
            None => self.client.insert(self.dial().await?).clone(),
        };
        let known = self.line.state.lock().arrival.as_ref().map(|it| it.id.clone());
        let id = match self.credentials {
            Credentials::Kubeconfig(_) => handshake::cluster_id(&client).await?,
            Credentials::Impersonating(_) | Credentials::Simulated => String::new(),
        };
        if known.as_ref() == Some(&id) {
            return Ok(None);
        }
        let mirror = self
            .mirrors
            .find_or_open(&self.home, &self.viewpoint(&client, &id).await?);
        mirror.admit(&self.line, client.clone());
        let host = self.mirrors.host_label();
        let lifeline = self.line.lifeline.clone();
        let transport = &self.home.transport;
        let transport = transport.to_site(client, &host, self.mirrors.rules.clone(), Some(lifeline));
        let shared = &mirror.cluster;
        let cluster = self
            .home
            .site(transport, shared.caches.clone(), shared.continuity.clone());
        Ok(Some(Arrival {
            cluster,
            id,
            namespaces_changed: mirror.namespaces_changed.clone(),
            _watches: mirror,
        }))
    }

    async fn dial(&self) -> Result<kube::Client, String> {
        let own = self.home.transport.wire.client();
        match &self.credentials {
            Credentials::Kubeconfig(kubeconfig) => self.home.dialer.client(kubeconfig.config()).await,
            Credentials::Impersonating(user) => impersonating(own, user),
            Credentials::Simulated => Ok(own),
        }
    }

    async fn viewpoint(&self, client: &kube::Client, id: &str) -> Result<Viewpoint, String> {
        let cluster = id.to_owned();
        if let Credentials::Kubeconfig(kubeconfig) = &self.credentials
            && let Some(user) = handshake::user(client).await?
        {
            let server = kubeconfig.server.clone();
            return Ok(Viewpoint::User { server, cluster, user });
        }
        let credentials = self.credentials.clone();
        Ok(Viewpoint::Alone { credentials, cluster })
    }
}

/// The API server adds a ServiceAccount's groups by itself.
fn impersonating(client: kube::Client, user: &str) -> Result<kube::Client, String> {
    let user = HeaderValue::from_str(user).map_err(|error| error.to_string())?;
    let namespace = client.default_namespace().to_owned();
    let send = move |mut request: Request<Body>| {
        request.headers_mut().insert("impersonate-user", user.clone());
        let client = client.clone();
        async move { client.send(request).await }
    };
    Ok(kube::Client::new(tower::service_fn(send), namespace))
}
