//! What has happened in a history, as far as the rules need to know. Pure.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_internal::json::items;
use serde_json::Value;

use super::field::Field;
use super::id::{Id, meta};
use super::ownership::Ownership;
use super::step::Addition;
use crate::proxy::{Verb, Written};

#[derive(Clone, Default)]
pub(super) struct Record {
    /// What the operator has created.
    pub(super) children: BTreeSet<Id>,
    /// Those of them that it does not keep as it declared them.
    pub(super) ensured: BTreeSet<Id>,
    /// The second copies of the Targets' notes.
    pub(super) note_backups: BTreeSet<Id>,
    /// What it has written the status of.
    pub(super) status_written: BTreeSet<Id>,
    /// Every field that it has applied, and can be expected to remember.
    pub(super) ever_declared: BTreeMap<Id, BTreeSet<Field>>,
    /// Each object as the operator's last apply left it.
    pub(super) last_applied: BTreeMap<Id, Value>,
    /// The objects that must not be deleted, by uid.
    pub(super) protected: BTreeMap<String, Id>,
    /// The objects that the history itself has deleted, by uid.
    pub(super) deleted_by_test: BTreeSet<String>,
    /// What others have added to each child, and that child's uid.
    pub(super) additions: BTreeMap<Id, (String, Vec<Addition>)>,
    /// The StatefulSets that the operator has deleted under their pods, and whose successors are to keep those additions.
    pub(super) being_replaced: BTreeSet<Id>,
    /// The pods that it has evicted or deleted.
    pub(super) stopped_pods: BTreeSet<Id>,
    pub(super) has_moved_the_clock: bool,
}

impl Record {
    pub(super) fn operator_wrote(&mut self, id: &Id, write: Written, ownership: &Ownership) {
        // Removing a CRD would end the watch of its kind, so it stays from one history to the next.
        if id.kind() == "CustomResourceDefinition" {
            return;
        }
        if ownership.is_a_backup_of_notes(&write.response) {
            self.note_backups.insert(id.clone());
            return;
        }
        if write.has_created {
            self.children.insert(id.clone());
            self.last_applied.remove(id);
            if let Some((uid, _)) = self.additions.get_mut(id).filter(|_| self.being_replaced.remove(id)) {
                meta(&write.response, "uid").clone_into(uid);
            }
        }
        let orphans = items(&write.response["metadata"]["finalizers"]).any(|it| it == "orphan");
        match (write.verb, write.subresource.as_deref()) {
            (Verb::Delete, _) | (_, Some("eviction")) if id.kind() == "Pod" => {
                self.stopped_pods.insert(id.clone());
            }
            (Verb::Delete, _) if id.kind() == "StatefulSet" && orphans => {
                self.being_replaced.insert(id.clone());
            }
            (_, Some("status")) => drop(self.status_written.insert(id.clone())),
            (Verb::Ensure, None) => drop(self.ensured.insert(id.clone())),
            (Verb::Apply, None) => {
                let fields = Field::applied_by(&ownership.operator, &write.response);
                self.ever_declared.entry(id.clone()).or_default().extend(fields);
                self.last_applied.insert(id.clone(), write.response);
            }
            _ => {}
        }
    }

    pub(super) fn another_wrote(&mut self, id: &Id, child: &Value, ownership: &Ownership) {
        let present = Addition::ALL.into_iter().filter(|it| it.field().get(child).is_some());
        let additions = (meta(child, "uid").to_owned(), present.collect());
        self.additions.insert(id.clone(), additions);
        // With the annotation `declared` gone, only `managedFields` can tell the operator what it once declared.
        if !ownership.lists_declared_fields(child) {
            let still_known = Field::applied_by(&ownership.operator, child);
            self.ever_declared.insert(id.clone(), still_known);
        }
    }

    /// Somebody else's object now has the name that a child once had.
    pub(super) fn forget(&mut self, id: &Id) {
        self.children.remove(id);
        self.ensured.remove(id);
        self.ever_declared.remove(id);
        self.last_applied.remove(id);
    }

    pub(super) fn was_made_by_operator(&self, id: &Id) -> bool {
        self.children.contains(id) || self.note_backups.contains(id)
    }

    pub(super) fn protect(&mut self, id: &Id, object: &Value) {
        self.protected.insert(meta(object, "uid").to_owned(), id.clone());
    }
}
