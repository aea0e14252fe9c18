//! Decides that an apply would change nothing, without asking the server.
//!
//! The first check needs no memory, so it also holds after a restart: we own every desired field, and each has the
//! desired value. The desired hash is one of those fields, which covers fields that are no longer desired. The second
//! check is for values that a webhook rewrites: our fields are as the last apply left them.

use kubewright_internal::json::{entries, items};
use serde_json::{Value, json};

use super::desired::Desired;
use super::quantity;
use crate::cache::{Memo, Object};

pub(super) fn changes_nothing(desired: &Desired, live: &Object, manager: &str) -> bool {
    let settled = |memo: &Memo| memo.desired == desired.hash && memo.settled_at.is_none();
    let unchanged = live.memo.lock().as_ref().is_some_and(settled)
        || applied(live, manager).is_some_and(|(value, fields)| {
            holds(&desired.body, &value, &fields) || is_as_left(desired.hash, live, &value, &fields, manager)
        });
    if unchanged {
        settle(live, desired.hash, desired.given);
    }
    unchanged
}

/// For a few fields, with no room for a hash: ours are exactly these, or are as the last apply of these left them.
pub(super) fn owns_exactly(fields: &Value, desired: u64, live: &Object, manager: &str) -> bool {
    let Some((value, owned)) = applied(live, manager) else { return *fields == json!({}) };
    project(&value, &owned) == *fields || is_as_left(desired, live, &value, &owned, manager)
}

/// Notes that applying `desired` to this version would change nothing.
pub(super) fn settle(object: &Object, desired: u64, given: u64) {
    *object.memo.lock() = Some(Memo { desired, given, settled_at: None });
}

/// Whether this very version was found to need no apply of the value whose hash is `given`.
pub(super) fn is_settled(live: &Object, given: u64) -> bool {
    live.memo.lock().as_ref().is_some_and(|memo| memo.given == given && memo.settled_at.is_none())
}

/// The object, and the set of fields that `manager` has applied.
fn applied(object: &Object, manager: &str) -> Option<(Value, Value)> {
    let fields = object.applied_by(manager)?;
    Some((object.part()?, fields))
}

/// Whether we own the same fields, with the same values, as in the last version that `desired` was known not to change.
fn is_as_left(desired: u64, live: &Object, value: &Value, fields: &Value, manager: &str) -> bool {
    let memo = live.memo.lock().clone().filter(|memo| memo.desired == desired);
    memo.is_some_and(|memo| {
        memo.settled_at.is_none_or(|then| {
            applied(&then, manager)
                .is_some_and(|(old, owned)| owned == *fields && project(&old, fields) == project(value, fields))
        })
    })
}

fn holds(body: &Value, live: &Value, fields: &Value) -> bool {
    // These identify the object, and no manager owns them.
    entries(body).all(|(name, desired)| match name.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => entries(desired)
            .filter(|(name, _)| !["name", "namespace"].contains(&name.as_str()))
            .all(|(name, desired)| field_holds(name, desired, &live["metadata"], &fields["f:metadata"], false)),
        _ => field_holds(name, desired, live, fields, false),
    })
}

fn field_holds(name: &str, desired: &Value, live: &Value, fields: &Value, quantities: bool) -> bool {
    match fields.get(format!("f:{name}")) {
        Some(fields) => walk(desired, &live[name], fields, quantities || quantity::is_holder(name)),
        None => is_zero(desired) && is_zero(&live[name]),
    }
}

