//! An object's metadata, decoded.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kubewright_internal::unconverted::Unconverted;
use serde::Deserialize;

use crate::model::{ApiError, ErrorClass, Identity, KindInfo, OwnerAnnotation};

/// The parts of `metadata` that decisions need.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) finalizers: Vec<String>,
    pub(crate) owner_references: Vec<OwnerReference>,
    pub(crate) creation_timestamp: Option<Time>,
    pub(crate) deletion_timestamp: Option<Time>,
    pub(crate) deletion_grace_period_seconds: Option<i64>,
}

impl Meta {
    /// The name of the Velero restore that made the object. A copy of a restored object has it too.
    pub(crate) fn restore(&self) -> Option<&str> {
        self.labels.get("velero.io/restore-name").map(String::as_str)
    }

    /// Fails if the object only stands in for one that the conversion webhook cannot convert.
    pub(crate) fn require_converted(&self, kind: &KindInfo) -> Result<(), ApiError> {
        let Some(unconverted) = Unconverted::among(&self.annotations, &kind.api.group) else {
            return Ok(());
        };
        Err(ApiError::new(ErrorClass::Unreadable, unconverted.explanation()))
    }

    pub(crate) fn owner_annotation(&self, identity: &Identity) -> Option<OwnerAnnotation> {
        serde_json::from_str(self.annotations.get(&identity.owner_annotation)?).ok()
    }
}

#[derive(Deserialize)]
pub(crate) struct WithMetadata<M> {
    pub(crate) metadata: M,
}
