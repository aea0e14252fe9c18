//! What a Target's annotations ask for.

use std::collections::BTreeMap;

use kubewright_internal::outside::policy_annotation;

use crate::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    /// Create, update and delete.
    Manage,
    /// Create and update.
    Retain,
    /// Only look.
    Observe,
}

pub(crate) fn policy(annotations: &BTreeMap<String, String>, domain: &str, holds_data: bool) -> Result<Policy, String> {
    let name = policy_annotation(domain);
    let given = annotations.get(&name).map(|value| value.trim().to_ascii_lowercase());
    match given.as_deref() {
        None if holds_data => Ok(Policy::Retain),
        None | Some("manage") => Ok(Policy::Manage),
        Some("retain") => Ok(Policy::Retain),
        Some("observe") => Ok(Policy::Observe),
        Some(_) => Err(format!("the annotation {name} must be manage, retain or observe")),
    }
}

/// A request to take resources over: `SORT/CHILD=ID` and `from-PLACE`, separated by commas.
#[derive(Clone, Copy, Default)]
pub(crate) struct Adoption<'a>(pub(crate) Option<&'a str>);

impl<'a> Adoption<'a> {
    pub(crate) fn digest(self) -> Option<String> {
        self.0.map(digest::short)
    }

    fn entries(self) -> impl Iterator<Item = &'a str> {
        self.0.unwrap_or_default().split(',').map(str::trim)
    }

    /// `child` is `SORT/CHILD`.
    pub(crate) fn id_for(self, child: &str) -> Option<&'a str> {
        self.entries()
            .find_map(|entry| entry.strip_prefix(child)?.strip_prefix('='))
    }

    /// `place` is a cluster or an account.
    pub(crate) fn takes_over_from(self, place: &str) -> bool {
        self.entries().any(|entry| entry.strip_prefix("from-") == Some(place))
    }
}