/// Walks `desired` along `fields`, our `FieldsV1` set at this place.
fn walk(desired: &Value, live: &Value, fields: &Value, quantities: bool) -> bool {
    if is_leaf(fields) {
        return same(desired, live, quantities);
    }
    match desired {
        Value::Object(map) => map.iter().all(|(name, desired)| field_holds(name, desired, live, fields, quantities)),
        Value::Array(desired) => {
            let selectors: Vec<_> = entries(fields).filter_map(|(key, set)| Some((Item::parse(key)?, set))).collect();
            // Others may add items between ours, but ours must keep their order.
            let mut rest = items(live);
            desired.iter().all(|desired| {
                let exact = selectors.iter().find(|(item, _)| item.matches(desired, false));
                let found = exact.or_else(|| selectors.iter().find(|(item, _)| item.matches(desired, true)));
                found.is_some_and(|(item, fields)| {
                    rest.find(|live| item.matches(live, false))
                        .is_some_and(|live| walk(desired, live, fields, quantities))
                })
            })
        }
        _ => false,
    }
}

/// Compares a value that we own whole. Had anyone changed it we would no longer own it, so extra keys are defaults.
fn same(desired: &Value, live: &Value, quantities: bool) -> bool {
    match (desired, live) {
        (_, Value::Null) => is_zero(desired),
        (Value::Object(desired), Value::Object(_)) => {
            desired.iter().all(|(name, desired)| same(desired, &live[name], quantities || quantity::is_holder(name)))
        }
        (Value::Array(desired), Value::Array(live)) => {
            desired.len() == live.len()
                && desired.iter().zip(live).all(|(desired, live)| same(desired, live, quantities))
        }
        (Value::Number(a), Value::Number(b)) => a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()),
        (Value::String(a), Value::String(b)) => a == b || (quantities && quantity::equal(a, b)),
        _ => desired == live,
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

fn project(live: &Value, fields: &Value) -> Value {
    if is_leaf(fields) {
        return live.clone();
    }
    if live.is_array() {
        let selectors: Vec<_> = entries(fields).filter_map(|(key, set)| Some((Item::parse(key)?, set))).collect();
        let ours = |live: &Value| Some(project(live, selectors.iter().find(|(item, _)| item.matches(live, false))?.1));
        return items(live).filter_map(ours).collect();
    }
    let named = entries(fields).filter_map(|(key, set)| Some((key.strip_prefix("f:")?, set)));
    named.map(|(name, set)| (name, project(&live[name], set))).collect()
}

fn is_leaf(fields: &Value) -> bool {
    entries(fields).all(|(key, _)| key == ".")
}

/// How `FieldsV1` names an item of a list.
enum Item {
    Keys(Value),
    Value(Value),
}

impl Item {
    fn parse(key: &str) -> Option<Self> {
        match key.split_once(':')? {
            ("k", keys) => serde_json::from_str(keys).ok().map(Self::Keys),
            ("v", value) => serde_json::from_str(value).ok().map(Self::Value),
            _ => None,
        }
    }

    /// With `defaulted`, a key that the server fills in, such as a port's `protocol`, may be absent from `item`.
    fn matches(&self, item: &Value, defaulted: bool) -> bool {
        match self {
            Self::Keys(keys) => {
                entries(keys).all(|(name, key)| item[name] == *key || (defaulted && item[name].is_null()))
            }
            Self::Value(value) => value == item,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(desired: Value, live: Value, fields: Value) -> bool {
        holds(&json!({"spec": desired}), &json!({"spec": live}), &json!({"f:spec": fields}))
    }

    #[test]
    fn a_field_must_be_both_ours_and_equal() {
        assert!(check(json!({"a": 1}), json!({"a": 1, "b": 2}), json!({"f:a": {}})));
        assert!(!check(json!({"a": 1}), json!({"a": 2}), json!({"f:a": {}})));
        assert!(!check(json!({"a": 1, "b": 2}), json!({"a": 1, "b": 2}), json!({"f:a": {}})));
        assert!(check(json!({"a": 1, "b": [], "c": false}), json!({"a": 1}), json!({"f:a": {}, "f:c": {}})));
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
        let compare = |name: &str| check(json!({name: "1000m"}), json!({name: "1"}), json!({format!("f:{name}"): {}}));
        assert!(compare("sizeLimit"));
        assert!(!compare("value"));
    }
}
