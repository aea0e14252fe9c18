//! Asks the API server whether a Target still is what its cache says.
//!
//! Targets and children come through different watches. So a pass can hear that a child was deleted or orphaned before
//! it hears of the Target's deletion, which caused that. It must not undo such a change.

use kube::core::params::ListParams;

use super::Runner;
use crate::cluster::Live;
use crate::model::{ApiError, Class, Key, Object};
use crate::store::Knowledge;
use crate::transport::Pager;

impl Runner {
    /// Fails if the Target has gone, has begun to go, or has left this shard.
    pub(super) async fn confirm(&self, target: &Object) -> Result<(), ApiError> {
        if !self.definition.origin.is_cluster() {
            return Ok(());
        }
        // Boxing keeps this rare and large future out of every write.
        match Box::pin(self.live_target(&target.key)).await? {
            Some(live) if live.uid != target.uid || live.terminating != target.terminating => {
                Err(is_going(&target.key))
            }
            Some(live) if !self.is_in_shard(&live) => Err(has_left(&target.key)),
            Some(_) => Ok(()),
            None => Err(is_going(&target.key)),
        }
    }

    /// Whether it is certain that there is no such Target. What came from its namespace was then restored, and is no copy.
    pub(super) async fn has_gone(&self, target: &Key) -> Result<bool, ApiError> {
        if self.targets.knowledge(target.namespace()) != Knowledge::Synced || self.targets.peek(target).is_some() {
            return Ok(false);
        }
        // It may only be outside this operator's selector or shard.
        Ok(Box::pin(self.live_target(target)).await?.is_none())
    }

    /// It is read by a list, because a controller without a status or a finalizer has no right to `get`.
    pub(super) async fn live_target(&self, key: &Key) -> Result<Live, ApiError> {
        let name = key.name().replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let mut pager = Pager::new(ListParams::default().fields(&format!("metadata.name={name}")));
        match self
            .cluster
            .list_metadata(self.kind(), key.namespace(), &mut pager)
            .await
        {
            Ok((found, _)) => Ok(found.into_iter().find(|target| target.key == *key)),
            // Its CRD has been deleted.
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn is_going(target: &Key) -> ApiError {
    ApiError::new(Class::Outdated, format!("{target} is being deleted"))
}

pub(super) fn has_left(target: &Key) -> ApiError {
    ApiError::new(Class::Outdated, format!("{target} has left this shard"))
}
