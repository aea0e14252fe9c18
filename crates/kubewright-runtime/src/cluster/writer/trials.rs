//! Dry runs, which ask the API server whether it would accept a write.

use kube::core::params::{Patch, PatchParams, PostParams};
use serde_json::Value;

use super::Writer;
use super::requests::guarded;
use crate::model::{ApiError, Object};

impl Writer<'_> {
    /// The JSON of what this merge patch would make of `live`. It fails if the patch would.
    pub(crate) async fn try_patch(&self, patch: &Value, live: &Object) -> Result<String, ApiError> {
        let params = PatchParams {
            dry_run: true,
            field_manager: Some(self.write_options.field_manager.to_owned()),
            ..PatchParams::default()
        };
        let requests = self.kind.requests(self.key.namespace());
        let request = requests.patch(self.key.name(), &params, &Patch::Merge(guarded(patch, Some(live))));
        self.cluster.call("patch", self.kind, self.key, request).await
    }

    /// Fails if `body` could not be created, were its name free.
    pub(crate) async fn try_create(&self, body: &Value) -> Result<(), ApiError> {
        let params = PostParams {
            dry_run: true,
            field_manager: Some(self.write_options.field_manager.to_owned()),
        };
        let request = self
            .kind
            .requests(self.key.namespace())
            .create(&params, body.to_string().into());
        match self.cluster.call("create", self.kind, self.key, request).await {
            // The API server looks at the name last, after validation and admission.
            Err(error) if error.is_conflict() => Ok(()),
            answer => answer.map(drop),
        }
    }
}
