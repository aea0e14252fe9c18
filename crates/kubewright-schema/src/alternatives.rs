//! A schema with `oneOf` or `anyOf`, as several schemas without.

use std::borrow::Cow;

use kubewright_internal::json::{entries, items};
use serde_json::{Value, json};

/// Choices within choices are followed this far.
const DEPTH_LIMIT: usize = 4;

/// It may admit more than the schema that it came from, so a value made from it still has to be checked.
pub(crate) struct Alternative<'a> {
    pub(crate) schema: Cow<'a, Value>,
    /// The branch that was chosen, if there was a choice.
    pub(crate) branch: Option<Value>,
}

/// Every branch is in one alternative. Where there are several choices, the others take their first branch.
pub(crate) fn alternatives(schema: &Value) -> Vec<Alternative<'_>> {
    if ["allOf", "anyOf", "oneOf"]
        .iter()
        .all(|junctor| schema[junctor].is_null())
    {
        return vec![Alternative {
            schema: Cow::Borrowed(schema),
            branch: None,
        }];
    }
    let mut common = schema.clone();
    let mut choices = Vec::new();
    for junctor in ["allOf", "anyOf", "oneOf"] {
        if let Some(part) = common.as_object_mut().and_then(|keywords| keywords.remove(junctor)) {
            absorb(&mut common, &json!({junctor: part}), &mut choices);
        }
    }
    expand(common, &choices, DEPTH_LIMIT)
}

fn expand(common: Value, choices: &[Vec<Value>], depth: usize) -> Vec<Alternative<'static>> {
    if choices.is_empty() || depth == 0 {
        return vec![Alternative {
            schema: Cow::Owned(common),
            branch: None,
        }];
    }
    let mut all = Vec::new();
    for (varied, branches) in choices.iter().enumerate() {
        for branch in branches {
            let mut schema = common.clone();
            let mut inner = Vec::new();
            for (index, others) in choices.iter().enumerate() {
                absorb(
                    &mut schema,
                    if index == varied { branch } else { &others[0] },
                    &mut inner,
                );
            }
            let found = expand(schema, &inner, depth - 1).into_iter();
            all.extend(found.map(|it| Alternative {
                branch: Some(branch.clone()),
                ..it
            }));
        }
    }
    all
}

/// Adds what `part` demands to `schema`, and its choices to `choices`.
fn absorb(schema: &mut Value, part: &Value, choices: &mut Vec<Vec<Value>>) {
    for (keyword, value) in entries(part) {
        match keyword.as_str() {
            "allOf" => items(value).for_each(|inner| absorb(schema, inner, choices)),
            "anyOf" | "oneOf" if value[0].is_object() => choices.push(items(value).cloned().collect()),
            "properties" => {
                for (name, demand) in entries(value) {
                    also(
                        schema.get_mut("properties").and_then(|fields| fields.get_mut(name)),
                        demand,
                    );
                }
            }
            "items" => also(schema.get_mut("items"), value),
            "required" => schema["required"] = items(&schema["required"]).chain(items(value)).cloned().collect(),
            // Either pattern may be the narrower one, so each gets its turn.
            "pattern" if schema["pattern"].is_string() && schema["pattern"] != *value => {
                choices.push(vec![
                    json!({"pattern": schema["pattern"].take()}),
                    json!({"pattern": value}),
                ]);
            }
            _ => schema[keyword] = value.clone(),
        }
    }
}

fn also(schema: Option<&mut Value>, demand: &Value) {
    if let Some(schema) = schema.filter(|schema| schema.is_object()) {
        schema["allOf"] = items(&schema["allOf"]).chain([demand]).cloned().collect();
    }
}
