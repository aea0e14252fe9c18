//! Decides that an apply would change nothing, without asking the server.
//!
//! The first check needs no memory, so it also holds after a restart: we own every desired field, and each has the
//! desired value. The hash annotation is one of those fields, which covers fields that are no longer desired.
//!
//! The other checks are for values that a webhook rewrites. If this process remembers the last apply, our fields must be
//! as that left them. If it does not, it is enough that we own every desired field.

use kubewright_internal::json::{entries, items};
use kubewright_internal::quantity;
use serde_json::{Value, json};

use crate::model::{ApplyHashes, Checked, FieldSet, Object};

/// Whether applying `body` as `manager` would leave `live` as it is. If so, `live` remembers that.
/// `has_our_hash` says whether the hash annotation of `live` is that of `body`.
pub(crate) fn apply_changes_nothing(
    body: &Value,
    hashes: ApplyHashes,
    live: &Object,
    manager: &str,
    has_our_hash: bool,
) -> bool {
    let is_intact = |applied: Applied| {
        if holds(body, &applied.object, &applied.fields, Values::Exact) {
            return true;
        }
        if live.last_apply().is_some() {
            return is_as_left(hashes.body, live, &applied, manager);
        }
        has_our_hash
            && !may_be_changed_unseen(live, manager)
            && holds(body, &applied.object, &applied.fields, Values::Any)
    };
    let unchanged = checked_hashes(live).is_some_and(|checked| checked.body == hashes.body)
        || Applied::of(live, manager).is_some_and(is_intact);
    if unchanged {
        live.remember_apply(hashes);
    }
    unchanged
}

/// The apply that this very version is known not to need.
pub(crate) fn checked_hashes(live: &Object) -> Option<ApplyHashes> {
    let last_apply = live.last_apply()?;
    matches!(last_apply.checked, Checked::ThisVersion).then_some(last_apply.hashes)
}

/// For `Fields`, which leave no hash on the object: what `manager` owns is exactly `fields`, or is as the last apply of
/// them left it.
pub(crate) fn owns_exactly(fields: &Value, hash: u64, live: &Object, manager: &str) -> bool {
    match Applied::of(live, manager) {
        Some(applied) => applied.owned_values() == *fields || is_as_left(hash, live, &applied, manager),
        None => *fields == json!({}),
    }
}

/// The fields that `manager` has applied, with their values. `None` if it has none, as after a restore.
pub(crate) fn owned_values(live: &Object, manager: &str) -> Option<Value> {
    Applied::of(live, manager).map(|applied| applied.owned_values())
}

/// An object, and the fields of it that one manager has applied.
struct Applied {
    object: Value,
    fields: FieldSet,
}

impl Applied {
    fn of(object: &Object, manager: &str) -> Option<Self> {
        Some(Self {
            fields: object.applied_by(manager)?,
            object: object.part()?,
        })
    }

    fn owned_values(&self) -> Value {
        self.fields.extract(&self.object)
    }
}

/// Whether we own the same fields, with the same values, as in the last version that this apply was known not to change.
fn is_as_left(hash: u64, live: &Object, now: &Applied, manager: &str) -> bool {
    let Some(last_apply) = live.last_apply().filter(|last_apply| last_apply.hashes.body == hash) else {
        return false;
    };
    match last_apply.checked {
        Checked::ThisVersion => true,
        Checked::Earlier(earlier) => Applied::of(&earlier, manager)
            .is_some_and(|then| then.fields == now.fields && then.owned_values() == now.owned_values()),
    }
}

/// Whoever changes a field takes it from us, with one exception: applying a Secret's `stringData` changes its `data`.
fn may_be_changed_unseen(live: &Object, manager: &str) -> bool {
    let others = live.writers_beside(manager);
    others.iter().any(|entry| entry.fields_v1.field("stringData").is_some())
}

/// How a desired value is compared with a stored one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Values {
    Exact,
    /// Strings are compared as amounts.
    Quantities,
    /// A value that is still ours is what the server made of the desired one.
    Any,
}

impl Values {
    fn within(self, field: &str) -> Self {
        if self == Self::Exact && quantity::is_holder(field) {
            Self::Quantities
        } else {
            self
        }
    }
}

/// Whether every field of `body` is among `fields`, and has its value in `live`.
fn holds(body: &Value, live: &Value, fields: &FieldSet, values: Values) -> bool {
    let nothing = FieldSet::default();
    // The kind, the name and the namespace identify the object, and no manager owns them.
    entries(body).all(|(name, desired)| match name.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => {
            let fields = fields.field("metadata").unwrap_or(&nothing);
            entries(desired)
                .filter(|(name, _)| !["name", "namespace"].contains(&name.as_str()))
                .all(|(name, desired)| field_holds(name, desired, &live["metadata"], fields, values))
        }
        _ => field_holds(name, desired, live, fields, values),
    })
}

