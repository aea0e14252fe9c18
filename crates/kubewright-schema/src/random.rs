//! Random values that a CRD schema allows. CEL rules are not taken into account.

use fastrand::Rng;
use kubewright_internal::json::{entries, items};
use serde_json::{Map, Value, json};

use crate::{format, pattern};

const WORDS: [&str; 8] = [
    "",
    "a",
    "web",
    "Two words",
    "host:80/path",
    "a=b,c",
    "naïve ✓",
    "line\nbreak",
];

pub fn value(schema: &Value, random: &mut Rng) -> Value {
    if let Some(narrowed) = choose(schema, random) {
        return value(&narrowed, random);
    }
    let choices = items(&schema["enum"])
        .chain(items(&schema["allOf"][0]["enum"]))
        .filter(|choice| !choice.is_null());
    if let Some(choice) = random.choice(choices.collect::<Vec<_>>()) {
        return choice.clone();
    }
    match schema["type"].as_str() {
        Some("object") => object(schema, random).into(),
        Some("array") => array(schema, random),
        Some("boolean") => random.bool().into(),
        Some("integer") => integer(schema, random).into(),
        Some("number") if schema["minimum"].is_null() && schema["maximum"].is_null() => {
            (f64::from(random.i16(..)) / 4.0).into()
        }
        Some("number") => integer(schema, random).into(),
        None if schema["x-kubernetes-preserve-unknown-fields"] == true => any(random),
        None if random.bool() => random.u8(..).into(),
        _ => string(schema, random).into(),
    }
}

/// `value` with one part removed, or replaced by something that its schema may well not allow.
pub fn damaged(mut value: Value, random: &mut Rng) -> Value {
    let mut place = &mut value;
    while place.as_object().map(Map::len).or(place.as_array().map(Vec::len)) > Some(0) && random.u8(..12) > 0 {
        place = match place {
            Value::Object(fields) => {
                let chosen = random.usize(..fields.len());
                fields.values_mut().nth(chosen)
            }
            other => other.as_array_mut().and_then(|items| items.first_mut()),
        }
        .unwrap_or_else(|| unreachable!("it is not empty"));
    }
    *place = match &*place {
        Value::Number(_) if random.bool() => {
            [json!(-1), json!(70_000), json!(5_000_000_000_u64), json!(0.5)][random.usize(..4)].clone()
        }
        Value::String(_) if random.bool() => ["banana", "1d", "01.2.3.4", "YR==", ""][random.usize(..5)].into(),
        _ => any(random),
    };
    value
}

fn any(random: &mut Rng) -> Value {
    let all = [
        json!(null),
        json!(1),
        json!("a"),
        json!(true),
        json!({}),
        json!({"a": {"b": [1, null]}}),
        json!([{"a": 1}]),
    ];
    all[random.usize(..all.len())].clone()
}

fn array(schema: &Value, random: &mut Rng) -> Value {
    let identity = |item: &Value| match schema["x-kubernetes-list-type"].as_str() {
        Some("map") => Some(
            items(&schema["x-kubernetes-list-map-keys"])
                .filter_map(|key| item.get(key.as_str()?).cloned())
                .collect(),
        ),
        Some("set") => Some(item.clone()),
        _ => None,
    };
    let mut all: Vec<Value> = Vec::new();
    for _ in 0..size(schema, "Items", random) {
        let item = value(&schema["items"], random);
        if identity(&item).is_none() || all.iter().all(|other| identity(other) != identity(&item)) {
            all.push(item);
        }
    }
    all.into()
}

/// `schema`, narrowed by one of its alternatives.
fn choose(schema: &Value, random: &mut Rng) -> Option<Value> {
    let several = |part: &&Value| part["oneOf"].is_array() || part["anyOf"].is_array();
    let holders: Vec<&Value> = [schema]
        .into_iter()
        .chain(items(&schema["allOf"]))
        .filter(several)
        .collect();
    let mut narrowed = (!holders.is_empty()).then(|| schema.clone())?;
    json_patch::merge(&mut narrowed, &json!({"allOf": null, "anyOf": null, "oneOf": null}));
    for holder in holders {
        let variants: Vec<&Value> = items(&holder["oneOf"]).chain(items(&holder["anyOf"])).collect();
        let variant = *random.choice(&variants)?;
        let required: Vec<Value> = items(&narrowed["required"])
            .chain(items(&variant["required"]))
            .cloned()
            .collect();
        json_patch::merge(&mut narrowed, variant);
        let foreign = variants
            .iter()
            .flat_map(|other| items(&other["required"]))
            .filter(|name| !required.contains(name));
        for name in foreign.filter_map(Value::as_str) {
            json_patch::merge(&mut narrowed, &json!({"properties": {name: null}}));
        }
        narrowed["required"] = required.into();
    }
    Some(narrowed)
}

fn size(schema: &Value, unit: &str, random: &mut Rng) -> u64 {
    let least = schema[format!("min{unit}")].as_u64().unwrap_or(0);
    random.u64(
        least
            ..=schema[format!("max{unit}")]
                .as_u64()
                .unwrap_or(u64::MAX)
                .clamp(least, least + 3),
    )
}

fn object(schema: &Value, random: &mut Rng) -> Map<String, Value> {
    let mut object = Map::new();
    // Every field of a large struct would make a value that is too large to read.
    let fields = entries(&schema["properties"]);
    let required = |name: &str| items(&schema["required"]).any(|it| it == name);
    let rarity = fields.clone().count().max(8) / 6;
    for (name, field) in fields {
        if required(name) || (random.u8(..4) > 0 && random.usize(..rarity) == 0) {
            object.insert(name.clone(), value(field, random));
        }
    }
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        object.insert("free".to_owned(), any(random));
    }
    if schema["additionalProperties"].is_object() {
        for index in 0..size(schema, "Properties", random) {
            object.insert(format!("key{index}"), value(&schema["additionalProperties"], random));
        }
    }
    object
}

fn integer(schema: &Value, random: &mut Rng) -> i64 {
    let widest = if schema["format"] == "int64" {
        1 << 53
    } else {
        i64::from(i32::MAX)
    };
    let least = schema["minimum"].as_f64().map_or(-widest, |bound| bound.ceil() as i64);
    let most = schema["maximum"]
        .as_f64()
        .map_or(widest, |bound| bound as i64)
        .max(least);
    [least, most, 0, 1, random.i64(least..=most)][random.usize(..5)].clamp(least, most)
}

fn string(schema: &Value, random: &mut Rng) -> String {
    if schema["format"] == "date-time" {
        return format!("20{:02}-01-02T03:04:05Z", random.u8(..100));
    }
    if let Some(usual) = format::examples(schema["format"].as_str().unwrap_or_default()).first() {
        return (*usual).to_owned();
    }
    if let Some(text) = schema["pattern"]
        .as_str()
        .and_then(|pattern| pattern::random(pattern, random))
    {
        return text;
    }
    let length = |bound: &str| schema[bound].as_u64().map(|length| length as usize);
    let word: String = WORDS[random.usize(..WORDS.len())]
        .chars()
        .take(length("maxLength").unwrap_or(usize::MAX))
        .collect();
    format!("{word:x<0$}", length("minLength").unwrap_or(0).min(u16::MAX.into()))
}
