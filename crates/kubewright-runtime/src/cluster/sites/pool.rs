//! The connections and the mirrors of one site. Each lasts for as long as a Target uses it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use kubewright_internal::description::Rule;
use parking_lot::Mutex;

use super::mirror::{Mirror, Viewpoint};
use super::{Connection, Credentials, Kubeconfig};
use crate::cluster::Cluster;
use crate::model::SiteName;
use crate::store::{CachePlan, ControllerId, Role, Source, Wake};

/// What a controller's setup has declared at a site.
#[derive(Default)]
pub(crate) struct SitePlan {
    pub(crate) caches: CachePlan,
    pub(crate) subscriptions: Vec<(Arc<Source>, Role)>,
    pub(crate) rules: Vec<Rule>,
}

/// The controller whose Targets use a site.
#[derive(Clone)]
pub(crate) struct Guests {
    pub(crate) controller: ControllerId,
    pub(crate) waker: Arc<dyn Wake>,
}

pub(crate) struct Pool {
    pub(crate) name: SiteName,
    pub(crate) plan: SitePlan,
    pub(super) rules: Arc<[Rule]>,
    pub(super) guests: Guests,
    connections: Mutex<HashMap<Credentials, Weak<Connection>>>,
    mirrors: Mutex<HashMap<Viewpoint, Weak<Mirror>>>,
}

impl Pool {
    pub(crate) fn new(name: SiteName, plan: SitePlan, guests: Guests) -> Self {
        Self {
            name,
            rules: plan.rules.clone().into(),
            plan,
            guests,
            connections: Mutex::default(),
            mirrors: Mutex::default(),
        }
    }

    /// Reads a kubeconfig that names another cluster than `home`. An error goes on from "the kubeconfig".
    pub(crate) fn credentials(home: &Cluster, kubeconfig: &[u8]) -> Result<Credentials, String> {
        Kubeconfig::read(kubeconfig, &home.dialer).map(Credentials::Kubeconfig)
    }

    /// It returns at once. A new connection is made in the background.
    pub(crate) fn connection(self: &Arc<Self>, home: &Arc<Cluster>, credentials: Credentials) -> Arc<Connection> {
        let open = || Connection::open(self.clone(), home.clone(), credentials.clone());
        find_or_make(&self.connections, &credentials, open)
    }

    pub(super) fn mirror(&self, home: &Cluster, viewpoint: &Viewpoint) -> Arc<Mirror> {
        find_or_make(&self.mirrors, viewpoint, || Mirror::open(self, home))
    }

    pub(crate) fn connections(&self) -> Vec<Arc<Connection>> {
        self.connections.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// The `host` of its requests in the metrics. Tenants choose the real ones, so those could be any number.
    pub(super) fn host_label(&self) -> String {
        format!("site/{}", self.name.name)
    }
}

fn find_or_make<K: Clone + Eq + Hash, T>(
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
