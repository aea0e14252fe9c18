//! Small changes to a spec that its schema allows. Admission may still refuse them.

use fastrand::Rng;
use kubewright_internal::json::{entries, items};
use serde_json::{Value, json};

use super::drift::other_value;

/// A field at the top of an object that is the user's to edit, with its schema. Most kinds have only `spec`.
pub(super) fn part_to_edit<'a>(schema: &'a Value, random: &mut Rng) -> Option<(&'a String, &'a Value)> {
    let is_the_users = |name: &str| !["apiVersion", "kind", "metadata", "status"].contains(&name);
    let parts = Vec::from_iter(entries(&schema["properties"]).filter(|(name, _)| is_the_users(name)));
    if parts.len() == 1 {
        parts.first().copied()
    } else {
        random.choice(parts)
    }
}

/// `value` with one part changed, added or removed. `original` is that part of the sample. Null is an absent value.
pub(super) fn edited(schema: &Value, value: &Value, original: &Value, random: &mut Rng) -> Value {
    let members = Vec::from_iter(entries(&schema["properties"]));
    if let Some((name, inner)) = random.choice(members).filter(|_| value.is_object()) {
        let is_optional = items(&schema["required"]).all(|required| required != name);
        let mut value = value.clone();
        value[name] = match &value[name] {
            old if is_optional && !old.is_null() && random.u8(..3) == 0 => Value::Null,
            old => edited(inner, old, &original[name], random),
        };
        return value;
    }
    match random.u8(..4) {
        0 if value != original && !original.is_null() => original.clone(),
        // A value near one that was admitted is likelier to be admitted than a new one.
        0 | 1 => other_value("", value).unwrap_or_else(|| kubewright_schema::random::value(schema, random)),
        _ => kubewright_schema::random::value(schema, random),
    }
}

/// Real controllers would make a pod for each of thousands of replicas.
pub(super) fn keep_numbers_small(patch: &mut Value) {
    match patch {
        Value::Number(number) => *patch = json!(number.as_i64().map_or(1, |number| number.rem_euclid(5))),
        Value::Object(members) => members.values_mut().for_each(keep_numbers_small),
        Value::Array(all) => all.iter_mut().for_each(keep_numbers_small),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use kubewright_internal::json::{drop_nulls, merge_patch};

    use super::*;

    #[test]
    fn an_edit_keeps_what_is_required_and_its_patch_makes_it() {
        let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let schema = json!({"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}, "m": map}});
        let original = json!({"a": 1, "m": {"k": "v"}});
        let (mut value, mut random) = (original.clone(), Rng::with_seed(1));
        let mut removals = 0;
        for _ in 0..200 {
            let mut new = edited(&schema, &value, &original, &mut random);
            let patch = merge_patch(&value, &new);
            json_patch::merge(&mut value, &patch);
            drop_nulls(&mut new);
            assert!(value == new && value["a"].is_i64(), "{value} {new}");
            removals += usize::from(patch == json!({"m": null}));
        }
        assert!(removals > 0);
    }
}
