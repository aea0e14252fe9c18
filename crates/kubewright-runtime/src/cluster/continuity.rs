//! Tells every feed when the cluster turns out to have gone back in time, as it does when etcd is restored.

use tokio::sync::watch;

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

    pub(super) fn lose(&self) {
        self.lost.send_replace(());
    }

    pub(super) fn settle(&self) {
        self.settled.send_replace(());
    }
}
