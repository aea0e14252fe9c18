//! A Target's notes as a value, and how it is kept in annotations. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::{Identity, Key, Meta};

/// How many notes are remembered after they were last declared. Each takes at most about 120 bytes.
const RETIRED: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NoteSet {
    values: BTreeMap<String, String>,
    /// Releases before 0.3 wrote none.
    index: Option<NoteIndex>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct NoteIndex {
    /// The Target's key. It does not fit a copy.
    target: String,
    /// See [`Meta::restore`].
    #[serde(skip_serializing_if = "Option::is_none")]
    restore: Option<String>,
    /// It rises with each change, so annotations that were set back are older than their backup.
    revision: u64,
    /// The notes that last only while they are declared, each with the controller that declares it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    declared: BTreeMap<String, String>,
    /// The names and values of those that no longer are, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    retired: Vec<(String, String)>,
}

/// Whom the annotations on a Target were written for.
#[derive(Debug, PartialEq)]
pub(crate) enum Addressee {
    ThisTarget,
    /// One of the same name in another namespace. They were restored from there if it has gone, and otherwise copied.
    Namesake(Key),
    Another,
}

/// What one pass wants changed, beside the note that it is setting.
#[derive(Clone, Default)]
pub(crate) struct NoteChanges {
    pub(crate) values: BTreeMap<String, Option<String>>,
    pub(crate) declared: BTreeSet<String>,
    /// Other annotations of the Target, which share the write.
    pub(crate) annotations: Map<String, Value>,
    /// Whether the pass has declared all that it needs.
    pub(crate) is_complete: bool,
}

impl NoteSet {
    pub(crate) fn read(meta: &Meta, identity: &Identity) -> Self {
        let prefix = identity.note_annotation("");
        let notes = meta.annotations.iter();
        let notes = notes.filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?.to_owned(), value.clone())));
        let index = meta.annotations.get(&identity.notes_index);
        Self {
            values: notes.collect(),
            index: index.and_then(|text| serde_json::from_str(text).ok()),
        }
    }

    /// The merge patch of the annotations that turns `old` into this.
    pub(crate) fn patch_from(&self, old: &Self, identity: &Identity) -> Map<String, Value> {
        let mut patch = Map::new();
        for name in self.values.keys().chain(old.values.keys()) {
            if self.values.get(name) != old.values.get(name) {
                patch.insert(identity.note_annotation(name), self.values.get(name).cloned().into());
            }
        }
        if self.index != old.index {
            let text = self.index.as_ref().and_then(|index| serde_json::to_string(index).ok());
            patch.insert(identity.notes_index.clone(), text.into());
        }
        patch
    }

    pub(crate) fn revision(&self) -> u64 {
        self.index.as_ref().map_or(0, |index| index.revision)
    }

    pub(crate) fn addressee(&self, target: &Key, meta: &Meta) -> Addressee {
        let Some(index) = self.index.as_ref().filter(|index| index.target != target.to_string()) else {
            return Addressee::ThisTarget;
        };
        let is_a_new_restore = meta.restore().is_some() && meta.restore() != index.restore.as_deref();
        match index.target.split_once('/') {
            Some((_, name)) if name == target.name() && is_a_new_restore => Addressee::ThisTarget,
            Some((namespace, name)) if name == target.name() => Addressee::Namesake(Key::new(Some(namespace), name)),
            _ => Addressee::Another,
        }
    }

    /// These notes, unless their backup is newer. With the same revision they count, as a person has edited them.
    pub(crate) fn or_newer(self, backup: Option<&Self>) -> Self {
        backup
            .filter(|backup| backup.revision() > self.revision())
            .cloned()
            .unwrap_or(self)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let retired = || self.index.as_ref()?.retired.iter().find(|(other, _)| other == name);
        self.values
            .get(name)
            .or_else(|| Some(&retired()?.1))
            .map(String::as_str)
    }

    pub(crate) fn is_retired(&self, name: &str) -> bool {
        !self.values.contains_key(name) && self.get(name).is_some()
    }

    pub(crate) fn set(&mut self, name: &str, value: Option<&str>) {
        if let Some(index) = &mut self.index {
            index.retired.retain(|(other, _)| other != name);
        }
        match value {
            Some(value) => self.values.insert(name.to_owned(), value.to_owned()),
            None => self.values.remove(name),
        };
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// Makes `controller` the declarer of each note for whose name and declarer `inherits` holds.
    pub(crate) fn inherit(&mut self, controller: &str, inherits: impl Fn(&str, &str) -> bool) {
        for (name, declarer) in self.index.iter_mut().flat_map(|index| &mut index.declared) {
            if inherits(name, declarer) {
                controller.clone_into(declarer);
            }
        }
    }

    /// Brings back the retired notes that are declared, and retires others. `controller` is the one whose pass declares.
    pub(crate) fn declare(&mut self, changes: &NoteChanges, controller: &str) {
        for name in &changes.declared {
            if let Some(value) = self.get(name).map(str::to_owned) {
                self.set(name, Some(&value));
                let declared = &mut self.index.get_or_insert_default().declared;
                declared.entry(name.clone()).or_insert_with(|| controller.to_owned());
            }
        }
        let Some(index) = &mut self.index else { return };
        index.declared.retain(|name, declarer| {
            let is_over = changes.is_complete && declarer == controller && !changes.declared.contains(name);
            if is_over {
                index.retired.extend(self.values.remove_entry(name));
            }
            self.values.contains_key(name)
        });
        index.retired.drain(..index.retired.len().saturating_sub(RETIRED));
    }

    /// Names the Target, and raises the revision if these differ from any of the `stored` copies that have the same one.
    pub(crate) fn seal(&mut self, target: &Key, meta: &Meta, stored: &[&Self]) {
        if self.values.is_empty() && self.index.is_none() {
            return;
        }
        let index = self.index.get_or_insert_default();
        index.target = target.to_string();
        index.restore = meta.restore().map(str::to_owned);
        let is_changed = stored
            .iter()
            .any(|copy| copy.revision() == self.revision() && *copy != self);
        if let Some(index) = self.index.as_mut().filter(|_| is_changed) {
            index.revision = index.revision.saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(notes: &mut NoteSet, controller: &str, job: &str) {
        let changes = NoteChanges {
            declared: [job.to_owned()].into(),
            is_complete: true,
            ..NoteChanges::default()
        };
        let before = notes.clone();
        notes.set(job, Some("succeeded"));
        notes.declare(&changes, controller);
        notes.seal(&Key::new(Some("team"), "db"), &Meta::default(), &[&before]);
    }

    #[test]
    fn the_stored_form_is_fixed() {
        let identity = Identity::new("op", "a.b");
        let mut notes = NoteSet::default();
        run(&mut notes, "op/db", "job.one");
        run(&mut notes, "op/db", "job.two");
        run(&mut notes, "op/db", "job.two");
        let index =
            r#"{"target":"team/db","revision":2,"declared":{"job.two":"op/db"},"retired":[["job.one","succeeded"]]}"#;
        let annotations = json!(notes.patch_from(&NoteSet::default(), &identity));
        assert_eq!(
            annotations,
            json!({"a.b/note.job.two": "succeeded", "a.b/notes": index})
        );
        let meta = serde_json::from_value(json!({"annotations": annotations})).unwrap();
        assert_eq!(NoteSet::read(&meta, &identity), notes);
    }

    #[test]
    fn only_the_latest_retired_notes_are_remembered_and_no_other_controllers_are_retired() {
        let mut notes = NoteSet::default();
        notes.set("primary", Some("db-0"));
        run(&mut notes, "op/other", "job.theirs");
        for n in 0..1000 {
            run(&mut notes, "op/db", &format!("job.{n}"));
        }
        assert_eq!(
            Vec::from_iter(notes.values.keys()),
            ["job.999", "job.theirs", "primary"]
        );
        assert_eq!((notes.get("job.898"), notes.get("job.899")), (None, Some("succeeded")));
    }
}
