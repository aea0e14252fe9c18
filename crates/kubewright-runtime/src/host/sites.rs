//! The sites of all controllers together.

use std::sync::Arc;

use crate::cluster::sites::{Pool, SiteCluster};
use crate::controller::Controller;

pub(super) fn pools(controllers: &[Arc<Controller>]) -> impl Iterator<Item = &Arc<Pool>> {
    let sites = controllers.iter().flat_map(|it| &it.context.definition.handles.sites);
    sites.map(|site| &site.pool)
}

/// What each connection led to when it was last up.
pub(super) fn reached_clusters(controllers: &[Arc<Controller>]) -> Vec<SiteCluster> {
    let connections = pools(controllers).flat_map(|pool| pool.connections());
    connections.filter_map(|connection| connection.look().1).collect()
}
