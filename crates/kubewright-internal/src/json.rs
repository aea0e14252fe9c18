//! Helpers for walking and comparing JSON.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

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

/// The fields of an object, and nothing for any other value.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> + Clone {
    value.as_object().into_iter().flatten()
}

/// The items of an array, and nothing for any other value.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// The JSON merge patch that makes `new` of `old`.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    if !old.is_object() || !new.is_object() {
        return new.clone();
    }
    let changed = entries(old)
        .chain(entries(new))
        .filter(|(name, _)| old[name] != new[name]);
    let patch = changed.map(|(name, _)| (name.clone(), merge_patch(&old[name], &new[name])));
    patch.collect::<Map<_, _>>().into()
}

/// Does to `original` what was done to `before`, which is the same object without the fields that a type does not know.
pub fn replay(original: Value, before: &Value, after: Value) -> Value {
    match (original, before, after) {
        (original, before, after) if *before == after => original,
        (Value::Object(mut original), Value::Object(before), Value::Object(after)) => {
            original.retain(|name, _| after.contains_key(name) || !before.contains_key(name));
            for (name, after) in after {
                match (original.remove(&name), before.get(&name)) {
                    (Some(known), Some(before)) => original.insert(name, replay(known, before, after)),
                    // The type has filled this in, and the edit has not touched it.
                    (None, Some(before)) if *before == after => None,
                    _ => original.insert(name, after),
                };
            }
            original.into()
        }
        (Value::Array(original), Value::Array(before), Value::Array(after)) => {
            let replay_item = |item: Value| {
                let same = before.iter().position(|it| *it == item);
                let namesake = before
                    .iter()
                    .position(|it| it["name"].is_string() && it["name"] == item["name"]);
                match same.or(namesake).and_then(|at| original.get(at).zip(before.get(at))) {
                    Some((original, before)) => replay(original.clone(), before, item),
                    None => item,
                }
            };
            after.into_iter().map(replay_item).collect()
        }
        (_, _, after) => after,
    }
}

/// Puts each string in `value` through `edit`, and says whether that replaced any.
pub fn edit_strings(value: &mut Value, edit: &mut impl FnMut(&str) -> Cow<'_, str>) -> bool {
    let mut is_edited = false;
    let mut edit_text = |text: &mut String| {
        if let Cow::Owned(edited) = edit(text) {
            (*text, is_edited) = (edited, true);
        }
    };
    visit_strings(value, &mut edit_text);
    is_edited
}

fn visit_strings(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_strings(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit_strings(field, visit)),
        _ => {}
    }
}

/// One place where two values differ. Null stands for an absent value.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Difference {
    /// As in `spec.containers[web].image`.
    pub path: String,
    pub old: Value,
    pub new: Value,
}

/// The innermost places where two values differ. The items of a list are matched by name, if they have one.
pub fn differences(old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(old, new, "", &mut found);
    found
}

fn compare(old: &Value, new: &Value, path: &str, found: &mut Vec<Difference>) {
    let before = found.len();
    let same_shape = (old.is_object() && new.is_object()) || (old.is_array() && new.is_array());
    if old != new && same_shape {
        let old = parts(old);
        let new = parts(new);
        let steps: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
        for step in steps {
            let [old, new] = [&old, &new].map(|parts| parts.get(step).copied().unwrap_or(&Value::Null));
            compare(old, new, &format!("{path}{step}"), found);
        }
    }
    // A list can differ in its order alone.
    if found.len() == before && old != new {
        found.push(Difference {
            path: path.trim_start_matches('.').to_owned(),
            old: old.clone(),
            new: new.clone(),
        });
    }
}

fn parts(value: &Value) -> BTreeMap<String, &Value> {
    let Value::Array(all) = value else {
        return entries(value).map(|(name, it)| (format!(".{name}"), it)).collect();
    };
    let named = all
        .iter()
        .map(|item| Some((format!("[{}]", item["name"].as_str().or(item["type"].as_str())?), item)));
    let named = named
        .collect::<Option<BTreeMap<_, _>>>()
        .filter(|named| named.len() == all.len());
    named.unwrap_or_else(|| {
        all.iter()
            .enumerate()
            .map(|(index, item)| (format!("[{index}]"), item))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn differences_name_the_innermost_place() {
        let paths = |old, new| {
            super::differences(&old, &new)
                .into_iter()
                .map(|it| it.path)
                .collect::<Vec<_>>()
                .join(" ")
        };
        let a = json!({"name": "a", "n": 1});
        let b = json!({"name": "b"});
        assert_eq!(
            paths(
                json!({"l": [a], "x": [1, 2]}),
                json!({"l": [b, {"name": "a"}], "x": [1, 3]})
            ),
            "l[a].n l[b] x[1]"
        );
        assert_eq!(paths(json!({"l": [a, b]}), json!({"l": [b, a]})), "l");
    }
}
