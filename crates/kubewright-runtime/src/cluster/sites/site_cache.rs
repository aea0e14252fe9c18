//! The caches of one site as one user sees it, and the watches that feed them.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Weak};

use http::{Request, Response, StatusCode};
use kube::client::Body;
use kubewright_internal::description::Rule;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::Credentials;
use super::kubeconfig::Server;
use super::shared_state::ConnectionState;
use crate::cluster::Cluster;
use crate::cluster::watch::keep_watched;
use crate::model::SiteName;
use crate::store::{CachePlan, ControllerId, Partition, Source, Wake, WatchRole};
use crate::transport::LinkState;

/// What a controller's setup has declared at a site.
#[derive(Default)]
pub(crate) struct SitePlan {
    pub(crate) caches: CachePlan,
    pub(crate) subscriptions: Vec<(Arc<Source>, WatchRole)>,
    pub(crate) rules: Vec<Rule>,
}

/// The controller whose Targets use a site.
#[derive(Clone)]
pub(crate) struct SiteController {
    pub(crate) controller: ControllerId,
    pub(crate) waker: Arc<dyn Wake>,
}

/// Those of one site. Each lasts for as long as a connection uses it.
pub(super) struct SiteCaches {
    pub(super) name: SiteName,
    pub(super) plan: SitePlan,
    pub(super) rules: Arc<[Rule]>,
    pub(super) site_controller: SiteController,
    open: Mutex<HashMap<SiteUser, Weak<SiteCache>>>,
}

impl SiteCaches {
    pub(super) fn new(name: SiteName, plan: SitePlan, site_controller: SiteController) -> Self {
        Self {
            name,
            rules: plan.rules.clone().into(),
            plan,
            site_controller,
            open: Mutex::default(),
        }
    }

    pub(super) fn find_or_open(&self, home: &Cluster, site_user: &SiteUser) -> Arc<SiteCache> {
        find_or_make(&self.open, site_user, || SiteCache::open(self, home))
    }

    /// The `host` of its requests in the metrics. Tenants choose the real ones, so those could be any number.
    pub(super) fn host_label(&self) -> String {
        format!("site/{}", self.name.name)
    }
}

/// Connections with the same one may see the same objects.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum SiteUser {
    /// The server is a part of it, because any server can claim another's id and name any user.
    User {
        server: Server,
        cluster: String,
        user: String,
    },
    /// It is not known who else has these rights.
    Alone { credentials: Credentials, cluster: String },
}

pub(super) struct SiteCache {
    /// The reflectors' way to the site.
    pub(super) cluster: Arc<Cluster>,
    members: Arc<Members>,
    pub(super) namespaces_changed: Arc<Notify>,
    _watches: AbortOnDropHandle<()>,
}

/// The connections that share a `SiteCache`, each with its client.
#[derive(Default)]
struct Members(Mutex<Vec<(Weak<ConnectionState>, kube::Client)>>);

impl SiteCache {
    fn open(site_caches: &SiteCaches, home: &Cluster) -> Arc<Self> {
        let caches = site_caches.plan.caches.build();
        for (source, role) in &site_caches.plan.subscriptions {
            if let Ok(cache) = caches.get(source) {
                cache.subscribe(
                    site_caches.site_controller.controller,
                    role.clone(),
                    site_caches.site_controller.waker.clone(),
                );
            }
        }
        let members = Arc::new(Members::default());
        let senders = members.clone();
        let client = kube::Client::new(tower::service_fn(move |request| senders.clone().send(request)), "");
        let transport = home
            .transport
            .to_site(client, &site_caches.host_label(), site_caches.rules.clone(), None);
        let cluster = home.site(transport, caches, Arc::default());
        let namespaces_changed = Arc::new(Notify::new());
        let watched = cluster.clone();
        let changed = namespaces_changed.clone();
        let users = members.clone();
        let watches = tokio::spawn(async move {
            // The first member joins just after this has been opened.
            changed.notified().await;
            if let Err(death) = keep_watched(watched, changed, || users.partitions()).await {
                tracing::error!("{death}");
            }
        });
        Arc::new(Self {
            cluster,
            members,
            namespaces_changed,
            _watches: AbortOnDropHandle::new(watches),
        })
    }

    pub(super) fn admit(&self, shared_state: &Arc<ConnectionState>, client: kube::Client) {
        self.members.0.lock().push((Arc::downgrade(shared_state), client));
        self.namespaces_changed.notify_one();
    }
}

impl Members {
    fn living(&self) -> Vec<(Arc<ConnectionState>, kube::Client)> {
        let mut members = self.0.lock();
        members.retain(|(shared_state, _)| shared_state.strong_count() > 0);
        let alive = |(shared_state, client): &(Weak<ConnectionState>, kube::Client)| {
            Some((shared_state.upgrade()?, client.clone()))
        };
        members.iter().filter_map(alive).collect()
    }

    /// The namespaces of the Targets that use the `SiteCache`. A Target that has none needs them all.
    fn partitions(&self) -> Option<BTreeSet<Partition>> {
        let wanted: BTreeSet<Partition> = self
            .living()
            .iter()
            .flat_map(|(shared_state, _)| shared_state.namespaces())
            .collect();
        match wanted.contains(&None) {
            true => Some([None].into()),
            false if wanted.is_empty() => None,
            false => Some(wanted),
        }
    }

    /// Sends a reflector's request with the newest credentials that work.
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let mut usable = self.living();
        let condition = |shared_state: &ConnectionState| shared_state.reachability.condition.borrow().clone();
        usable.retain(|(shared_state, _)| !matches!(condition(shared_state), LinkState::Down(_)));
        usable.sort_by_key(|(shared_state, _)| condition(shared_state) != LinkState::InQuestion);
        let (shared_state, client) = usable.pop().ok_or("no connection to it works")?;
        let reachability = shared_state.reachability.clone();
        // A request that hangs must not keep the connection, and so this `SiteCache`, alive.
        drop((shared_state, usable));
        let answer = client.send(request).await;
        if !answer.as_ref().is_ok_and(|it| it.status() != StatusCode::UNAUTHORIZED) {
            reachability.question();
        }
        Ok(answer?)
    }
}

pub(super) fn find_or_make<K: Clone + Eq + Hash, T>(
    all: &Mutex<HashMap<K, Weak<T>>>,
    key: &K,
    make: impl FnOnce() -> Arc<T>,
) -> Arc<T> {
    let mut all = all.lock();
    if let Some(found) = all.get(key).and_then(Weak::upgrade) {
        return found;
    }
    all.retain(|_, other| other.strong_count() > 0);
    let made = make();
    all.insert(key.clone(), Arc::downgrade(&made));
    made
}
