//! `self == oldSelf` is not evaluated when a field is added or removed, so removing an optional field and setting it
//! again would change it. Its parents get a rule against the removal.

use serde_json::{Value, json};

use kubewright_internal::cel;
use kubewright_internal::json::items;
use kubewright_schema::node::RULES;

pub(super) fn guard(root: &mut Value) {
    for (_, part) in fields(root) {
        drop(visit(part));
    }
}

fn fields(schema: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
}

/// Returns the paths of the immutable fields from here down, as CEL writes them.
fn visit(schema: &mut Value) -> Vec<Vec<String>> {
    let is_frozen = |rule: &Value| {
        let text: String = rule["rule"].as_str().unwrap_or_default().split_whitespace().collect();
        text == "self==oldSelf" || text == "oldSelf==self"
    };
    if items(&schema[RULES]).any(is_frozen) {
        return vec![Vec::new()];
    }
    for inner in ["items", "additionalProperties"] {
        schema.get_mut(inner).map(visit);
    }
    let required = schema["required"].clone();
    let mut rules = Vec::new();
    let mut frozen = Vec::new();
    for (name, field) in fields(schema) {
        let removable = field["default"].is_null() && !items(&required).any(|other| other == name);
        let Some(step) = cel::field(name) else { continue };
        for path in visit(field).into_iter().map(|rest| [vec![step.clone()], rest].concat()) {
            let present = |object: &str| {
                let each = (1..=path.len()).map(|length| format!("has({object}.{})", path[..length].join(".")));
                each.collect::<Vec<_>>().join(" && ")
            };
            let message = format!("{} is immutable, and cannot be removed", path.join("."));
            let rule = json!({"rule": format!("!({}) || {}", present("oldSelf"), present("self")), "message": message});
            rules.extend(removable.then_some(rule));
            frozen.push(path);
        }
    }
    if !rules.is_empty() {
        schema[RULES] = items(&schema[RULES]).cloned().chain(rules).collect();
    }
    frozen
}
