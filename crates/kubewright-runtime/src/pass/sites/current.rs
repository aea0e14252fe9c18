//! Whether a pass may rely on a cache that the controller did not wait for before it started.

use std::time::Duration;

use crate::model::{ApiError, Error, ErrorClass, Result};
use crate::pass::state::PassContext;
use crate::store::{Cache, Coverage, SyncState};

const ON_DEMAND_POLL: Duration = Duration::from_millis(20);
const RECHECK: Duration = Duration::from_secs(5);

/// The error that puts a pass off for a moment. It shows in no status.
pub(crate) fn not_yet(message: String) -> Error {
    ApiError::new(ErrorClass::Outdated, message).into()
}

/// A pass on demand has no queue to come back through, so it waits here. Any other gives its worker up.
pub(crate) async fn wait_if_on_demand<T>(pass: &PassContext, check: impl Fn() -> Result<T>) -> Result<T> {
    loop {
        match check() {
            Err(error) if error.is_offline() && pass.cluster().is_on_demand() => {
                tokio::time::sleep(ON_DEMAND_POLL).await
            }
            settled => return settled,
        }
    }
}

/// The namespace that a pass needs of a cache, or `None` if it needs all.
pub(crate) fn namespace_in<'a>(pass: &'a PassContext, cache: &Cache) -> Option<&'a str> {
    match cache.source.coverage {
        Coverage::OperatorNamespaces => pass.key().namespace(),
        _ => None,
    }
}

pub(crate) fn require_current(pass: &PassContext, cache: &Cache) -> Result<()> {
    let namespace = namespace_in(pass, cache);
    let watch_status = cache.watch_status(namespace);
    // A cache whose watch has not started has no store, and so none that is unsynced.
    let is_listed = cache.sync_state(namespace) == SyncState::Synced && (namespace.is_some() || cache.is_synced());
    match watch_status.last_error {
        // What was listed with a right that has been taken away must not be read any more.
        Some(refusal) if matches!(refusal.code(), Some(403 | 404)) => Err(refusal.into()),
        _ if is_listed && !watch_status.may_be_stale => Ok(()),
        Some(last_error) if last_error.code() != Some(410) && last_error.class != ErrorClass::Outdated => {
            Err(Error::waiting("Unsynced", last_error.to_string()).retry_after(RECHECK))
        }
        _ => {
            let kind = cache.kind();
            Err(not_yet(format!(
                "the cache of {kind}{} is being filled",
                kind.site_suffix()
            )))
        }
    }
}
