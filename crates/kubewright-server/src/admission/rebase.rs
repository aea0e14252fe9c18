//! Carries a mutator's changes over to the object as it was sent, which may have fields that the Rust type lacks, and
//! may lack fields that the Rust type fills in.

use kubewright_internal::json::drop_nulls;
use serde_json::Value;

/// `raw`, changed as `before` was changed into `after`.
pub(super) fn rebase(raw: &Value, before: &Value, after: &Value) -> Value {
    match (raw, before, after) {
        _ if before == after => raw.clone(),
        (Value::Object(fields), Value::Object(old), Value::Object(new)) => {
            let mut fields = fields.clone();
            fields.retain(|name, _| !old.contains_key(name) || new.contains_key(name));
            for (name, value) in new.iter().filter(|(name, value)| before[*name] != **value) {
                if value.is_null() {
                    fields.remove(name);
                } else {
                    fields.insert(name.clone(), rebase(&raw[name], &before[name], value));
                }
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(old), Value::Array(new)) if items.len() == old.len() => {
            let carry = |(item, origin): (&Value, Option<usize>)| match origin {
                Some(index) => rebase(&items[index], &old[index], item),
                None => without_nulls(item),
            };
            new.iter().zip(origins(old, new)).map(carry).collect()
        }
        _ => without_nulls(after),
    }
}

/// Which old item each new one is, so that unknown fields move with their item. The surest signs are tried first.
fn origins(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    let alike = |a: &Value, b: &Value| {
        let mut fields = a.as_object().into_iter().flatten();
        a["name"] == b["name"] && fields.any(|(name, value)| !value.is_null() && b[name] == *value)
    };
    let signs: [&dyn Fn(usize, usize) -> bool; 3] =
        [&|o, n| old[o] == new[n], &|o, n| alike(&old[o], &new[n]), &|o, n| {
            o == n && old.len() == new.len()
        }];
    let mut origins = vec![None; new.len()];
    let mut unclaimed = (0..old.len()).collect::<Vec<_>>();
    for sign in signs {
        for (n, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
            *origin = unclaimed
                .iter()
                .position(|&o| sign(o, n))
                .map(|place| unclaimed.remove(place));
        }
    }
    origins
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
            rebase(&raw, &before, &after),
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
        assert_eq!(rebase(&raw, &before, &after), expected);
    }
}
