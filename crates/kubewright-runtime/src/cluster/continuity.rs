//! Tells every feed when the cluster turns out to have gone back in time, as it does when etcd is restored.

use tokio::sync::watch;

use super::Cluster;
use crate::model::{ApiError, Class, KindInfo};
use crate::store::Coverage;

#[derive(Default)]
pub(crate) struct Continuity {
    lost: watch::Sender<()>,
    settled: watch::Sender<()>,
}

impl Continuity {
    /// It changes when every view has to be listed again.
    pub(super) fn losses(&self) -> watch::Receiver<()> {
        self.lost.subscribe()
    }

    /// It changes when a view is no longer in doubt.
    pub(crate) fn settlements(&self) -> watch::Receiver<()> {
        self.settled.subscribe()
    }

    pub(super) fn settle(&self) {
        self.settled.send_replace(());
    }
}

impl Cluster {
    /// The server has shown an earlier version of this kind than we have seen. Returns the error for whoever noticed.
    pub(super) fn lose_history(&self, kind: &KindInfo) -> ApiError {
        let message = format!("the versions of {kind} went backwards, as they do when etcd is restored");
        tracing::warn!(parent: None, "{message}. Listing everything again");
        for cache in self
            .caches
            .iter()
            .filter(|cache| cache.source.coverage != Coverage::Local)
        {
            for partition in cache.partitions() {
                cache.edit_standing(&partition, |standing| standing.is_in_doubt = true);
            }
        }
        self.continuity.lost.send_replace(());
        ApiError::new(Class::Outdated, message)
    }
}
