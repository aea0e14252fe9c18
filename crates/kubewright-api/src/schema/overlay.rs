//! Joins two schemas that must both hold.

use serde_json::{Value, json};

/// Adds what `top` says to `base`. Both must hold, and `top` has the last word on wording and defaults.
pub(super) fn overlay(base: &mut Value, top: Value) {
    let Value::Object(top) = top else { return };
    for (keyword, value) in top {
        match (keyword.as_str(), base.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(fields)), Value::Object(more)) => fields.extend(more),
            ("required" | "allOf" | "x-kubernetes-validations", Some(Value::Array(all)), Value::Array(more)) => {
                let new: Vec<Value> = more.into_iter().filter(|item| !all.contains(item)).collect();
                all.extend(new);
            }
            ("oneOf" | "anyOf" | "not" | "pattern", Some(known), value) if *known != value => {
                overlay(base, json!({"allOf": [{keyword: value}]}));
            }
            (.., value) => base[keyword] = value,
        }
    }
}
