use std::fmt;

use anyhow::ensure;
use kube::core::ApiResource;
use kubewright::Kind;
use serde_json::Value;

use super::scope::name_of;
use super::view::View;
use crate::Result;

/// The objects of a history at one moment, for an [invariant](crate::Explore::invariant).
pub struct Snapshot<'a>(pub(super) &'a View);

impl Snapshot<'_> {
    /// The namespace that the samples are in.
    pub fn namespace(&self) -> &str {
        &self.0.scope.sandbox
    }

    /// The objects of a kind in that namespace, or all of them if the kind has no namespace.
    ///
    /// It fails unless the kind is a sample's, or one that the operator watches. Claims, Secrets and Jobs are always
    /// there, and so are pods if they are simulated.
    pub fn all<K: Kind>(&self) -> Result<Vec<K>> {
        let kind = name_of(&self.0.scope.kinds, &ApiResource::erase::<K>(&()));
        ensure!(
            !kind.is_empty(),
            "the kind {} is not observed; it needs a handle that watches it, or a sample",
            K::kind(&())
        );
        let objects = self.0.objects.iter();
        let here = objects.filter(|(id, _)| id.kind_name() == kind && id.namespace().is_none());
        here.map(|(_, object)| Ok(serde_json::from_value(Value::clone(object))?))
            .collect()
    }
}

/// The objects are left out, as some may be Secrets.
impl fmt::Debug for Snapshot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}
