//! The caches of one site as one user sees it, and the watches that feed them.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use http::{Request, Response, StatusCode};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::connection::Line;
use super::kubeconfig::Server;
use super::{Credentials, Pool};
use crate::cluster::Cluster;
use crate::cluster::watch::keep_watched;
use crate::store::Partition;
use crate::transport::Condition;

/// Connections with the same one may see the same objects.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Viewpoint {
    /// The server is a part of it, because any server can claim another's id and name any user.
    User {
        server: Server,
        cluster: String,
        user: String,
    },
    /// It is not known who else has these rights.
    Alone { credentials: Credentials, cluster: String },
}

pub(super) struct Mirror {
    /// The feeds' way to the site.
    pub(super) cluster: Arc<Cluster>,
    members: Arc<Members>,
    pub(super) namespaces_changed: Arc<Notify>,
    _watches: AbortOnDropHandle<()>,
}

/// The connections that share a mirror, each with its client.
#[derive(Default)]
struct Members(Mutex<Vec<(Weak<Line>, kube::Client)>>);

impl Mirror {
    pub(super) fn open(pool: &Pool, home: &Cluster) -> Arc<Self> {
        let caches = pool.plan.caches.build();
        for (source, role) in &pool.plan.subscriptions {
            if let Ok(cache) = caches.get(source) {
                cache.subscribe(pool.guests.controller, role.clone(), pool.guests.waker.clone());
            }
        }
        let members = Arc::new(Members::default());
        let senders = members.clone();
        let client = kube::Client::new(tower::service_fn(move |request| senders.clone().send(request)), "");
        let transport = home
            .transport
            .to_site(client, &pool.host_label(), pool.rules.clone(), None);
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

    pub(super) fn admit(&self, line: &Arc<Line>, client: kube::Client) {
        self.members.0.lock().push((Arc::downgrade(line), client));
        self.namespaces_changed.notify_one();
    }
}

impl Members {
    fn living(&self) -> Vec<(Arc<Line>, kube::Client)> {
        let mut members = self.0.lock();
        members.retain(|(line, _)| line.strong_count() > 0);
        let alive = |(line, client): &(Weak<Line>, kube::Client)| Some((line.upgrade()?, client.clone()));
        members.iter().filter_map(alive).collect()
    }

    /// The namespaces of the Targets that use the mirror. A Target that has none needs them all.
    fn partitions(&self) -> Option<BTreeSet<Partition>> {
        let wanted: BTreeSet<Partition> = self.living().iter().flat_map(|(line, _)| line.namespaces()).collect();
        match wanted.contains(&None) {
            true => Some([None].into()),
            false if wanted.is_empty() => None,
            false => Some(wanted),
        }
    }

    /// Sends a feed's request with the newest credentials that work.
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let mut usable = self.living();
        let condition = |line: &Line| line.lifeline.condition.borrow().clone();
        usable.retain(|(line, _)| !matches!(condition(line), Condition::Down(_)));
        usable.sort_by_key(|(line, _)| condition(line) != Condition::InQuestion);
        let (line, client) = usable.pop().ok_or("no connection to it works")?;
        let lifeline = line.lifeline.clone();
        // A request that hangs must not keep the connection, and so this mirror, alive.
        drop((line, usable));
        let answer = client.send(request).await;
        if !answer.as_ref().is_ok_and(|it| it.status() != StatusCode::UNAUTHORIZED) {
            lifeline.question();
        }
        Ok(answer?)
    }
}
