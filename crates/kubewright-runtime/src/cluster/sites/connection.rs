//! One set of credentials for a site. It is connected and probed in the background, so that no pass waits for that.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Request};
use kube::client::Body;
use kubewright_internal::LogOnce;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::shared_state::{ConnectionState, SiteCluster};
use super::site_cache::{SiteCaches, SiteUser};
use super::{Credentials, handshake};
use crate::cluster::Cluster;
use crate::model::{Backoff, Key};
use crate::transport::LinkState;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// Slow requests ask for probes all the time, and passes must get their turn between those.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Connection {
    shared_state: Arc<ConnectionState>,
    _task: AbortOnDropHandle<()>,
}

/// One Target's use of a connection. While it lasts, the Target's namespace is watched, and the Target is woken when the
/// cluster comes or goes.
pub(crate) struct ConnectionGuard {
    pub(crate) connection: Arc<Connection>,
    target: Key,
}

impl Connection {
    pub(super) fn open(site_caches: Arc<SiteCaches>, home: Arc<Cluster>, credentials: Credentials) -> Arc<Self> {
        let shared_state = Arc::new(ConnectionState {
            reachability: Arc::default(),
            state: Mutex::default(),
            waker: site_caches.site_controller.waker.clone(),
        });
        let prober = Prober {
            shared_state: shared_state.clone(),
            site_caches,
            home,
            credentials,
            client: None,
        };
        Arc::new(Self {
            shared_state,
            _task: AbortOnDropHandle::new(tokio::spawn(prober.run())),
        })
    }

    pub(crate) fn guard(self: &Arc<Self>, target: &Key) -> ConnectionGuard {
        let mut state = self.shared_state.state.lock();
        *state.targets.entry(target.clone()).or_default() += 1;
        state.announce_namespaces();
        ConnectionGuard {
            connection: self.clone(),
            target: target.clone(),
        }
    }

    /// Its condition, and what it led to when it was last up.
    pub(crate) fn look(&self) -> (LinkState, Option<SiteCluster>) {
        let state = self.shared_state.state.lock();
        (
            self.shared_state.reachability.condition.borrow().clone(),
            state.reached.clone(),
        )
    }
}

impl ConnectionGuard {
    /// Has the Target woken when the connection or one of its caches next settles. It is called before looking at those.
    pub(crate) fn start_waiting(&self) {
        self.connection
            .shared_state
            .state
            .lock()
            .waiting
            .insert(self.target.clone());
    }

    pub(crate) fn stop_waiting(&self) {
        self.connection.shared_state.state.lock().waiting.remove(&self.target);
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        let mut state = self.connection.shared_state.state.lock();
        match state.targets.get_mut(&self.target) {
            Some(guards) if *guards > 1 => *guards -= 1,
            _ => {
                state.targets.remove(&self.target);
                state.waiting.remove(&self.target);
                state.announce_namespaces();
            }
        }
    }
}

/// The task of one connection.
struct Prober {
    shared_state: Arc<ConnectionState>,
    site_caches: Arc<SiteCaches>,
    home: Arc<Cluster>,
    credentials: Credentials,
    client: Option<kube::Client>,
}

impl Prober {
    async fn run(mut self) {
        let backoff = Backoff::exponential(SHORTEST_PAUSE, PROBE_INTERVAL);
        let mut failures = 0_u32;
        let mut log = LogOnce::default();
        loop {
            match self.probe().await {
                Ok(reached) => {
                    failures = 0;
                    if log.recover() {
                        tracing::info!("{} can be used again", self.describe());
                    }
                    self.shared_state.set(LinkState::Up, reached);
                    self.rest().await;
                }
                Err(cause) => {
                    failures = failures.saturating_add(1);
                    let why = format!("cannot use {}: {cause}", self.describe());
                    if log.is_new(()) {
                        tracing::warn!("{why}. Retrying until it works");
                    }
                    self.shared_state.set(LinkState::Down(why), None);
                    sleep(backoff.delay(failures, &self.home.environment.random)).await;
                }
            }
        }
    }

    fn describe(&self) -> String {
        match &self.credentials {
            Credentials::Kubeconfig(kubeconfig) => format!("{} at {}", self.site_caches.name, kubeconfig.server.url),
            Credentials::Impersonating(_) | Credentials::Simulated => self.site_caches.name.to_string(),
        }
    }

    /// Waits until the next probe is due, and meanwhile wakes those who wait for a cache.
    async fn rest(&self) {
        let reached = self.shared_state.state.lock().reached.clone();
        let Some(reached) = reached else { return };
        let mut syncs = reached.cluster.relist_signals.syncs();
        self.shared_state.wake_waiting();
        let relay = async {
            while syncs.changed().await.is_ok() {
                self.shared_state.wake_waiting();
            }
        };
        let question = async {
            sleep(SHORTEST_PAUSE).await;
            self.shared_state.reachability.questioned().await;
        };
        tokio::select! {
            () = relay => {}
            () = sleep(PROBE_INTERVAL) => {}
            () = question => self.shared_state.set(LinkState::InQuestion, None),
        }
    }

    /// Returns the cluster if this is the first success, or if the server has become another cluster.
    async fn probe(&mut self) -> Result<Option<SiteCluster>, String> {
        let client = match &self.client {
            Some(client) => client.clone(),
            None => self.client.insert(self.dial().await?).clone(),
        };
        let known = self.shared_state.state.lock().reached.as_ref().map(|it| it.id.clone());
        let id = match self.credentials {
            Credentials::Kubeconfig(_) => handshake::cluster_id(&client).await?,
            Credentials::Impersonating(_) | Credentials::Simulated => String::new(),
        };
        if known.as_ref() == Some(&id) {
            return Ok(None);
        }
        let site_cache = self
            .site_caches
            .find_or_open(&self.home, &self.site_user(&client, &id).await?);
        site_cache.admit(&self.shared_state, client.clone());
        let host = self.site_caches.host_label();
        let reachability = self.shared_state.reachability.clone();
        let transport = &self.home.transport;
        let transport = transport.to_site(client, &host, self.site_caches.rules.clone(), Some(reachability));
        let shared = &site_cache.cluster;
        let cluster = self
            .home
            .site(transport, shared.caches.clone(), shared.relist_signals.clone());
        Ok(Some(SiteCluster {
            cluster,
            id,
            namespaces_changed: site_cache.namespaces_changed.clone(),
            _watches: site_cache,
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

    async fn site_user(&self, client: &kube::Client, id: &str) -> Result<SiteUser, String> {
        let cluster = id.to_owned();
        if let Credentials::Kubeconfig(kubeconfig) = &self.credentials
            && let Some(user) = handshake::user(client).await?
        {
            let server = kubeconfig.server.clone();
            return Ok(SiteUser::User { server, cluster, user });
        }
        let credentials = self.credentials.clone();
        Ok(SiteUser::Alone { credentials, cluster })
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