/// `live` and `fields` are those of the field's parent.
fn field_holds(name: &str, desired: &Value, live: &Value, fields: &FieldSet, values: Values) -> bool {
    match fields.field(name) {
        Some(fields) => value_holds(desired, &live[name], fields, values.within(name)),
        None => leaves_nothing_to_own(desired) && is_zero(&live[name]),
    }
}

fn value_holds(desired: &Value, live: &Value, fields: &FieldSet, values: Values) -> bool {
    if fields.is_whole() {
        return values == Values::Any || same(desired, live, values);
    }
    match desired {
        Value::Object(map) => map
            .iter()
            .all(|(name, desired)| field_holds(name, desired, live, fields, values)),
        Value::Array(desired) => {
            // Others may add items between ours, but ours must keep their order. So each search goes on from the last.
            let mut rest = items(live);
            desired.iter().all(|desired| {
                let Some((name, fields)) = fields.applied_item(desired) else {
                    return false;
                };
                if values == Values::Any && !items(live).any(|live| name.matches(live)) {
                    return true;
                }
                rest.find(|live| name.matches(live))
                    .is_some_and(|live| value_holds(desired, live, fields, values))
            })
        }
        _ => false,
    }
}

/// Compares a value that we own whole. Had anyone changed it we would no longer own it, so extra keys are defaults.
fn same(desired: &Value, live: &Value, values: Values) -> bool {
    match (desired, live) {
        (_, Value::Null) => is_zero(desired),
        (Value::Object(desired), Value::Object(_)) => desired
            .iter()
            .all(|(name, desired)| same(desired, &live[name], values.within(name))),
        (Value::Array(desired), Value::Array(live)) => {
            desired.len() == live.len()
                && desired
                    .iter()
                    .zip(live)
                    .all(|(desired, live)| same(desired, live, values))
        }
        (Value::Number(a), Value::Number(b)) => a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()),
        (Value::String(a), Value::String(b)) => a == b || (values == Values::Quantities && quantity::equal(a, b)),
        _ => desired == live,
    }
}

/// An empty list with keys has no item to own. Every other value is owned once it is applied, even a `false` that the
/// server does not store. So if we do not own it, someone has removed it.
fn leaves_nothing_to_own(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => !map.is_empty() && map.values().all(leaves_nothing_to_own),
        _ => false,
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_zero),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(desired: Value, live: Value, fields: Value) -> bool {
        let fields = serde_json::from_value(json!({"f:spec": fields})).unwrap();
        holds(
            &json!({"spec": desired}),
            &json!({"spec": live}),
            &fields,
            Values::Exact,
        )
    }

    #[test]
    fn a_field_must_be_both_ours_and_equal() {
        assert!(check(json!({"a": 1}), json!({"a": 1, "b": 2}), json!({"f:a": {}})));
        assert!(!check(json!({"a": 1}), json!({"a": 2}), json!({"f:a": {}})));
        assert!(!check(
            json!({"a": 1, "b": 2}),
            json!({"a": 1, "b": 2}),
            json!({"f:a": {}})
        ));
        assert!(check(
            json!({"a": 1, "b": [], "c": false}),
            json!({"a": 1}),
            json!({"f:a": {}, "f:c": {}})
        ));
    }

    #[test]
    fn a_zero_value_that_is_no_longer_ours_was_removed() {
        for zero in [json!(false), json!(0), json!(""), json!({}), json!({"c": false})] {
            assert!(!check(json!({"a": 1, "b": zero}), json!({"a": 1}), json!({"f:a": {}})));
        }
    }

    #[test]
    fn list_items_keep_their_order_but_may_have_neighbours() {
        let fields =
            json!({r#"k:{"name":"a"}"#: {".": {}, "f:name": {}}, r#"k:{"name":"b"}"#: {".": {}, "f:name": {}}});
        let list = |names: &str| names.chars().map(|name| json!({"name": name})).collect::<Value>();
        assert!(check(list("ab"), list("xayb"), fields.clone()));
        assert!(!check(list("ab"), list("ba"), fields.clone()));
        assert!(!check(list("ab"), list("a"), fields));
    }

    #[test]
    fn only_resource_fields_compare_as_quantities() {
        let compare = |name: &str| {
            check(
                json!({name: "1000m"}),
                json!({name: "1"}),
                json!({format!("f:{name}"): {}}),
            )
        };
        assert!(compare("sizeLimit"));
        assert!(!compare("value"));
    }
}
