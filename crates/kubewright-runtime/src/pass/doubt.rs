//! Keeps a pass from acting on what may be a lost history. See `Standing::is_in_doubt`.

use super::{PassContext, Runner};
use crate::cluster::{Premise, Write};
use crate::model::{ApiError, Class};
use crate::store::Cache;

impl Runner {
    /// Whether a pass in this namespace has to wait. The other caches fail only the passes that read them.
    pub(crate) fn is_in_doubt(&self, namespace: Option<&str>) -> bool {
        let mut caches = self.child_caches().map(|(_, cache)| cache).chain([&self.targets]);
        caches.any(|cache| cache.standing(namespace).is_in_doubt)
    }
}

/// Fails while the cache is in doubt. That is an error of the Target's only if the server refuses to end the doubt.
pub(super) fn require_trust(cache: &Cache, namespace: Option<&str>) -> Result<(), ApiError> {
    let standing = cache.standing(namespace);
    if !standing.is_in_doubt {
        return Ok(());
    }
    let is_refused = |error: &ApiError| error.code().is_some_and(|code| code != 410);
    let message = format!("the cache of {} is not current", cache.kind());
    Err(match standing.trouble.filter(is_refused) {
        Some(refusal) => ApiError::new(Class::Unsynced, message).adding(refusal),
        None => ApiError::new(Class::Outdated, message),
    })
}

/// A pass can outlast the outage during which its Target was taken back to an earlier spec.
impl Premise for PassContext {
    fn check(&self, write: &Write) -> Result<(), ApiError> {
        // A status can hold what must not be lost, such as the ID of an outside resource.
        if matches!(write, Write::PatchStatus(_)) || !self.definition().origin.is_cluster() {
            return Ok(());
        }
        let targets = &self.runner.targets;
        let standing = targets.standing(self.key().namespace());
        let is_replaced = || {
            targets
                .peek(self.key())
                .is_none_or(|now| now.version != self.target.version)
        };
        if standing.is_in_doubt || (standing.lists != self.lists_at_start && is_replaced()) {
            let message = format!("the watch of {} broke off during the pass", self.key());
            return Err(ApiError::new(Class::Outdated, message));
        }
        Ok(())
    }
}
