//! Whether a pass may rely on a cache that the controller did not wait for before it started.

use std::time::Duration;

use crate::model::{ApiError, Class, Error, Result};
use crate::pass::state::PassContext;
use crate::store::{Cache, Coverage, Knowledge};

const STAGED_POLL: Duration = Duration::from_millis(20);
const RECHECK: Duration = Duration::from_secs(5);

/// The error that puts a pass off for a moment. It shows in no status.
pub(crate) fn not_yet(message: String) -> Error {
    ApiError::new(Class::Outdated, message).into()
}

/// A staged pass has no queue to come back through, so it waits here. Any other gives its worker up.
pub(crate) async fn when_staged_wait<T>(pass: &PassContext, check: impl Fn() -> Result<T>) -> Result<T> {
    loop {
        match check() {
            Err(error) if error.is_offline() && pass.cluster().is_staged() => tokio::time::sleep(STAGED_POLL).await,
            settled => return settled,
        }
    }
}

pub(crate) fn require_current(pass: &PassContext, cache: &Cache) -> Result<()> {
    let namespace = match cache.source.coverage {
        Coverage::OperatorNamespaces => pass.key().namespace(),
        _ => None,
    };
    let standing = cache.standing(namespace);
    // A cache whose watch has not started has no view, and so none that is unsynced.
    let is_listed = cache.knowledge(namespace) == Knowledge::Synced && (namespace.is_some() || cache.is_synced());
    match standing.trouble {
        // What was listed with a right that has been taken away must not be read any more.
        Some(refusal) if matches!(refusal.code(), Some(403 | 404)) => Err(refusal.into()),
        _ if is_listed && !standing.is_in_doubt => Ok(()),
        Some(trouble) if trouble.code() != Some(410) && trouble.class != Class::Outdated => {
            Err(Error::waiting("Unsynced", trouble.to_string()).retry_after(RECHECK))
        }
        _ => {
            let kind = cache.kind();
            Err(not_yet(format!(
                "the cache of {kind}{} is being filled",
                kind.whereabouts()
            )))
        }
    }
}
