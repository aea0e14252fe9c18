//! What a controller has declared about its sites, and what passes know of them. `pass/sites/` acts on it.

use std::sync::Arc;
use std::time::Duration;

use kubewright_internal::description::Rule;
use tokio::sync::OnceCell;

use super::child_kind::ChildKind;
use super::credentials::LastCredentials;
use super::sets::SetRules;
use crate::cluster::Cluster;
use crate::cluster::sites::{ConnectionGuard, Pool};
use crate::model::SiteName;
use crate::store::Source;

/// One of a controller's sites.
pub(crate) struct SiteConfig {
    pub(crate) pool: Arc<Pool>,
    pub(crate) children: Vec<Arc<ChildKind>>,
    /// For another cluster, the Secrets at home that can hold its kubeconfig.
    pub(crate) secrets: Option<Arc<Source>>,
    /// How long it may be out of reach before the children there are given up, if the author has set a limit.
    pub(crate) patience: Option<Duration>,
    pub(crate) last_credentials: LastCredentials,
    /// The id of the cluster that the Targets are in.
    pub(crate) home: OnceCell<String>,
}

/// A site that a pass has connected to.
pub(crate) struct ConnectedSite {
    pub(crate) cluster: Arc<Cluster>,
    /// See [`Owner::origin`](crate::model::Owner::origin).
    pub(crate) origin: String,
    /// See [`SiteCluster::id`](crate::cluster::sites::SiteCluster::id).
    pub(crate) id: String,
    /// The Secret or the ServiceAccount that the pass named.
    pub(crate) via: String,
}

/// It keeps a connection open between a Target's passes.
pub(crate) struct HeldConnection {
    pub(crate) site: SiteName,
    pub(crate) via: String,
    pub(crate) guard: Arc<ConnectionGuard>,
}

/// What one set of manifests may contain beside the kinds that it has declared.
pub(crate) struct Discovery {
    pub(crate) site: Option<SiteName>,
    /// The operator may have other rights too, but only these are for a set.
    pub(crate) granted: Vec<Rule>,
    pub(crate) rules: SetRules,
}
