//! Tells every reflector when the cluster turns out to have gone back in time, as it does when etcd is restored.

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct RelistSignals {
    needed: watch::Sender<()>,
    synced: watch::Sender<()>,
}

impl RelistSignals {
    /// It changes when every store has to be listed again.
    pub(super) fn relists_needed(&self) -> watch::Receiver<()> {
        self.needed.subscribe()
    }

    /// It changes when a store is known to be current again.
    pub(crate) fn syncs(&self) -> watch::Receiver<()> {
        self.synced.subscribe()
    }

    pub(super) fn require_relists(&self) {
        self.needed.send_replace(());
    }

    pub(super) fn mark_synced(&self) {
        self.synced.send_replace(());
    }
}
