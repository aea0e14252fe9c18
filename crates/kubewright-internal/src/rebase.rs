//! Carries the changes to a Rust value over to the JSON that it was read from, which may have fields that the Rust type
//! lacks, and may lack fields that the Rust type fills in.

use std::collections::HashSet;

use serde_json::Value;

use crate::json::{drop_nulls, entries};
use crate::list_items::{InItsPlace, origins};
use crate::shape::Shape;

/// `raw`, changed as `before` was changed into `after`. `shape` gives the keys of lists.
pub fn rebase(raw: &Value, before: &Value, after: &Value, shape: &Shape, in_its_place: InItsPlace) -> Value {
    match (raw, before, after) {
        _ if before == after => raw.clone(),
        (Value::Object(fields), Value::Object(old), Value::Object(new)) => {
            let mut fields = fields.clone();
            fields.retain(|name, _| !old.contains_key(name) || new.contains_key(name));
            for (name, value) in new.iter().filter(|(name, value)| before[*name] != **value) {
                if value.is_null() {
                    fields.remove(name);
                } else {
                    let shape = shape.field(name).unwrap_or(Shape::ANY);
                    fields.insert(
                        name.clone(),
                        rebase(&raw[name], &before[name], value, shape, in_its_place),
                    );
                }
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(old), Value::Array(new)) => {
            let sources = read_from(items, old, shape);
            let carry = |(item, origin): (&Value, Option<usize>)| match origin.and_then(|it| Some((sources[it]?, it))) {
                Some((source, origin)) => rebase(&items[source], &old[origin], item, shape.each(), in_its_place),
                None => without_nulls(item),
            };
            let origins = origins(old, new, &shape.list_keys, in_its_place);
            let mut all: Vec<Value> = new.iter().zip(origins).map(carry).collect();
            // Nobody can have meant to remove an item that the type skipped.
            if items.len() > old.len() {
                let read: HashSet<&Value> = sources.iter().flatten().map(|&it| &items[it]).chain(new).collect();
                all.extend(items.iter().filter(|item| !read.contains(item)).cloned());
            }
            all.into()
        }
        _ => without_nulls(after),
    }
}

/// Which of the raw items each of the type's was read from. A set sorts them.
fn read_from(raw: &[Value], read: &[Value], shape: &Shape) -> Vec<Option<usize>> {
    let agree = |(raw, read): (&Value, &Value)| {
        let mut texts_and_numbers = entries(raw).filter(|(_, value)| value.is_string() || value.is_i64());
        let is_as_read =
            |(name, value): (&String, &Value)| read[name].is_f64() || read.get(name).is_none_or(|it| it == value);
        raw == read || (raw.is_object() && texts_and_numbers.all(is_as_read))
    };
    if raw.len() == read.len() && raw.iter().zip(read).all(agree) {
        return (0..raw.len()).map(Some).collect();
    }
    origins(raw, read, &shape.list_keys, InItsPlace::Renamed)
}

fn without_nulls(value: &Value) -> Value {
    let mut value = value.clone();
    drop_nulls(&mut value);
    value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_stay_and_serde_defaults_stay_out() {
        let raw = json!({"spec": {"future": 1, "a": 1, "gone": 1, "unset": 1}});
        let before = json!({"spec": {"a": 1, "gone": 1, "unset": 1, "default": 3, "none": null}});
        let after = json!({"spec": {"a": 2, "unset": null, "default": 3, "none": null, "new": {"x": 1, "y": null}}});
        assert_eq!(
            rebase(&raw, &before, &after, Shape::ANY, InItsPlace::Replaced),
            json!({"spec": {"future": 1, "a": 2, "new": {"x": 1}}})
        );
    }

    #[test]
    fn unknown_fields_follow_their_item() {
        let raw = json!([{"name": "a", "future": "A"}, {"name": "b", "future": "B"}, {"key": "k", "future": "K"}]);
        let before = json!([{"name": "a"}, {"name": "b"}, {"key": "k"}]);
        let after = json!([{"name": "sidecar"}, {"key": "k", "v": 1}, {"name": "b"}, {"name": "a", "v": 1}]);
        let expected = json!([
            {"name": "sidecar"},
            {"key": "k", "v": 1, "future": "K"},
            {"name": "b", "future": "B"},
            {"name": "a", "v": 1, "future": "A"},
        ]);
        assert_eq!(
            rebase(&raw, &before, &after, Shape::ANY, InItsPlace::Replaced),
            expected
        );
    }

    #[test]
    fn a_type_that_sorts_a_list_or_skips_an_item_loses_nothing() {
        let raw = json!([{"name": "b", "future": "B"}, {"kind": "unreadable"}, {"name": "a", "future": "A"}]);
        let before = json!([{"name": "a"}, {"name": "b"}]);
        let after = json!([{"name": "a", "v": 1}]);
        let expected = json!([{"name": "a", "v": 1, "future": "A"}, {"kind": "unreadable"}]);
        assert_eq!(
            rebase(&raw, &before, &after, Shape::ANY, InItsPlace::Replaced),
            expected
        );
    }
}
