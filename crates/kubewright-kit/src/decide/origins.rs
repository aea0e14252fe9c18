//! Whether a StatefulSet's claims are still the ones that have its data. Pure.
//!
//! Kubernetes makes an empty claim in place of one that is missing. A claim's uid cannot tell that, since a restore changes it too. So
//! each claim has the uid that it first had in an annotation, and a note on the Target has those of all that were bound.

use std::collections::BTreeMap;
use std::ops::Range;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;

use super::growth::is_bound;
use crate::build::names;

pub(crate) const ORIGIN: &str = "data/origin";

pub(crate) fn origin_of(claim: &PersistentVolumeClaim) -> String {
    let marked = claim.annotations().get(ORIGIN).cloned();
    marked.unwrap_or_else(|| format!("{:.8}", claim.uid().unwrap_or_default()))
}

/// The origins of the claims of one template, by their pods' numbers.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Origins(BTreeMap<i64, String>);

#[derive(Debug, PartialEq)]
pub(crate) enum Loss {
    Missing,
    Replaced,
}

impl Origins {
    /// As in `0=1f2e3d4c 1=5b6a7988`.
    pub(crate) fn from_note(text: &str) -> Self {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        Self(
            pairs
                .filter_map(|(number, origin)| Some((number.parse().ok()?, origin.to_owned())))
                .collect(),
        )
    }

    pub(crate) fn to_note(&self) -> Option<String> {
        let pairs = self.0.iter().map(|(number, origin)| format!("{number}={origin}"));
        Some(Vec::from_iter(pairs).join(" ")).filter(|text| !text.is_empty())
    }

    /// Takes in the claims that are there now, and returns the first that is lost. One that no pod uses is a person's to delete.
    pub(crate) fn update<'a>(
        &mut self,
        claims: impl Iterator<Item = &'a PersistentVolumeClaim>,
        in_use: &Range<i64>,
    ) -> Option<(i64, Loss)> {
        let numbered = claims.filter_map(|claim| Some((names::split_number(claim.metadata.name.as_ref()?)?.1, claim)));
        let claims = BTreeMap::from_iter(numbered);
        let loss = |number: &i64, origin: &String| match claims.get(number) {
            None => Some(Loss::Missing),
            Some(claim) => (origin_of(claim) != *origin).then_some(Loss::Replaced),
        };
        self.0
            .retain(|number, origin| in_use.contains(number) || loss(number, origin).is_none());
        for (number, claim) in claims.iter().filter(|(_, claim)| is_bound(claim)) {
            self.0.entry(*number).or_insert_with(|| origin_of(claim));
        }
        let losses = self
            .0
            .iter()
            .filter_map(|(number, origin)| Some((*number, loss(number, origin)?)));
        // A missing one comes first, as it can still be restored.
        losses.min_by_key(|(_, loss)| *loss != Loss::Missing)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_claim_that_was_bound_and_is_in_use_can_be_lost() {
        let claim = |number: u8, uid: &str, phase: &str| {
            let claim =
                json!({"metadata": {"name": format!("data-a-{number}"), "uid": uid}, "status": {"phase": phase}});
            serde_json::from_value::<PersistentVolumeClaim>(claim).unwrap()
        };
        let mut origins = Origins::from_note("1=b 2=c 3=d");
        let claims = [
            claim(0, "a", "Pending"),
            claim(1, "new", "Bound"),
            claim(3, "d", "Bound"),
        ];
        assert_eq!(origins.update(claims.iter(), &(0..3)), Some((2, Loss::Missing)));
        assert_eq!(origins.update(claims.iter(), &(0..2)), Some((1, Loss::Replaced)));
        assert_eq!(origins.to_note().unwrap(), "1=b 3=d");
        assert_eq!(origins.update(claims.iter(), &(0..1)), None);
        assert_eq!(origins.to_note().unwrap(), "1=new 3=d");
    }
}
