//! Which workflow step declared something. A step that is skipped keeps what it once declared.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Identity, Meta};

/// The part of the author's code that declares a child, `Fields` or an action.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Declarer {
    Step(Arc<str>),
    OutsideSteps,
    /// The controller has no steps, or had none then. So it may be any step's.
    Unknown,
}

impl Declarer {
    /// The one that a child's marks name.
    pub(crate) fn of_child(meta: &Meta, identity: &Identity) -> Self {
        match meta
            .owner_annotation(identity)
            .and_then(|owner_annotation| owner_annotation.step)
        {
            Some(step) => Self::Step(step.into()),
            None if meta.annotations.contains_key(&identity.outside_steps_annotation) => Self::OutsideSteps,
            None => Self::Unknown,
        }
    }

    pub(crate) fn step(&self) -> Option<&str> {
        match self {
            Self::Step(name) => Some(name),
            Self::OutsideSteps | Self::Unknown => None,
        }
    }
}

/// The steps that did not run in one pass.
#[derive(Clone, Default)]
pub(crate) struct SkippedSteps(pub(crate) BTreeSet<String>);

impl SkippedSteps {
    /// Whether one of them may have declared it. `declarer` is called only if it matters.
    pub(crate) fn include(&self, declarer: impl FnOnce() -> Declarer) -> bool {
        !self.0.is_empty()
            && match declarer() {
                Declarer::Step(name) => self.0.contains(&*name),
                Declarer::OutsideSteps => false,
                Declarer::Unknown => true,
            }
    }
}
