//! Which connections a Target keeps open between its passes. It holds a guard for each.

use std::sync::Arc;

use super::record::Record;
use crate::cluster::sites::{ConnectionGuard, Credentials};
use crate::pass::state::{HeldConnection, PassContext, SiteConfig};

/// A Target that never completes a pass must not collect a connection for each credential that it has had.
const MOST_CONNECTIONS: usize = 8;

/// The Target's earlier guards go on, so that a `SiteCache` outlasts the time in which a new credential is checked.
pub(crate) fn hold_connection(
    pass: &PassContext,
    site: &SiteConfig,
    via: &str,
    credentials: Credentials,
) -> Arc<ConnectionGuard> {
    let connection = site.pool.connection(&pass.controller.cluster, credentials);
    pass.controller.memory.of(pass.key(), |it| {
        let guards = &mut it.guards;
        let is_it = |held: &HeldConnection| held.via == via && Arc::ptr_eq(&held.guard.connection, &connection);
        let held = match guards.iter().position(is_it) {
            Some(at) => guards.remove(at),
            None => HeldConnection {
                site: site.pool.name.clone(),
                via: via.to_owned(),
                guard: Arc::new(connection.guard(pass.key())),
            },
        };
        let guard = held.guard.clone();
        guards.push(held);
        if guards.len() > MOST_CONNECTIONS {
            guards.remove(0);
        }
        guard
    })
}

/// The guards that have to outlast the Target, because a child that it was creating at the site may still arrive.
pub(crate) fn guards_for_late_children(pass: &PassContext, site: &SiteConfig) -> Vec<Arc<ConnectionGuard>> {
    pass.controller.memory.of(pass.key(), |it| {
        let guards = it.guards.iter();
        let needed = guards.filter(|held| held.site == site.pool.name && it.unanswered_creations > 0);
        needed.map(|held| held.guard.clone()).collect()
    })
}

/// Keeps only the latest guard for each Secret or account that this pass has used, or that the record still names.
pub(crate) fn release_other_connections(pass: &PassContext, record: &Record) {
    let is_needed = |held: &HeldConnection| {
        pass.connected_site(Some(&held.site))
            .is_some_and(|connected_site| connected_site.via == held.via)
            || record
                .locations
                .iter()
                .any(|it| it.site.as_deref() == Some(&held.site.name) && it.via == held.via)
    };
    pass.controller.memory.of(pass.key(), |it| {
        let mut kept: Vec<HeldConnection> = Vec::new();
        for held in it.guards.drain(..).filter(is_needed) {
            kept.retain(|earlier| earlier.site != held.site || earlier.via != held.via);
            kept.push(held);
        }
        it.guards = kept;
    });
}
