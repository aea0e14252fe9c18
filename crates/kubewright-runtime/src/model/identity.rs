//! The names that an operator stores in a cluster. They are API: changing one orphans existing objects.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use kubewright_internal::description;
use serde::{Deserialize, Serialize};

use super::{Key, stable_hash};

/// The most that the part of a finalizer after its domain may have.
const FINALIZER_LIMIT: usize = 63;

#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) name: String,
    pub(crate) domain: String,
    /// The label that selects children. Its value is `name`.
    pub(crate) label: String,
    pub(crate) shard_label: String,
    pub(crate) slot_label: String,
    pub(crate) owner_annotation: String,
    pub(crate) hash_annotation: String,
    pub(crate) declared_annotation: String,
    pub(crate) child_annotation: String,
    pub(crate) spec_annotation: String,
    /// It is on a child that a controller with steps declared outside them all.
    pub(crate) outside_steps_annotation: String,
    pub(crate) pause_annotation: String,
    /// The annotation that says whose a Target's notes are. It is also the label of their backup.
    pub(crate) notes_index: String,
    /// How the annotations begin that record `Fields`.
    pub(crate) fields_prefix: String,
}

impl Identity {
    pub(crate) fn new(name: &str, domain: &str) -> Self {
        Self {
            name: name.to_owned(),
            domain: domain.to_owned(),
            label: format!("{domain}/managed-by"),
            shard_label: format!("{domain}/shard"),
            slot_label: format!("{domain}/slot"),
            owner_annotation: description::owner_annotation(domain),
            hash_annotation: description::hash_annotation(domain),
            declared_annotation: description::outline_annotation(domain),
            child_annotation: description::place_annotation(domain),
            spec_annotation: description::spec_annotation(domain),
            outside_steps_annotation: format!("{domain}/outside-steps"),
            pause_annotation: format!("{domain}/paused"),
            notes_index: format!("{domain}/notes"),
            fields_prefix: format!("{domain}/fields."),
        }
    }

    pub(crate) fn note_annotation(&self, name: &str) -> String {
        format!("{}/note.{name}", self.domain)
    }

    /// The annotation that records the `Fields` which this field manager has set.
    pub(crate) fn fields_annotation(&self, manager: &str) -> String {
        format!("{}{:016x}", self.fields_prefix, stable_hash(&mut manager.into()))
    }

    pub(crate) fn field_manager(&self, controller: &str) -> String {
        format!("{}/{controller}", self.name)
    }

    /// The field manager with which one Target sets fields of objects that are not its own.
    pub(crate) fn field_manager_for_target(&self, controller: &str, target: &Key) -> String {
        format!(
            "{}/{:016x}",
            self.field_manager(controller),
            stable_hash(&mut target.to_string().into())
        )
    }

    pub(crate) fn is_field_manager(&self, manager: &str) -> bool {
        manager
            .strip_prefix(&self.name)
            .is_some_and(|rest| rest.starts_with('/'))
    }

    /// The controller whose own field manager this is. Those of `Fields` have more parts.
    pub(crate) fn controller_of<'a>(&self, manager: &'a str) -> Option<&'a str> {
        let rest = manager.strip_prefix(&self.name)?.strip_prefix('/')?;
        (!rest.contains('/')).then_some(rest)
    }

    /// Whether this has the form of one of our finalizers. So have those of an operator whose name begins with ours.
    pub(crate) fn may_be_finalizer(&self, finalizer: &str) -> bool {
        let rest = finalizer.strip_prefix(&self.domain).and_then(|it| it.strip_prefix('/'));
        rest.and_then(|it| it.strip_prefix(&self.name))
            .is_some_and(|it| it.starts_with('-'))
    }

    /// The same for the finalizer for children. A name that was too long has lost its end.
    pub(crate) fn may_be_children_finalizer(&self, finalizer: &str) -> bool {
        let is_cut = finalizer.len() == self.domain.len() + 1 + FINALIZER_LIMIT;
        self.may_be_finalizer(finalizer) && (finalizer.ends_with("-children") || is_cut)
    }

    /// It holds the operator's name, so that two operators of one domain never release each other's.
    pub(crate) fn finalizer(&self, cleanup: &str) -> String {
        let name = format!("{}-{cleanup}", self.name);
        if name.len() <= FINALIZER_LIMIT {
            return format!("{}/{name}", self.domain);
        }
        format!(
            "{}/{name:.46}-{:016x}",
            self.domain,
            stable_hash(&mut name.as_str().into())
        )
    }

    /// The finalizer that stands in for the garbage collector, where a child can have no ownerReference.
    pub(crate) fn children_finalizer(&self, controller: &str) -> String {
        self.finalizer(&format!("{controller}-children"))
    }

    /// The `reportingController` of a controller's Events.
    pub(crate) fn event_source(&self, controller: &str) -> String {
        format!("{}/{controller}", self.domain)
    }
}

/// Stands for a controller's field manager, in less memory than its name. It holds only within one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ManagerHash(u64);

impl ManagerHash {
    pub(crate) fn of(field_manager: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(field_manager))
    }
}

/// The value of a child's owner annotation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct OwnerAnnotation {
    /// The controller's field manager.
    pub(crate) controller: String,
    pub(crate) kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    /// Absent on a retained child, which outlives its owner and is matched again by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) uid: Option<String>,
    /// The workflow step that applied it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) step: Option<String>,
    /// Set on a child at a site. See [`Owner::origin`](super::Owner::origin).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<String>,
    /// Whether it was given no ownerReference on purpose, so that the lack of one is no sign of an orphan deletion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unreferenced: bool,
}

impl OwnerAnnotation {
    /// The name in the owner annotation of a child that all Targets of a controller share.
    pub(crate) const EVERY_TARGET: &str = "*";

    pub(crate) fn to_text(&self) -> String {
        // A struct of strings always serializes.
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(crate) fn owner(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_of_a_stamp_is_fixed() {
        let text = r#"{"controller":"op/web","kind":"WebApp.example.com","namespace":"a","name":"b","uid":"c"}"#;
        let owner_annotation: OwnerAnnotation = serde_json::from_str(text).unwrap();
        assert_eq!(owner_annotation.owner(), Key::new(Some("a"), "b"));
        assert_eq!(serde_json::to_string(&owner_annotation).unwrap(), text);

        let text =
            r#"{"controller":"op/web","kind":"K","name":"*","step":"s","origin":"hub/member","unreferenced":true}"#;
        let owner_annotation: OwnerAnnotation = serde_json::from_str(text).unwrap();
        assert_eq!(owner_annotation.name, OwnerAnnotation::EVERY_TARGET);
        assert_eq!(owner_annotation.to_text(), text);
    }

    #[test]
    fn the_annotation_of_a_child_outside_the_steps_is_fixed() {
        let identity = Identity::new("op", "example.com");
        assert_eq!(identity.outside_steps_annotation, "example.com/outside-steps");
    }
}
