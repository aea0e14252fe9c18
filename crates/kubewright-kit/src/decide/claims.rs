//! The annotations that protect a StatefulSet's claims after their Target has gone.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec};
use kube::ResourceExt;

use super::references::{self, SECRET};

/// It names the Secrets of the pods that use the claim. A new password for one of them would not open its data.
pub(crate) const OPENED_BY: &str = "opened-by/secrets";

pub(crate) fn annotations(pod: &PodTemplateSpec) -> BTreeMap<&'static str, String> {
    let secrets = BTreeSet::from_iter(references::used_by(pod, &SECRET).into_iter().map(|it| it.name));
    BTreeMap::from([
        // A claim has the instance label and no owner, so Argo CD would take it for the Application's, and prune it.
        ("argocd.argoproj.io/compare-options", "IgnoreExtraneous".to_owned()),
        ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false".to_owned()),
        (OPENED_BY, Vec::from_iter(secrets).join(",")),
    ])
}

/// Those of `wanted` that the claim has to be given. Options that somebody has set for Argo CD stay.
pub(crate) fn missing<'a>(
    wanted: &'a BTreeMap<&str, String>,
    claim: &PersistentVolumeClaim,
) -> BTreeMap<&'a str, &'a str> {
    let is_missing = |name: &str, value: &str| match claim.annotations().get(name) {
        Some(stored) => name == OPENED_BY && stored != value,
        None => !value.is_empty(),
    };
    let all = wanted.iter().map(|(name, value)| (*name, value.as_str()));
    all.filter(|(name, value)| is_missing(name, value)).collect()
}

pub(crate) fn is_opened_by(claim: &PersistentVolumeClaim, secret: &str) -> bool {
    let names = claim.annotations().get(OPENED_BY);
    claim.metadata.deletion_timestamp.is_none()
        && names.is_some_and(|names| names.split(',').any(|name| name == secret))
}
