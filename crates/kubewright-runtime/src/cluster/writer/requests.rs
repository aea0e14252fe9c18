//! Builds the request for each write. Every one is guarded by the version that the write was decided for.

use kube::api::PropagationPolicy;
use kube::core::Request;
use kube::core::params::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::Value;

use super::Write;
use crate::model::{Key, KindInfo, Object};
use crate::transport::BuiltRequest;

/// No stored object has this version, and the API server ignores the version when it creates. So an apply that
/// carries it succeeds only if the object is absent.
const ONLY_IF_ABSENT: &str = "1";

impl Write {
    /// What the write does, as in "cannot ... ConfigMap a".
    pub(super) fn verb(&self) -> &'static str {
        match self {
            Self::Apply { .. } => "apply",
            Self::Create(_) => "create",
            Self::Patch(_) => "patch",
            Self::PatchStatus(_) => "write the status of",
            Self::Delete(_) => "delete",
        }
    }

    pub(super) fn request(&self, kind: &KindInfo, key: &Key, manager: &str, live: Option<&Object>) -> BuiltRequest {
        let requests: Request = kind.requests(key.namespace());
        let patch_params = || PatchParams {
            field_manager: Some(manager.to_owned()),
            ..PatchParams::default()
        };
        match self {
            Self::Apply { body, force, .. } => {
                let mut body = guarded(body, live);
                // With a uid, an apply cannot create the object again after it has been deleted.
                if let Some(live) = live {
                    body["metadata"]["uid"] = (*live.uid).into();
                }
                // An apply refuses unknown fields in any case. Validation would only make the server parse it twice.
                let params = PatchParams {
                    force: *force,
                    ..patch_params().validation_ignore()
                };
                requests.patch(key.name(), &params, &Patch::Apply(body))
            }
            Self::Create(body) => {
                let params = PostParams {
                    field_manager: Some(manager.to_owned()),
                    dry_run: false,
                };
                requests.create(&params, body.to_string().into())
            }
            Self::Patch(patch) => requests.patch(key.name(), &patch_params(), &Patch::Merge(guarded(patch, live))),
            Self::PatchStatus(patch) => requests.patch_subresource(
                "status",
                key.name(),
                &patch_params(),
                &Patch::Merge(guarded(patch, live)),
            ),
            Self::Delete(dependents) => {
                let preconditions = Preconditions {
                    uid: live.map(|live| live.uid.to_string()),
                    resource_version: Some(version(live).to_owned()),
                };
                // Without a propagation policy, a Job's pods would be orphaned.
                let params = match dependents {
                    PropagationPolicy::Background => DeleteParams::background(),
                    PropagationPolicy::Foreground => DeleteParams::foreground(),
                    PropagationPolicy::Orphan => DeleteParams::orphan(),
                };
                requests.delete(key.name(), &params.preconditions(preconditions))
            }
        }
    }
}

fn version(live: Option<&Object>) -> &str {
    live.map_or(ONLY_IF_ABSENT, |live| live.version.as_guard())
}

pub(super) fn guarded(body: &Value, live: Option<&Object>) -> Value {
    let mut body = body.clone();
    body["metadata"]["resourceVersion"] = version(live).into();
    body
}
