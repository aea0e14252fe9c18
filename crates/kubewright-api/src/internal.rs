//! What Kubewright's other crates need of this one, and authors do not. It is not public API.

use kubewright_internal::description::Rule;

use crate::grant::Grant;
pub use crate::schema::{outline, references};

impl From<Grant> for Rule {
    fn from(grant: Grant) -> Self {
        grant.0
    }
}

impl From<Rule> for Grant {
    fn from(rule: Rule) -> Self {
        Self(rule)
    }
}
