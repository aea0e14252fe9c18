//! The status write: a merge patch of what differs, guarded by `resourceVersion`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::StatusRole;
use super::conditions::{self, Edit};
use super::pass::{Part, PassState};
use super::steps::Ending;
use crate::ApiError;
use crate::cache::Object;

/// What the author has set during a pass.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub(crate) fields: Option<Fields>,
    conditions: Vec<Edit>,
}

#[derive(Clone)]
pub(crate) struct Fields {
    /// The status as it is stored, which may have fields that the Rust type lacks.
    pub(crate) stored: Value,
    /// The Rust value before the author's changes, and after.
    pub(crate) before: Value,
    pub(crate) after: Value,
}

impl Draft {
    pub(crate) fn set_condition(&mut self, type_: &str, holds: Option<bool>, reason: &str, message: &str) {
        self.conditions.push(Edit::set(type_, holds, reason, message));
    }

    pub(crate) fn remove_condition(&mut self, type_: &str) {
        self.conditions.push(Edit::remove(type_));
    }

    /// The patch that brings `live` to this draft. What others wrote meanwhile stays, unless the author changed it too.
    fn patch(&self, live: &Value, generation: Option<i64>, observed: bool, now: &Value) -> Option<Value> {
        let mut wanted = if live.is_object() { live.clone() } else { json!({}) };
        if let Some(changes) = self.fields.as_ref().and_then(|f| difference(&f.stored, &f.after, &f.before)) {
            json_patch::merge(&mut wanted, &changes);
        }
        let mut wanted = if let Value::Object(wanted) = wanted { wanted } else { Map::new() };
        let mut list = wanted.get("conditions").and_then(Value::as_array).cloned().unwrap_or_default();
        self.conditions.iter().for_each(|edit| conditions::apply(&mut list, edit, generation, now));
        if !list.is_empty() || wanted.contains_key("conditions") {
            wanted.insert("conditions".into(), list.into());
        }
        if let Some(generation) = generation.filter(|_| observed) {
            wanted.insert("observedGeneration".into(), generation.into());
        }
        difference(live, &wanted.into(), live).filter(|patch| *patch != json!({})).map(|patch| json!({"status": patch}))
    }
}

/// A merge patch from `old` to `new`, which removes only fields that `known` has.
fn difference(old: &Value, new: &Value, known: &Value) -> Option<Value> {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else {
        let same_number = (old.is_f64() || new.is_f64()) && old.as_f64() == new.as_f64();
        return (old != new && !same_number).then(|| new.clone());
    };
    let changed =
        new_fields.iter().filter_map(|(name, new)| Some((name.clone(), difference(&old[name], new, &known[name])?)));
    let removed = old_fields.keys().filter(|name| !new_fields.contains_key(*name) && known.get(name).is_some());
    let patch: Map<String, Value> = changed.chain(removed.map(|name| (name.clone(), Value::Null))).collect();
    (!patch.is_empty()).then(|| patch.into())
}

async fn store(pass: &PassState, part: Part, draft: &Draft, observed: bool) -> Result<bool, ApiError> {
    let generation = pass.record().and_then(|(_, object)| object.generation);
    let now = json!(Time(Timestamp::now()));
    pass.patch_target(part, |latest: &Object| draft.patch(&latest.status(), generation, observed, &now)).await
}

/// Stores what the author has set so far. Returns whether the Target is still there.
pub(crate) async fn checkpoint(pass: &PassState) -> Result<bool, ApiError> {
    let draft = pass.progress.lock().status.clone();
    let present = store(pass, Part::Checkpoint, &draft, false).await?;
    if let (Some(fields), Some(written)) = (&mut pass.progress.lock().status.fields, draft.fields) {
        (fields.stored, fields.before) = (written.after.clone(), written.after);
    }
    Ok(present)
}

pub(super) async fn write(pass: &PassState, ending: &Ending) -> Result<(), ApiError> {
    let role = pass.controller.settings.status;
    let mut draft = std::mem::take(&mut pass.progress.lock().status);
    // A lost connection says nothing about the object, but what the author recorded before it still matters.
    let offline = matches!(ending, Ending::Failed(error) if error.is_offline());
    if role == StatusRole::None || (offline && draft.fields.is_none()) {
        return Ok(());
    }
    let owner = role == StatusRole::Owner && !offline;
    if owner {
        draft.conditions.extend(conditions::standard(ending));
    }
    store(pass, Part::Status, &draft, owner && !matches!(ending, Ending::Paused(_))).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_the_authors_changes() {
        let fields = Fields {
            stored: json!({"kept": 1, "dropped": 1, "changed": 1, "unknown": 1, "ratio": 1}),
            before: json!({"kept": 1, "dropped": 1, "changed": 1, "zero": 0, "ratio": 1.0}),
            after: json!({"kept": 1, "changed": 2, "zero": 0, "ratio": 1.0}),
        };
        let draft = Draft { fields: Some(fields), conditions: Vec::new() };
        let meanwhile = json!({"kept": 9, "dropped": 1, "changed": 1, "unknown": 1, "ratio": 1});
        let patch = draft.patch(&meanwhile, None, false, &Value::Null);
        assert_eq!(patch, Some(json!({"status": {"changed": 2, "dropped": null, "zero": 0}})));
        assert_eq!(Draft::default().patch(&Value::Null, None, false, &Value::Null), None);
    }
}
