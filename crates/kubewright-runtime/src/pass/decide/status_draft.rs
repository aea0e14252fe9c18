//! What a pass wants its status to be, and the patch that gets it there. Pure: the caller supplies the time.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kubewright_internal::json::entries;
use kubewright_internal::list_items::InItsPlace;
use kubewright_internal::rebase::rebase;
use kubewright_internal::shape::Shape;
use serde_json::{Map, Value, json};

use super::conditions;
use super::conditions::ConditionEdit;
use super::ending::{TargetState, Verdict};

#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub(crate) fields: Option<EditedFields>,
    pub(crate) conditions: Vec<ConditionEdit>,
    /// Whether `observedGeneration` is to be set.
    pub(crate) observes_generation: bool,
}

/// The author's changes to the status. These are JSON because the status has the author's type.
#[derive(Clone)]
pub(crate) struct EditedFields {
    /// The status as it is stored, which may have fields that the Rust type lacks.
    pub(crate) stored: Value,
    /// The Rust value before the author's changes.
    pub(crate) before: Value,
    pub(crate) after: Value,
    /// The Rust type's, where that has a schema.
    pub(crate) shape: Option<Arc<Shape>>,
}

impl EditedFields {
    /// `stored` with the author's changes. What the Rust type lacks, or reads as something else, stays as it is.
    fn wanted(&self) -> Value {
        let shape = self.shape.as_deref().unwrap_or(Shape::ANY);
        let mut wanted = rebase(&self.stored, &self.before, &self.after, shape, InItsPlace::Replaced);
        fill_in(&mut wanted, &self.after);
        wanted
    }
}

/// Adds the fields that the type has made up for absent ones, such as a count of zero. Lists are left alone.
fn fill_in(value: &mut Value, from: &Value) {
    match value {
        Value::Null => value.clone_from(from),
        Value::Object(fields) => {
            for (name, from) in entries(from) {
                fill_in(fields.entry(name).or_insert(Value::Null), from);
            }
        }
        _ => {}
    }
}

impl Draft {
    /// Takes note that an earlier copy of this draft has been stored, so that later changes are measured from there.
    pub(crate) fn mark_stored(&mut self, written: Self) {
        if let (Some(fields), Some(written)) = (&mut self.fields, written.fields) {
            fields.stored = written.wanted();
            fields.before = written.after;
        }
    }

    /// Without any condition.
    pub(crate) fn fields_only(&self) -> Self {
        Self {
            fields: self.fields.clone(),
            ..Self::default()
        }
    }

    /// With the standard conditions that follow from `verdict`.
    pub(crate) fn reporting(mut self, verdict: &Verdict) -> Self {
        self.conditions.extend(conditions::standard(verdict));
        self.observes_generation = verdict.state != TargetState::Paused;
        self
    }

    /// What to try after the API server has refused the fields at `paths`, each with less of the author's than the last:
    /// without the changes to those fields, without the changes to any field, and with nothing.
    pub(crate) fn fallbacks(&self, paths: &[String]) -> Vec<Self> {
        let mut all = Vec::new();
        if let Some(fields) = &self.fields {
            let mut rest = fields.after.clone();
            let names = paths
                .iter()
                .filter_map(|path| path.strip_prefix("status.")?.split(['.', '[']).next());
            for name in names {
                json_patch::merge(&mut rest, &json!({name: null}));
                json_patch::merge(&mut rest, &json!({name: fields.before[name]}));
            }
            // The earlier values still go in, as the schema may require a field that is not stored yet.
            let mut afters = vec![rest, fields.before.clone()];
            afters.dedup();
            for after in afters.into_iter().filter(|after| *after != fields.after) {
                let fields = Some(EditedFields {
                    after,
                    ..fields.clone()
                });
                all.push(Self { fields, ..self.clone() });
            }
        }
        if self.fields.is_some() || !self.conditions.is_empty() {
            all.push(Self::default());
        }
        all
    }

    /// `live` with this draft. What others wrote meanwhile stays, unless the author changed it too.
    pub(crate) fn added_to(&self, live: &Value, generation: Option<i64>, now: Timestamp) -> Value {
        let mut wanted = if live.is_object() { live.clone() } else { json!({}) };
        if let Some(fields) = &self.fields
            && let Some(changes) = difference(&fields.stored, &fields.wanted())
        {
            json_patch::merge(&mut wanted, &changes);
        }
        let mut wanted = match wanted {
            Value::Object(wanted) => wanted,
            _ => Map::new(),
        };
        let mut conditions = wanted
            .get("conditions")
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        for edit in &self.conditions {
            edit.apply(&mut conditions, generation, now);
        }
        if !conditions.is_empty() || wanted.contains_key("conditions") {
            wanted.insert("conditions".into(), conditions.into());
        }
        if self.observes_generation
            && let Some(generation) = generation
        {
            wanted.insert("observedGeneration".into(), generation.into());
        }
        wanted.into()
    }
}

/// The patch of an object that takes its status from `stored` to `wanted`, if those differ.
pub(crate) fn status_patch(stored: &Value, wanted: &Value) -> Option<Value> {
    let patch = difference(stored, wanted).filter(|patch| *patch != json!({}))?;
    Some(json!({"status": patch}))
}

/// A merge patch from `old` to `new`.
fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else {
        // The server stores 1.0 as 1.
        let same_number = (old.is_f64() || new.is_f64()) && old.as_f64() == new.as_f64();
        return if old == new || same_number {
            None
        } else {
            Some(new.clone())
        };
    };
    let mut patch = Map::new();
    for (name, new) in new_fields {
        if let Some(change) = difference(&old[name], new) {
            patch.insert(name.clone(), change);
        }
    }
    for name in old_fields.keys() {
        if !new_fields.contains_key(name) {
            patch.insert(name.clone(), Value::Null);
        }
    }
    if patch.is_empty() { None } else { Some(patch.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_the_authors_changes() {
        let fields = EditedFields {
            stored: json!({"kept": 1, "dropped": 1, "changed": 1, "unknown": 1, "ratio": 1}),
            before: json!({"kept": 1, "dropped": 1, "changed": 1, "zero": 0, "ratio": 1.0}),
            after: json!({"kept": 1, "changed": 2, "zero": 0, "ratio": 1.0}),
            shape: None,
        };
        let draft = Draft {
            fields: Some(fields),
            ..Draft::default()
        };
        let meanwhile = json!({"kept": 9, "dropped": 1, "changed": 1, "unknown": 1, "ratio": 1});
        let patch = status_patch(&meanwhile, &draft.added_to(&meanwhile, None, Timestamp::UNIX_EPOCH));
        assert_eq!(
            patch,
            Some(json!({"status": {"changed": 2, "dropped": null, "zero": 0}}))
        );
        let untouched = Draft::default().added_to(&Value::Null, None, Timestamp::UNIX_EPOCH);
        assert_eq!(status_patch(&Value::Null, &untouched), None);
    }
}
