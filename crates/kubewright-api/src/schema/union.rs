//! Enums. A structural schema lists every variant's fields together, and only their checks go inside `oneOf`.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::problems::Problems;
use kubewright_internal::json::{entries, items};
use kubewright_schema::node::RULES;

/// `closed` says which variants refuse unknown fields.
pub(super) fn join(
    junctor: &str,
    mut variants: Vec<Value>,
    closed: &[bool],
    path: &str,
    problems: &mut Problems,
) -> Value {
    // A flattened `Option` adds a variant that allows anything.
    let lenient = variants.extract_if(.., |variant| *variant == json!({})).count() > 0;
    let notes = take_descriptions(&mut variants);
    let rules = take_rules(&mut variants);
    let (mut schema, mut checks) = unite(&variants.iter().collect::<Vec<_>>(), path, problems);
    // Two externally tagged variants at once already fail `oneOf`.
    if junctor != "oneOf"
        || variants
            .iter()
            .any(|variant| entries(&variant["properties"]).count() != 1)
    {
        for ((check, variant), _) in checks
            .iter_mut()
            .zip(&variants)
            .zip(closed)
            .filter(|(_, closed)| **closed)
        {
            let foreign = entries(&schema["properties"]).filter(|(name, _)| variant["properties"].get(name).is_none());
            let foreign: Vec<Value> = foreign.map(|(name, _)| json!({"required": [name]})).collect();
            if !foreign.is_empty() {
                check["not"] = json!({"anyOf": foreign});
            }
        }
    }
    let says_nothing_more = |check: &Value| entries(check).all(|(keyword, _)| keyword == "enum");
    let listed = schema["enum"].is_array() && checks.iter().all(says_nothing_more);
    if lenient {
        schema = json!({"type": schema["type"], "properties": schema["properties"]});
    } else if !listed && checks.iter().any(|check| *check != json!({})) && schema["type"].is_string() {
        schema[junctor] = checks.into();
    }
    if !rules.is_empty() {
        schema[RULES] = rules.into();
    }
    let place = match tag(&variants) {
        Some(tag) => &mut schema["properties"][tag],
        None => &mut schema,
    };
    if !notes.is_empty() {
        place["x-variants"] = notes.join("\n").into();
    }
    schema
}

/// The field whose value tells the variants apart.
fn tag(variants: &[Value]) -> Option<String> {
    let is_fixed = |variant: &Value, name: &str| items(&variant["properties"][name]["enum"]).count() == 1;
    let mut names = items(&variants.first()?["required"]).filter_map(Value::as_str);
    names
        .find(|name| variants.iter().all(|variant| is_fixed(variant, name)))
        .map(str::to_owned)
}

/// Moves each variant's doc comment to its field, or returns it as a line of a list.
fn take_descriptions(variants: &mut [Value]) -> Vec<String> {
    let tag = tag(variants);
    let mut notes = Vec::new();
    for variant in variants {
        let Some(text) = variant
            .as_object_mut()
            .and_then(|keywords| keywords.remove("description"))
        else {
            continue;
        };
        let name = tag
            .as_ref()
            .map_or(&variant["enum"][0], |tag| &variant["properties"][tag]["enum"][0]);
        match (name.as_str(), variant["required"][0].as_str().map(str::to_owned)) {
            (Some(name), _) => notes.push(format!("- {name}: {}", text.as_str().unwrap_or_default())),
            (None, Some(field)) if entries(&variant["properties"]).count() == 1 => {
                variant["properties"][field]["description"] = text;
            }
            _ => {}
        }
    }
    notes
}

/// The CEL rules of tagged variants, each made to hold only for its own.
fn take_rules(variants: &mut [Value]) -> Vec<Value> {
    let Some((name, tag)) = tag(variants).and_then(|tag| Some((kubewright_internal::cel::field(&tag)?, tag))) else {
        return Vec::new();
    };
    let mut all = Vec::new();
    for variant in variants {
        let rules = variant
            .as_object_mut()
            .and_then(|keywords| keywords.remove(RULES))
            .unwrap_or_default();
        for mut rule in items(&rules).cloned() {
            let value = &variant["properties"][&tag]["enum"][0];
            let text = rule["rule"].as_str().unwrap_or_default();
            rule["rule"] = format!("self.{name} != {value} || ({text})").into();
            all.push(rule);
        }
    }
    all
}

