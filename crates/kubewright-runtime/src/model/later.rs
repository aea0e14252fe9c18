use std::sync::Arc;

use tokio::sync::watch;

/// A value that is not there yet when its handle is made. Clones share it, and it can be replaced.
pub(crate) struct Later<T>(watch::Sender<Option<Arc<T>>>);

impl<T> Later<T> {
    pub(crate) fn set(&self, value: T) {
        self.0.send_replace(Some(Arc::new(value)));
    }

    pub(crate) fn get(&self) -> Option<Arc<T>> {
        self.0.borrow().clone()
    }

    pub(crate) async fn wait(&self) -> Arc<T> {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(value) = self.get() {
                return value;
            }
            // The sender is `self`'s, so the channel cannot close.
            let _ = changes.changed().await;
        }
    }
}

impl<T> Default for Later<T> {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl<T> Clone for Later<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
