//! Keeps a plan from reaching outside the cluster.
//!
//! `Shared` state that the operator declares can be used by any controller, so no setup says which ones do. A pass is
//! therefore stopped at the moment when it asks for such state.

use std::sync::Arc;

use tokio::sync::Notify;

tokio::task_local! {
    /// It is set while work runs that must stay inside, and notified when that work tries not to.
    static TRIPWIRE: Arc<Notify>;
}

/// Runs `work`, but gives it up with `None` as soon as it reaches for the outside.
pub(crate) async fn forbid<T>(work: impl Future<Output = T>) -> Option<T> {
    let tripwire = Arc::new(Notify::new());
    tokio::select! {
        result = TRIPWIRE.scope(tripwire.clone(), work) => Some(result),
        () = tripwire.notified() => None,
    }
}

/// Call this before reaching outside. Where that is forbidden, it never completes.
pub(super) async fn reach() {
    if TRIPWIRE.try_with(|tripwire| tripwire.notify_one()).is_ok() {
        std::future::pending().await
    }
}
