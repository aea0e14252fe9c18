//! What a finalizer is that has the form of ours, and that no controller of this build knows. Pure.

use serde_json::Value;

use crate::model::{Identity, ManagerEntry};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum UnknownFinalizer {
    /// The runtime's own, of a controller that had another name.
    ForChildren,
    /// That of a cleanup which another release has.
    Cleanup,
    /// It is not for this operator to release, or it goes with the `Fields` that set it.
    Foreign,
}

impl UnknownFinalizer {
    /// `entries` are the Target's `managedFields`.
    pub(crate) fn of(finalizer: &str, entries: &[ManagerEntry], identity: &Identity) -> Self {
        let item = Value::from(finalizer);
        let holds_it = |entry: &&ManagerEntry| {
            let finalizers = entry.fields_v1.field("metadata").and_then(|it| it.field("finalizers"));
            finalizers.is_some_and(|it| it.applied_item(&item).is_some())
        };
        for ManagerEntry { manager, .. } in entries.iter().filter(holds_it) {
            match identity.controller_of(manager) {
                Some(controller) if identity.children_finalizer(controller) == finalizer => return Self::ForChildren,
                Some(_) => return Self::Cleanup,
                None if manager.contains('/') => return Self::Foreign,
                None => {}
            }
        }
        // A restore or a copy has brought it, so there is only the name to go by.
        if finalizer.ends_with("-children") {
            Self::ForChildren
        } else {
            Self::Cleanup
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn whoever_added_a_finalizer_shows_what_it_is() {
        let identity = Identity::new("op", "a.b");
        let long = "x".repeat(60);
        for (cleanup, manager, expected) in [
            ("old-children", "op/old", UnknownFinalizer::ForChildren),
            (
                &format!("{long}-children"),
                &*format!("op/{long}"),
                UnknownFinalizer::ForChildren,
            ),
            ("old-children", "velero", UnknownFinalizer::ForChildren),
            ("dns-children", "op/old", UnknownFinalizer::Cleanup),
            ("dns", "velero", UnknownFinalizer::Cleanup),
            ("two-web-children", "op-two/web", UnknownFinalizer::Foreign),
            ("guard", "op/web/0123456789abcdef", UnknownFinalizer::Foreign),
        ] {
            let finalizer = identity.finalizer(cleanup);
            let fields = json!({"f:metadata": {"f:finalizers": {format!("v:{}", json!(finalizer)): {}}}});
            let entry = serde_json::from_value(json!({"manager": manager, "fieldsV1": fields})).unwrap();
            assert_eq!(
                UnknownFinalizer::of(&finalizer, &[entry], &identity),
                expected,
                "{finalizer}"
            );
        }
    }
}
