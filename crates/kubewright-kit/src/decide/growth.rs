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

pub(crate) fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim
        .status
        .as_ref()
        .is_some_and(|status| status.phase.as_deref() == Some("Bound"))
}

fn capacity(claim: &PersistentVolumeClaim) -> Option<&Quantity> {
    claim.status.as_ref()?.capacity.as_ref()?.get("storage")
}

/// A size may be taken back for as long as no volume has reached it, as after a typo that the storage cannot meet. A claim that
/// somebody has grown by hand is no obstacle, and nor is a volume that is larger than its claim asked for.
pub(crate) fn is_shrink(wanted: Amount, live: &Quantity, claims: &[&PersistentVolumeClaim]) -> bool {
    let size = |claim: &PersistentVolumeClaim| amount(requested(claim)).min(amount(capacity(claim)));
    wanted < amount(Some(live)) && claims.iter().any(|claim| size(claim) > wanted)
}

/// The API server lets only a bound claim grow. Many drivers round a size up, so a volume may be large enough already.
pub(crate) fn should_grow(claim: &PersistentVolumeClaim, wanted: Amount) -> bool {
    is_bound(claim) && amount(requested(claim)).max(amount(capacity(claim))) < wanted
}

/// Why the claim does not have this size yet, if it is growing or has still to.
pub(crate) fn progress(claim: &PersistentVolumeClaim, wanted: Amount) -> Option<String> {
    let name = claim.name_any();
    let Some(status) = claim.status.as_ref().filter(|_| is_bound(claim)) else {
        return (amount(requested(claim)) < wanted).then(|| format!("the claim {name} will grow once it is bound"));
    };
    let capacity = capacity(claim)?;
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_that_is_large_enough_is_not_asked_to_grow() {
        let claim = json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}, "status": {"phase": "Bound", "capacity": {"storage": "5Gi"}}});
        let claim = serde_json::from_value(claim).unwrap();
        let grows_to = |size: &str| should_grow(&claim, amount(Some(&Quantity(size.into()))));
        assert_eq!([grows_to("5Gi"), grows_to("6Gi")], [false, true]);
    }

    #[test]
    fn only_a_size_that_a_volume_has_cannot_be_taken_back() {
        for (request, capacity, expected) in [("9Ti", "1Gi", false), ("9Ti", "9Ti", true), ("1Gi", "5Gi", false)] {
            let claim = json!({"spec": {"resources": {"requests": {"storage": request}}}, "status": {"capacity": {"storage": capacity}}});
            let (wanted, live) = (amount(Some(&Quantity("2Gi".into()))), Quantity("9Ti".into()));
            assert_eq!(
                is_shrink(wanted, &live, &[&serde_json::from_value(claim).unwrap()]),
                expected
            );
        }
    }
}
