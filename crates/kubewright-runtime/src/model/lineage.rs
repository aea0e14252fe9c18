//! What a controller inherits from one that another release had, and this one has not.
//!
//! A rollback undoes a rename with a build that has never heard of the new name. So nothing has to be declared: a name that
//! no controller of this build has is a former one. Only who inherits from it can be in doubt.

use std::collections::BTreeSet;
use std::sync::Arc;

/// Something that is stored under a controller's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Estate {
    /// Of this qualified kind.
    Children(Arc<str>),
    /// Of the kinds that are found by discovery.
    AnyChildren,
    /// On objects of this qualified kind.
    Fields(Arc<str>),
    Notes,
    Locations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Heir {
    No,
    /// Another controller could be. This one takes what its code asks for, and prunes nothing.
    Possibly,
    Surely,
}

/// One controller's view of the others in its build. Its *siblings* are those with the same kind of Target.
#[derive(Debug, Default)]
pub(crate) struct Lineage {
    /// What `renamed_from` was given.
    pub(crate) former_names: Vec<String>,
    /// Its own name, and the present and former names of its siblings.
    pub(crate) names_on_its_kind: BTreeSet<String>,
    /// The same for every controller.
    pub(crate) all_names: BTreeSet<String>,
    /// What another controller could inherit too.
    pub(crate) contested: BTreeSet<Estate>,
    /// The finalizers that it or a sibling releases by their names.
    pub(crate) known_finalizers: BTreeSet<String>,
    /// The finalizers for children that its siblings put on each of its Targets.
    pub(crate) finalizers_of_siblings: Vec<String>,
}

impl Lineage {
    pub(crate) fn heir_of(&self, controller: &str, estate: &Estate) -> Heir {
        // The field manager of `Fields` does not say which kind its Target has.
        let taken = match estate {
            Estate::Fields(_) => &self.all_names,
            _ => &self.names_on_its_kind,
        };
        let is_discoverable = matches!(estate, Estate::Children(_)) && self.contested.contains(&Estate::AnyChildren);
        if taken.contains(controller) {
            Heir::No
        } else if self.was_named(controller) || !(self.contested.contains(estate) || is_discoverable) {
            Heir::Surely
        } else {
            Heir::Possibly
        }
    }

    pub(crate) fn was_named(&self, controller: &str) -> bool {
        self.former_names.iter().any(|name| name == controller)
    }
}
