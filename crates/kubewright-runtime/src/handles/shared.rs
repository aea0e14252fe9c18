use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use crate::error::Retry;
use crate::{Backoff, Result};

const ATTEMPTS: u32 = 5;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);

tokio::task_local! {
    /// Set during a dry run that must not reach outside the cluster.
    static GUARD: Arc<Notify>;
}

/// Runs `work`, but with `guard`, gives it up as soon as it asks for `Shared` state.
pub(crate) async fn guarded<T>(guard: bool, work: impl Future<Output = T>) -> Option<T> {
    if !guard {
        return Some(work.await);
    }
    let asked = Arc::new(Notify::new());
    tokio::select! {
        result = GUARD.scope(asked.clone(), work) => Some(result),
        () = asked.notified() => None,
    }
}

/// State of your own, such as a connection pool, that is built once when the operator starts.
pub struct Shared<T> {
    pub(crate) value: watch::Sender<Option<Arc<T>>>,
    /// Flags and files are plain values. Anything else may reach outside the cluster.
    plain: bool,
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), plain: self.plain }
    }
}

impl<T: Send + Sync + 'static> Shared<T> {
    pub(crate) fn empty() -> Self {
        Self { value: watch::Sender::new(None), plain: false }
    }

    /// A plain value that is still to come, and the function that sets it. Not public API.
    #[doc(hidden)]
    pub fn pending() -> (Self, impl Fn(T) + Send + Sync + use<T>) {
        let value = watch::Sender::new(None);
        (Self { value: value.clone(), plain: true }, move |given| drop(value.send_replace(Some(Arc::new(given)))))
    }

    /// The state, once it is built. A controller's passes start after what its own setup declared is built.
    pub async fn get(&self) -> Arc<T> {
        if !self.plain && GUARD.try_with(|asked| asked.notify_one()).is_ok() {
            return std::future::pending().await;
        }
        let mut changes = self.value.subscribe();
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
                    self.value.send_replace(Some(Arc::new(value)));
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
