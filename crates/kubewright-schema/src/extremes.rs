//! The values at the edges of what one node of a schema admits.

use kubewright_internal::json::{entries, items};
use serde_json::{Map, Value, json};

use crate::alternatives::alternatives;
use crate::node::{EMBEDDED, INT_OR_STRING, PRESERVE, text};
use crate::validate::fits;
use crate::{format, pattern};

/// `0` comes first because more parsers read it than any other text.
const WORDS: [&str; 4] = ["0", "", "any text!", "naïve ✓\n\"\\"];
/// The name of a map's entry, and then some that a typed key may not read.
pub(crate) const KEYS: [&str; 3] = ["key", "any text!", "0"];
/// No string or list is made longer than this, unless the schema demands it.
const LONG: u64 = 300;
/// A schema that demands more than this gets no value.
const TOO_LONG: u64 = 10_000;

/// Values that `schema` admits, the plainest first. What is inside an object or a list is as plain as it can be.
pub fn extremes(schema: &Value) -> Vec<Value> {
    let mut all = Vec::new();
    for alternative in alternatives(schema) {
        for value in candidates(&alternative.schema) {
            if !all.contains(&value) && fits(schema, &value) {
                all.push(value);
            }
        }
    }
    if schema["nullable"] == true && !all.contains(&Value::Null) && fits(schema, &Value::Null) {
        all.push(Value::Null);
    }
    all
}

/// The plainest value that `schema` admits. If none is found, it is at least of the right type.
pub fn least(schema: &Value) -> Value {
    let mut first = None;
    for alternative in alternatives(schema) {
        for value in candidates(&alternative.schema) {
            if fits(schema, &value) {
                return value;
            }
            first.get_or_insert(value);
        }
    }
    first.unwrap_or_default()
}

fn candidates(schema: &Value) -> Vec<Value> {
    let given = ["example", "default"]
        .into_iter()
        .filter_map(|keyword| schema.get(keyword))
        .cloned();
    if schema["enum"][0] != Value::Null {
        return given.chain(items(&schema["enum"]).cloned()).collect();
    }
    let made = match text(&schema["type"]) {
        "object" => objects(schema),
        "array" => lists(schema),
        "boolean" => vec![json!(false), json!(true)],
        "integer" => integers(schema),
        "number" => [integers(schema), fractions(schema)].concat(),
        "string" => strings(schema),
        _ if schema[INT_OR_STRING] == true => [integers(schema), strings(schema)].concat(),
        _ if schema["properties"].is_object() => [objects(schema), anything()].concat(),
        _ => anything(),
    };
    given.chain(made).collect()
}

fn anything() -> Vec<Value> {
    vec![
        json!({}),
        json!("a"),
        json!(i64::MAX),
        json!(0.5),
        json!(true),
        json!([{"a": [1, null]}]),
    ]
}

/// An object with only what it must have.
pub(crate) fn least_object(schema: &Value) -> Map<String, Value> {
    let of = |name: &str| {
        least(
            schema["properties"]
                .get(name)
                .unwrap_or(&schema["additionalProperties"]),
        )
    };
    let required = items(&schema["required"]).map(text);
    let mut object: Map<String, Value> = required.map(|name| (name.to_owned(), of(name))).collect();
    if schema[EMBEDDED] == true {
        object.insert("apiVersion".to_owned(), "example.com/v1".into());
        object.insert("kind".to_owned(), "Example".into());
    }
    let wanted = schema["minProperties"].as_u64().unwrap_or(0).min(TOO_LONG) as usize;
    let fields = entries(&schema["properties"]).map(|(name, _)| name.clone());
    for name in fields.chain((0..wanted).map(|index| format!("{}{index}", KEYS[0]))) {
        if object.len() >= wanted {
            break;
        }
        let value = of(&name);
        object.entry(name).or_insert(value);
    }
    object
}

fn objects(schema: &Value) -> Vec<Value> {
    let plain = least_object(schema);
    let with = |name: &str, value: Value| {
        let mut object = plain.clone();
        object.insert(name.to_owned(), value);
        Value::Object(object)
    };
    let mut all = vec![Value::Object(plain.clone())];
    if schema["additionalProperties"].is_object() {
        let value = least(&schema["additionalProperties"]);
        all.extend(KEYS.map(|key| with(key, value.clone())));
    } else if schema[PRESERVE] == true || schema["additionalProperties"] == true {
        all.extend(anything().into_iter().map(|value| with("unlisted", value)));
    }
    if schema[EMBEDDED] == true {
        all.push(with("metadata", json!({"name": "a", "labels": {"b": "c"}})));
    }
    all
}

fn lists(schema: &Value) -> Vec<Value> {
    let shortest = schema["minItems"].as_u64().unwrap_or(0).min(TOO_LONG) as usize;
    let item = least(&schema["items"]);
    let mut all = vec![json!(vec![&item; shortest])];
    if shortest > 1 {
        // A set needs items that differ.
        all.push(extremes(&schema["items"]).into_iter().take(shortest).collect());
    }
    all.push(json!(vec![&item; shortest + 2]));
    all
}

fn integers(schema: &Value) -> Vec<Value> {
    let bound = |keyword: &str, round: fn(f64) -> f64| {
        let value = &schema[keyword];
        value.as_i64().or(value.as_f64().map(|bound| round(bound) as i64))
    };
    let lowest = bound("minimum", f64::ceil).unwrap_or(i64::MIN);
    let highest = bound("maximum", f64::floor).unwrap_or(i64::MAX);
    let mut all = vec![1, 0, -1, lowest, highest];
    // The bounds themselves may be excluded.
    if schema["exclusiveMinimum"] == true || schema["exclusiveMaximum"] == true {
        all.extend([lowest.saturating_add(1), highest.saturating_sub(1)]);
    }
    if let Some(step) = bound("multipleOf", f64::ceil).filter(|step| *step > 0) {
        all.extend([step, highest / step * step, lowest / step * step]);
    }
    all.into_iter().map(Value::from).collect()
}

fn fractions(schema: &Value) -> Vec<Value> {
    let lowest = schema["minimum"].as_f64().unwrap_or(-1e300);
    let highest = schema["maximum"].as_f64().unwrap_or(1e300);
    // The API server writes a whole number without a point, and those are among the integers.
    let is_integer = |number: &f64| number.fract() == 0.0 && number.abs() < 1e21;
    let all = [0.1, lowest, highest, lowest.midpoint(highest)].into_iter();
    all.filter(|number| !is_integer(number)).map(Value::from).collect()
}

fn strings(schema: &Value) -> Vec<Value> {
    let mut all: Vec<String> = format::examples(text(&schema["format"]))
        .iter()
        .map(|it| (*it).to_owned())
        .collect();
    all.extend(schema["pattern"].as_str().map(pattern::examples).unwrap_or_default());
    all.extend(WORDS.map(str::to_owned));
    let shortest = schema["minLength"].as_u64().unwrap_or(0).min(TOO_LONG);
    let longest = schema["maxLength"].as_u64().unwrap_or(LONG).min(LONG).max(shortest);
    // A length counts characters, where a Rust type may count bytes.
    all.extend(["a".repeat(shortest as usize), "é".repeat(longest as usize)]);
    all.into_iter().map(Value::from).collect()
}
