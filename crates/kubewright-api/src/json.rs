//! JSON helpers that Kubewright's own crates share. Not public API.

use serde_json::Value;

/// serde writes `None` as `null`, which a schema may refuse. Leaving the field out is what the author means.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