/// One schema that every variant fits, and what each variant demands beyond it.
fn unite(variants: &[&Value], path: &str, problems: &mut Problems) -> (Value, Vec<Value>) {
    let mut schema = json!({});
    let mut checks = vec![json!({}); variants.len()];
    let types: BTreeSet<&str> = variants
        .iter()
        .map(|variant| variant["type"].as_str().unwrap_or("any"))
        .collect();
    match types.into_iter().collect::<Vec<_>>()[..] {
        ["any"] => {}
        [only] => schema["type"] = only.into(),
        ["integer", "number"] => return (json!({"type": "number"}), checks),
        ["integer", "string"] => return (int_or_string(variants), checks),
        ref mixed => {
            let fix = match mixed {
                ["object", "string"] => {
                    "make every variant a struct, as in `Off {}`, or add `#[serde(tag = \"type\")]`"
                }
                _ => "give each variant a field of its own",
            };
            problems.add(
                path,
                format!(
                    "it is {} in different variants, but a field of a CRD has one type; {fix}",
                    mixed.join(" or ")
                ),
            );
            return (schema, checks);
        }
    }
    let keywords: BTreeSet<&String> = variants
        .iter()
        .flat_map(|variant| entries(variant))
        .map(|(name, _)| name)
        .collect();
    for keyword in keywords {
        let values: Vec<&Value> = variants.iter().map(|variant| &variant[keyword]).collect();
        match keyword.as_str() {
            _ if values.iter().all(|value| *value == values[0]) => schema[keyword] = values[0].clone(),
            "properties" => schema[keyword] = unite_fields(&values, &mut checks, path, problems).into(),
            "items" => {
                let (united, inner) = unite(&values, &format!("{path}[*]"), problems);
                schema[keyword] = united;
                for (check, inner) in checks.iter_mut().zip(inner) {
                    check[keyword] = inner;
                }
            }
            "description" | "example" | "x-variants" | "x-kubernetes-preserve-unknown-fields" => {
                schema[keyword] = values
                    .into_iter()
                    .find(|value| !value.is_null())
                    .cloned()
                    .unwrap_or_default();
            }
            "default" | "nullable" => {}
            structural if structural == "additionalProperties" || structural.starts_with("x-") => {
                problems.add(
                    path,
                    format!("its {structural} differs between variants; give each variant a field of its own"),
                );
            }
            _ => {
                let present = checks.iter_mut().zip(&values).filter(|(_, value)| !value.is_null());
                for (check, value) in present {
                    check[keyword] = (*value).clone();
                }
                let listed = values.iter().flat_map(|value| items(value)).cloned();
                if keyword == "enum" && values.iter().all(|value| value.is_array()) {
                    schema[keyword] = distinct(listed).into();
                } else if keyword == "required" {
                    let common = distinct(listed.filter(|name| values.iter().all(|all| items(all).any(|n| n == name))));
                    if !common.is_empty() {
                        schema[keyword] = common.into();
                    }
                }
            }
        }
    }
    (schema, checks)
}

fn unite_fields(variants: &[&Value], checks: &mut [Value], path: &str, problems: &mut Problems) -> Map<String, Value> {
    let names: BTreeSet<&String> = variants
        .iter()
        .flat_map(|fields| entries(fields))
        .map(|(name, _)| name)
        .collect();
    let mut fields = Map::new();
    for name in names {
        let present = variants
            .iter()
            .enumerate()
            .filter_map(|(index, fields)| Some((index, fields.get(name)?)));
        let (places, schemas): (Vec<usize>, Vec<&Value>) = present.unzip();
        let (mut field, inner) = unite(&schemas, &format!("{path}.{name}"), problems);
        // The API server would add it to the other variants too. Rust still fills it in.
        if places.len() < variants.len()
            && let Some(keywords) = field.as_object_mut()
        {
            keywords.remove("default");
        }
        for (place, check) in places.into_iter().zip(inner).filter(|(_, check)| *check != json!({})) {
            checks[place]["properties"][name] = check;
        }
        fields.insert(name.clone(), field);
    }
    fields
}

/// Bounds apply only to numbers, and patterns only to strings, so they can stand together.
fn int_or_string(variants: &[&Value]) -> Value {
    let mut schema = json!({"x-kubernetes-int-or-string": true});
    for (keyword, value) in variants.iter().flat_map(|variant| entries(variant)) {
        match keyword.as_str() {
            "minimum" | "maximum" | "minLength" | "maxLength" | "pattern" => schema[keyword] = value.clone(),
            "enum" => {
                let escape = |c: char| {
                    if c.is_ascii_punctuation() {
                        format!("\\{c}")
                    } else {
                        c.to_string()
                    }
                };
                let words = items(value)
                    .filter_map(Value::as_str)
                    .map(|word| word.chars().map(escape).collect());
                schema["pattern"] = format!("^({})$", words.collect::<Vec<String>>().join("|")).into();
            }
            _ => {}
        }
    }
    schema
}

fn distinct(values: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut all = Vec::new();
    for value in values {
        if !all.contains(&value) {
            all.push(value);
        }
    }
    all
}
