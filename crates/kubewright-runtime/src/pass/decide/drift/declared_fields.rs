//! The record of which fields were declared, kept on the child itself.
//!
//! `managedFields` hold the same, but backups leave them out and anyone can clear them. The record has their format,
//! and no values but the keys of list items.

use kubewright_internal::json::entries;
use serde_json::{Map, Value, json};

/// All of an object's annotations may take 256 KiB.
pub(super) const LIMIT: usize = 16 * 1024;
const DEEPEST: usize = 16;

/// The fields that tell the items of Kubernetes' own lists apart. The first set whose first field an item has is used.
const KEYS: [&[&str]; 9] = [
    &["uid"],
    &["mountPath"],
    &["devicePath"],
    &["containerPort", "protocol"],
    &["port", "protocol"],
    &["topologyKey", "whenUnsatisfiable"],
    &["ip"],
    &["name"],
    &["type"],
];

/// The record for `body`. If that is very large, its deepest levels are left out.
pub(crate) fn declared_fields(body: &Value) -> String {
    let mut texts = (1..=DEEPEST).rev().map(|depth| of_object(body, depth).to_string());
    texts
        .find(|text| text.len() <= LIMIT)
        .unwrap_or_else(|| "{}".to_owned())
}

fn of_object(body: &Value, depth: usize) -> Value {
    let mut set = Map::new();
    for (name, field) in entries(body) {
        let inner = match name.as_str() {
            "apiVersion" | "kind" => continue,
            "metadata" => of_metadata(field, depth - 1),
            _ => of_value(field, depth - 1),
        };
        set.insert(format!("f:{name}"), inner);
    }
    set.into()
}

fn of_metadata(metadata: &Value, depth: usize) -> Value {
    let mut set = json!({});
    for name in ["labels", "annotations", "ownerReferences"] {
        if let Some(field) = metadata.get(name) {
            set[format!("f:{name}")] = of_value(field, depth.saturating_sub(1));
        }
    }
    for finalizer in metadata["finalizers"].as_array().into_iter().flatten() {
        set["f:finalizers"][format!("v:{finalizer}")] = json!({});
    }
    set
}

fn of_value(value: &Value, depth: usize) -> Value {
    let mut set = Map::new();
    match value {
        Value::Object(fields) if depth > 0 => {
            for (name, field) in fields {
                set.insert(format!("f:{name}"), of_value(field, depth - 1));
            }
        }
        Value::Array(items) if depth > 0 => {
            for (item, keys) in items.iter().zip(keys_of_all(items).unwrap_or_default()) {
                let mut inner = of_value(item, depth - 1);
                // The item's name says that it has its keys.
                if let Value::Object(inner) = &mut inner {
                    inner.retain(|name, _| keys.get(name.trim_start_matches("f:")).is_none());
                }
                set.insert(format!("k:{keys}"), inner);
            }
        }
        _ => {}
    }
    set.into()
}

/// The keys of each item. `None` if they do not tell the items apart, so that the list is one value.
pub(super) fn keys_of_all(items: &[Value]) -> Option<Vec<Value>> {
    let all: Vec<Value> = items.iter().map(keys_of).collect::<Option<_>>()?;
    let are_distinct = all.iter().enumerate().all(|(place, keys)| !all[..place].contains(keys));
    are_distinct.then_some(all)
}

/// A guess from the names of an item's fields, for when no entry of `managedFields` says what its keys are.
pub(super) fn keys_of(item: &Value) -> Option<Value> {
    let is_plain = |name: &str| item[name].is_string() || item[name].is_number();
    let names = KEYS.iter().find(|names| is_plain(names[0]))?;
    let mut keys = Map::new();
    for &name in *names {
        if is_plain(name) {
            keys.insert(name.to_owned(), item[name].clone());
        } else if name == "protocol" {
            keys.insert(name.to_owned(), "TCP".into());
        }
    }
    Some(keys.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_fixed_and_holds_no_value_but_keys() {
        let body = json!({
            "data": {"password": "hunter2"},
            "kind": "A",
            "metadata": {"finalizers": ["a/b"], "name": "a"},
            "spec": {"args": ["hunter2"], "ports": [{"name": "hunter2", "port": 80}]},
        });
        let expected = json!({
            "f:data": {"f:password": {}},
            "f:metadata": {"f:finalizers": {r#"v:"a/b""#: {}}},
            "f:spec": {"f:args": {}, "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {"f:name": {}}}},
        });
        assert_eq!(declared_fields(&body), expected.to_string());
    }

    #[test]
    fn a_large_body_loses_its_deepest_levels() {
        let many: Value = (0..5000).map(|n| (format!("key-{n}"), 1)).collect();
        let expected = json!({"f:spec": {"f:many": {}, "f:one": {}}});
        assert_eq!(
            declared_fields(&json!({"spec": {"many": many, "one": 1}})),
            expected.to_string()
        );
    }
}
