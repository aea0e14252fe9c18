//! The connections of one site. Each lasts for as long as a Target uses it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::site_cache::{SiteCaches, SiteController, SitePlan, find_or_make};
use super::{Connection, Credentials, Kubeconfig};
use crate::cluster::Cluster;
use crate::model::SiteName;
use crate::store::Source;

pub(crate) struct Pool {
    pub(crate) name: SiteName,
    connections: Mutex<HashMap<Credentials, Weak<Connection>>>,
    site_caches: Arc<SiteCaches>,
}

impl Pool {
    pub(crate) fn new(name: SiteName, plan: SitePlan, site_controller: SiteController) -> Self {
        Self {
            site_caches: Arc::new(SiteCaches::new(name.clone(), plan, site_controller)),
            name,
            connections: Mutex::default(),
        }
    }

    /// What is cached at the site.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.site_caches.plan.caches.sources()
    }

    /// Reads a kubeconfig that names another cluster than `home`. An error goes on from "the kubeconfig".
    pub(crate) fn credentials(home: &Cluster, kubeconfig: &[u8]) -> Result<Credentials, String> {
        Kubeconfig::read(kubeconfig, &home.dialer).map(Credentials::Kubeconfig)
    }

    /// It returns at once. A new connection is made in the background.
    pub(crate) fn connection(&self, home: &Arc<Cluster>, credentials: Credentials) -> Arc<Connection> {
        let open = || Connection::open(self.site_caches.clone(), home.clone(), credentials.clone());
        find_or_make(&self.connections, &credentials, open)
    }

    pub(crate) fn connections(&self) -> Vec<Arc<Connection>> {
        self.connections.lock().values().filter_map(Weak::upgrade).collect()
    }
}
