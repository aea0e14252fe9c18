//! A generated Secret keeps its values.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_internal::json::entries;
use serde_json::Value;

use crate::explore::id::{Id, meta, version};
use crate::explore::rules::{Problem, problem};

#[derive(Clone)]
struct KnownSecret {
    object: Value,
    /// If the test has deleted it: the volumes that were there then, and still are.
    needed_by: Option<BTreeSet<Id>>,
}

/// It follows every Secret, and picks the generated ones when it is asked, as a watch may be ahead of what tells them apart.
#[derive(Clone, Default)]
pub(in crate::explore) struct Secrets {
    known: BTreeMap<Id, KnownSecret>,
    /// Whether there has been an edit since all was last ready. It may ask for a new password.
    is_edited: bool,
    deleted: BTreeSet<Id>,
    /// Each Secret and key whose value has been replaced.
    replaced: BTreeSet<(Id, String)>,
}

impl Secrets {
    pub(super) fn accept(&mut self, id: &Id, secret: &Value) {
        let known = KnownSecret {
            object: secret.clone(),
            needed_by: None,
        };
        self.known.insert(id.clone(), known);
    }

    pub(super) fn changed(&mut self, id: &Id, secret: &Value) {
        if let Some(known) = self.known.get(id) {
            if version(secret) <= version(&known.object) {
                return;
            }
            let may_be_new = |volumes: &BTreeSet<Id>| volumes.is_empty() || self.is_edited;
            if !known.needed_by.as_ref().is_some_and(may_be_new) {
                let keys = replaced_keys(&known.object, secret);
                self.replaced.extend(keys.into_iter().map(|key| (id.clone(), key)));
            }
        }
        self.accept(id, secret);
    }

    pub(super) fn deleted(&mut self, id: &Id) {
        if self.known.contains_key(id) {
            self.deleted.insert(id.clone());
        }
    }

    pub(super) fn deleted_by_test(&mut self, id: &Id, volumes: &BTreeSet<Id>) {
        if let Some(known) = self.known.get_mut(id) {
            // The kit's key for checksums is in no pod, so it opens no volume.
            let opens_volumes = !id.name().ends_with("-restart-key");
            known.needed_by = Some(volumes.iter().filter(|_| opens_volumes).cloned().collect());
        }
    }

    pub(super) fn volume_is_gone(&mut self, volume: &Id) {
        for volumes in self.known.values_mut().filter_map(|known| known.needed_by.as_mut()) {
            volumes.remove(volume);
        }
    }

    pub(super) fn edited(&mut self) {
        self.is_edited = true;
    }

    pub(super) fn all_is_ready(&mut self) {
        self.is_edited = false;
    }

    /// The Secrets that the test has deleted and that are not back, as they last were.
    pub(in crate::explore) fn missing(&self) -> Vec<(Id, Value)> {
        let missing = self.known.iter().filter(|(_, known)| known.needed_by.is_some());
        missing.map(|(id, known)| (id.clone(), known.object.clone())).collect()
    }

    pub(in crate::explore) fn forget(&mut self, id: &Id) {
        self.known.remove(id);
    }

    pub(super) fn rewound_to(self, backup: Self) -> Self {
        Self {
            known: backup.known,
            is_edited: backup.is_edited,
            ..self
        }
    }

    /// A Secret that is declared on each pass comes back as it was, but for its generated values. No value is shown.
    pub(super) fn losses(&self, made_once: &BTreeSet<Id>, generated: &BTreeSet<String>) -> Vec<Problem> {
        let deleted = self.deleted.intersection(made_once);
        let mut losses: Vec<Problem> = deleted.map(|id| problem(id, "was deleted")).collect();
        for (id, key) in &self.replaced {
            let path = format!("{id}.data.{key}");
            if made_once.contains(id) || generated.contains(&path) {
                losses.push(problem(path, "has another value, and the old one is lost"));
            }
        }
        losses
    }
}

/// A rotation replaces none: it changes the Secret in place, and moves an old value to another key.
fn replaced_keys(old: &Value, new: &Value) -> Vec<String> {
    let changed = entries(&old["data"]).filter(|(key, value)| new["data"][key] != **value);
    let is_kept = |(_, value): (&String, &Value)| entries(&new["data"]).any(|(_, other)| other == value);
    if meta(old, "uid") == meta(new, "uid") && changed.clone().any(is_kept) {
        return Vec::new();
    }
    changed.map(|(key, _)| key.clone()).collect()
}
