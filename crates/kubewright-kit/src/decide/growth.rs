//! What a new size in a StatefulSet's claim template means for the claims that were made from it.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;

use crate::Amount;

pub(crate) fn requested(claim: &PersistentVolumeClaim) -> Option<&Quantity> {
    claim
        .spec
        .as_ref()?
        .resources
        .as_ref()?
        .requests
        .as_ref()?
        .get("storage")
}

fn amount(quantity: Option<&Quantity>) -> Amount {
    quantity
        .and_then(|quantity| Amount::of(quantity).ok())
        .unwrap_or_default()
}

fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim
        .status
        .as_ref()
        .is_some_and(|status| status.phase.as_deref() == Some("Bound"))
}

/// A size may be taken back for as long as no claim has it. A claim that somebody has grown by hand is no obstacle.
pub(crate) fn is_shrink(wanted: Amount, live: &Quantity, claims: &[&PersistentVolumeClaim]) -> bool {
    wanted < amount(Some(live)) && claims.iter().any(|claim| amount(requested(claim)) > wanted)
}

/// The API server lets only a bound claim grow.
pub(crate) fn should_grow(claim: &PersistentVolumeClaim, wanted: Amount) -> bool {
    is_bound(claim) && amount(requested(claim)) < wanted
}

/// Why the claim does not have this size yet, if it is growing or has still to.
pub(crate) fn progress(claim: &PersistentVolumeClaim, wanted: Amount) -> Option<String> {
    let name = claim.name_any();
    let Some(status) = claim.status.as_ref().filter(|_| is_bound(claim)) else {
        return (amount(requested(claim)) < wanted).then(|| format!("the claim {name} will grow once it is bound"));
    };
    let capacity = status.capacity.as_ref()?.get("storage")?;
    if amount(Some(capacity)) >= wanted {
        return None;
    }
    let messages = status
        .conditions
        .iter()
        .flatten()
        .filter_map(|condition| condition.message.as_deref());
    let details: String = messages.map(|message| format!(": {message}")).collect();
    Some(format!(
        "the claim {name} is growing from {} to {}{details}",
        capacity.0,
        wanted.quantity().0
    ))
}
