//! The keys of a map list. The API server wants each to be required or to have a default, and never to be null.

use kubewright_internal::json::items;
use kubewright_schema::node::{LIST_KEYS, is_required, text};
use serde_json::{Value, json};

use super::overlay::overlay;
use super::problems::Problems;

/// An author cannot change a built-in type, whose keys are often optional in Rust.
pub(super) fn require_in_built_in(keys: &Value, item: &mut Value) {
    for key in items(keys)
        .map(text)
        .filter(|key| item["properties"][key].is_object())
        .collect::<Vec<_>>()
    {
        if key == "protocol" {
            item["properties"][key]["default"] = "TCP".into();
        } else {
            overlay(item, json!({"required": [key]}));
        }
    }
}

pub(super) fn settle(list: &mut Value, path: &str, problems: &mut Problems) {
    for key in items(&list[LIST_KEYS].clone()).map(text) {
        let is_required = is_required(&list["items"], key);
        let field = list
            .pointer_mut("/items/properties")
            .and_then(|fields| fields.get_mut(key)?.as_object_mut());
        let Some(field) = field else {
            problems.add(
                path,
                format!("its items have no field {key:?} to be a key; name it as serde does"),
            );
            continue;
        };
        field.remove("nullable");
        if !is_required && !field.contains_key("default") {
            let fix = r#"remove its `Option`, or give it a value with `#[serde(default = "..")]`"#;
            problems.add(
                &format!("{path}[*].{key}"),
                format!("a key of a list cannot be left out; {fix}"),
            );
        }
    }
}
