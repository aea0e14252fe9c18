//! What counts as mere progress in a status, and so may be stored late. Pure.

use std::collections::BTreeMap;

use kubewright_internal::json::items;
use serde_json::{Map, Value};

/// The difference between two statuses that say the same but for their numbers, and the messages of their conditions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Progress {
    forward: Changes,
    /// The same fields, as they are stored.
    back: Changes,
}

#[derive(Clone, Debug, PartialEq)]
struct Changes {
    /// A merge patch.
    counts: Map<String, Value>,
    /// By the condition's type.
    messages: BTreeMap<String, Value>,
}

impl Progress {
    /// `None` if anything else differs: a generation, a condition's status or reason, a text, a list, or whether a field is there.
    pub(crate) fn between(stored: &Value, wanted: &Value) -> Option<Self> {
        Some(Self {
            forward: Changes::between(stored, wanted)?,
            back: Changes::between(wanted, stored)?,
        })
    }

    /// Whether it changes a field, which a later pass may read and act on.
    pub(crate) fn has_counts(&self) -> bool {
        !self.forward.counts.is_empty()
    }

    /// It adds nothing if one of its fields is no longer what it went on from, as after a restore or somebody's edit.
    pub(crate) fn added_to(&self, status: &Value) -> Value {
        match self.back.made_to(status) == *status {
            true => self.forward.made_to(status),
            false => status.clone(),
        }
    }
}

impl Changes {
    fn between(old: &Value, new: &Value) -> Option<Self> {
        let (mut old, mut new) = (old.as_object()?.clone(), new.as_object()?.clone());
        let messages = changed_messages(&old.remove("conditions")?, &new.remove("conditions")?)?;
        let counts = changed_counts(&old, &new)?;
        Some(Self { counts, messages })
    }

    fn made_to(&self, status: &Value) -> Value {
        let mut status = status.clone();
        json_patch::merge(&mut status, &self.counts.clone().into());
        let conditions = status.get_mut("conditions").and_then(Value::as_array_mut);
        for condition in conditions.into_iter().flatten() {
            if let Some(message) = condition["type"].as_str().and_then(|type_| self.messages.get(type_)) {
                condition["message"] = message.clone();
            }
        }
        status
    }
}

fn changed_messages(stored: &Value, wanted: &Value) -> Option<BTreeMap<String, Value>> {
    if items(stored).count() != items(wanted).count() {
        return None;
    }
    let mut messages = BTreeMap::new();
    for (old, new) in items(stored).zip(items(wanted)).filter(|(old, new)| old != new) {
        let mut reworded = old.as_object()?.clone();
        reworded.insert("message".to_owned(), new["message"].clone());
        if Some(&reworded) != new.as_object() {
            return None;
        }
        messages.insert(new["type"].as_str()?.to_owned(), new["message"].clone());
    }
    Some(messages)
}

fn changed_counts(stored: &Map<String, Value>, wanted: &Map<String, Value>) -> Option<Map<String, Value>> {
    if stored.len() != wanted.len() {
        return None;
    }
    let mut counts = Map::new();
    for (name, new) in wanted {
        let change = match (stored.get(name)?, new) {
            (old, new) if old == new => continue,
            _ if name == "observedGeneration" => return None,
            (Value::Number(_), Value::Number(_)) => new.clone(),
            (Value::Object(old), Value::Object(new)) => changed_counts(old, new)?.into(),
            _ => return None,
        };
        counts.insert(name.clone(), change);
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn progress_goes_only_with_the_status_that_it_went_on_from() {
        let at = |step| json!({"step": step, "conditions": []});
        let progress = Progress::between(&at(4), &at(5)).unwrap();
        assert_eq!([4, 5, 1].map(|step| progress.added_to(&at(step))), [5, 5, 1].map(at));
    }

    #[test]
    fn only_numbers_and_messages_are_progress() {
        let ready =
            |status, reason, message| json!({"type": "Ready", "status": status, "reason": reason, "message": message});
        let stored = json!({"observedGeneration": 1, "pods": {"ready": 1}, "host": "a", "ports": [1],
            "conditions": [ready("False", "Rolling", "1 of 3")]});
        for (change, is_progress) in [
            (
                json!({"pods": {"ready": 2}, "conditions": [ready("False", "Rolling", "2 of 3")]}),
                true,
            ),
            (json!({"conditions": [ready("True", "Rolling", "1 of 3")]}), false),
            (json!({"conditions": [ready("False", "Stuck", "1 of 3")]}), false),
            (json!({"conditions": []}), false),
            (json!({"observedGeneration": 2}), false),
            (json!({"host": "b"}), false),
            (json!({"ports": [2]}), false),
            (json!({"id": 7}), false),
            (json!({"pods": {"ready": null, "gone": 1}}), false),
        ] {
            let mut wanted = stored.clone();
            json_patch::merge(&mut wanted, &change);
            let reached = Progress::between(&stored, &wanted).map(|progress| progress.added_to(&stored));
            assert_eq!(reached, is_progress.then_some(wanted), "{change}");
        }
    }
}
