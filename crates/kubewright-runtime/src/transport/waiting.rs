//! Tells when a pass is being kept waiting, by the API server or by anything else, wherever in the author's code that is.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// An API server that is well answers far sooner.
const LONG: Duration = Duration::from_secs(1);
/// A wait for anything else puts no load on the API server, so there is less reason to hold others back for it.
const LONG_ELSEWHERE: Duration = Duration::from_millis(100);

tokio::task_local! {
    static WAITER: WaitingPass;
}

struct WaitingPass {
    listener: Box<dyn Fn() + Send + Sync>,
    /// How many of its requests await their answer.
    requests: AtomicUsize,
}

/// Runs `work`, and calls `listener` when that has waited for long.
pub(crate) fn on_long_wait<F: Future>(
    listener: impl Fn() + Send + Sync + 'static,
    work: F,
) -> impl Future<Output = F::Output> {
    let waiter = WaitingPass {
        listener: Box::new(listener),
        requests: AtomicUsize::new(0),
    };
    WAITER.scope(waiter, work)
}

/// This never completes, so the work in `on_long_wait` is raced against it.
pub(crate) async fn announce_wait_elsewhere<T>() -> T {
    let has_a_request = || WAITER.try_with(|it| it.requests.load(Ordering::Relaxed) > 0) == Ok(true);
    loop {
        tokio::time::sleep(LONG_ELSEWHERE).await;
        if !has_a_request() {
            return announce().await;
        }
    }
}

/// This never completes, so a request is raced against it.
pub(crate) async fn announce_long_wait<T>() -> T {
    let _request = CountedRequest::new();
    tokio::time::sleep(LONG).await;
    announce().await
}

async fn announce<T>() -> T {
    // Watches and the Lease have no listener.
    let _ = WAITER.try_with(|waiter| (waiter.listener)());
    std::future::pending().await
}

struct CountedRequest;

impl CountedRequest {
    fn new() -> Self {
        let _ = WAITER.try_with(|waiter| waiter.requests.fetch_add(1, Ordering::Relaxed));
        Self
    }
}

impl Drop for CountedRequest {
    fn drop(&mut self) {
        let _ = WAITER.try_with(|waiter| waiter.requests.fetch_sub(1, Ordering::Relaxed));
    }
}
