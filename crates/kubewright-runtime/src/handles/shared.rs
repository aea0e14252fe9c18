use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::error::Retry;
use crate::{Backoff, Result};

const ATTEMPTS: u32 = 5;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);

/// State of your own, such as a connection pool, that is built once when the operator starts.
pub struct Shared<T>(pub(crate) watch::Sender<Option<Arc<T>>>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + Sync + 'static> Shared<T> {
    pub(crate) fn empty() -> Self {
        Self(watch::Sender::new(None))
    }

    /// The state, once it is built. A controller's passes start after what its own setup declared is built.
    pub async fn get(&self) -> Arc<T> {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(value) = changes.borrow_and_update().clone() {
                return value;
            }
            // The sender is `self`'s, so the channel cannot close.
            let _ = changes.changed().await;
        }
    }

    pub(crate) async fn build<F: Future<Output = Result<T>>>(
        self,
        name: String,
        build: impl Fn() -> F,
    ) -> Result<(), String> {
        let backoff = Backoff::exponential(Duration::from_millis(500), Duration::from_secs(8));
        let mut attempt = 1;
        loop {
            let built = tokio::time::timeout(ATTEMPT_TIMEOUT, build()).await;
            match built.unwrap_or_else(|_| Err(format!("it took over {ATTEMPT_TIMEOUT:?}").into())) {
                Ok(value) => {
                    self.0.send_replace(Some(Arc::new(value)));
                    return Ok(());
                }
                Err(error) if attempt == ATTEMPTS || error.retry == Retry::Never => {
                    return Err(format!("cannot set up {name} (attempt {attempt} of {ATTEMPTS}): {error}"));
                }
                Err(error) => tracing::warn!("cannot set up {name} yet (attempt {attempt} of {ATTEMPTS}): {error}"),
            }
            tokio::time::sleep(backoff.delay(attempt)).await;
            attempt += 1;
        }
    }
}
