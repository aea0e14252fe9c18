//! Lets a task hear that one of its requests is taking long, wherever in the author's code that was made.

use std::time::Duration;

/// An API server that is well answers far sooner.
const LONG: Duration = Duration::from_secs(1);

tokio::task_local! {
    static ON_LONG_WAIT: Box<dyn Fn() + Send + Sync>;
}

/// Runs `work`, and calls `listener` whenever a request of its has gone unanswered for long.
pub(crate) fn on_long_wait<F: Future>(
    listener: impl Fn() + Send + Sync + 'static,
    work: F,
) -> impl Future<Output = F::Output> {
    ON_LONG_WAIT.scope(Box::new(listener), work)
}

/// This never completes, so a request is raced against it.
pub(super) async fn announce_long_wait<T>() -> T {
    tokio::time::sleep(LONG).await;
    // Watches and the Lease have no listener.
    let _ = ON_LONG_WAIT.try_with(|listener| listener());
    std::future::pending().await
}
