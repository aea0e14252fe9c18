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

/// A missing claim comes first, as a StatefulSet must wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loss {
    Missing,
    Terminating,
    Replaced,
    Volume,
}

impl Loss {
    fn of(claim: Option<&PersistentVolumeClaim>, origin: &str) -> Option<Self> {
        let Some(claim) = claim else { return Some(Self::Missing) };
        if claim.metadata.deletion_timestamp.is_some() {
            return Some(Self::Terminating);
        }
        if origin_of(claim) != origin {
            return Some(Self::Replaced);
        }
        (claim.status.as_ref()?.phase.as_deref() == Some("Lost")).then_some(Self::Volume)
    }

    /// `forget` is the command that removes the note.
    pub(crate) fn message(self, claim: &str, forget: &str) -> String {
        let (what, remedy) = match self {
            Self::Missing => (
                "has gone, and a new one would lack its data",
                "restore it, or ask for a new one",
            ),
            Self::Terminating => (
                "is being deleted, and goes with its pod",
                "save its data, or give that up",
            ),
            Self::Replaced => (
                "is a new one, and may lack the data of the last",
                "restore that, or accept this one",
            ),
            Self::Volume => (
                "has lost its volume",
                "restore that, or delete the claim and ask for a new one",
            ),
        };
        format!("the claim {claim} {what}; {remedy} with `{forget}`")
    }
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
    ) -> Option<(Loss, i64)> {
        let numbered = claims.filter_map(|claim| Some((names::split_number(claim.metadata.name.as_ref()?)?.1, claim)));
        let claims = BTreeMap::from_iter(numbered);
        let loss = |number: &i64, origin: &str| Loss::of(claims.get(number).copied(), origin);
        self.0
            .retain(|number, origin| in_use.contains(number) || loss(number, origin).is_none());
        for (number, claim) in &claims {
            if is_bound(claim) && claim.metadata.deletion_timestamp.is_none() {
                self.0.entry(*number).or_insert_with(|| origin_of(claim));
            }
        }
        self.0
            .iter()
            .filter_map(|(number, origin)| Some((loss(number, origin)?, *number)))
            .min()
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
        assert_eq!(origins.update(claims.iter(), &(0..3)), Some((Loss::Missing, 2)));
        assert_eq!(origins.update(claims.iter(), &(0..2)), Some((Loss::Replaced, 1)));
        assert_eq!(origins.to_note().unwrap(), "1=b 3=d");
        assert_eq!(origins.update(claims.iter(), &(0..1)), None);
        assert_eq!(origins.to_note().unwrap(), "1=new 3=d");
    }
}
