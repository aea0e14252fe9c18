//! Which connections a Target keeps open between its passes. Its use of one is a stay.

use std::sync::Arc;

use super::record::Record;
use crate::cluster::sites::{Credentials, Stay};
use crate::pass::state::{HeldStay, PassContext, SiteConfig};

/// A Target that never completes a pass must not collect a connection for each credential that it has had.
const MOST_STAYS: usize = 8;

/// The Target's earlier stays go on, so that a mirror outlasts the time in which a new credential is checked.
pub(crate) fn stay_with(pass: &PassContext, site: &SiteConfig, via: &str, credentials: Credentials) -> Arc<Stay> {
    let connection = site.pool.connection(&pass.controller.cluster, credentials);
    pass.controller.memory.of(pass.key(), |it| {
        let stays = &mut it.stays;
        let is_it = |held: &HeldStay| held.via == via && Arc::ptr_eq(&held.stay.connection, &connection);
        let held = match stays.iter().position(is_it) {
            Some(at) => stays.remove(at),
            None => HeldStay {
                site: site.pool.name.clone(),
                via: via.to_owned(),
                stay: Arc::new(connection.stay(pass.key())),
            },
        };
        let stay = held.stay.clone();
        stays.push(held);
        if stays.len() > MOST_STAYS {
            stays.remove(0);
        }
        stay
    })
}

/// The stays that have to outlast the Target, because a child that it was creating at the site may still arrive.
pub(crate) fn stays_for_late_children(pass: &PassContext, site: &SiteConfig) -> Vec<Arc<Stay>> {
    pass.controller.memory.of(pass.key(), |it| {
        let stays = it.stays.iter();
        let needed = stays.filter(|held| held.site == site.pool.name && it.unanswered_creations > 0);
        needed.map(|held| held.stay.clone()).collect()
    })
}

/// Keeps only the latest stay for each Secret or account that this pass has used, or that the record still names.
pub(crate) fn end_other_stays(pass: &PassContext, record: &Record) {
    let is_needed = |held: &HeldStay| {
        pass.visit(Some(&held.site)).is_some_and(|visit| visit.via == held.via)
            || record
                .places
                .iter()
                .any(|it| it.site.as_deref() == Some(&held.site.name) && it.via == held.via)
    };
    pass.controller.memory.of(pass.key(), |it| {
        let mut kept: Vec<HeldStay> = Vec::new();
        for held in it.stays.drain(..).filter(is_needed) {
            kept.retain(|earlier| earlier.site != held.site || earlier.via != held.via);
            kept.push(held);
        }
        it.stays = kept;
    });
}
