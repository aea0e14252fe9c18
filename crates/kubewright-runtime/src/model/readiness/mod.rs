//! Whether a child is ready. That takes evidence: a kind that has a status must have reported, and about the spec that it
//! has now. `docs/children.md` lists the rules, and where they differ from kstatus.

mod built_in;
mod conditions;
mod custom;
#[cfg(test)]
mod custom_tests;
mod facts;
mod phase;
mod schema;
mod verdict;

use self::facts::Facts;
pub(crate) use self::schema::StatusSchema;
pub(crate) use self::verdict::Readiness;
use super::{KindInfo, Object};

impl Readiness {
    /// By the default rule for the kind. `same_spec_since` is an earlier generation whose status counts too.
    pub(crate) fn of(kind: &KindInfo, schema: StatusSchema, object: &Object, same_spec_since: Option<i64>) -> Self {
        if object.terminating {
            return Self::Progressing("it is being deleted".into());
        }
        let mut facts: Facts = object.part().unwrap_or_default();
        facts.metadata.generation = same_spec_since.or(facts.metadata.generation);
        if kind.is_built_in() {
            built_in::judge(&kind.qualified, &facts)
        } else {
            custom::judge(&kind.qualified, schema, &facts)
        }
    }
}
