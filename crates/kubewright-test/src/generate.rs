//! Random values that a CRD schema allows. CEL rules are not taken into account.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};

const WORDS: [&str; 8] = ["", "a", "web", "Two words", "host:80/path", "a=b,c", "naïve ✓", "line\nbreak"];

pub(crate) fn value(schema: &Value, random: &mut Rng) -> Value {
    let choices = schema["enum"].as_array().into_iter().flatten().filter(|choice| !choice.is_null());
    if let Some(choice) = random.choice(choices.collect::<Vec<_>>()) {
        return choice.clone();
    }
    match schema["type"].as_str() {
        Some("object") => object(schema, random).into(),
        Some("array") => (0..size(schema, "Items", random)).map(|_| value(&schema["items"], random)).collect(),
        Some("boolean") => random.bool().into(),
        Some("integer") => integer(schema, random).into(),
        Some("number") if schema["minimum"].is_null() && schema["maximum"].is_null() => {
            (f64::from(random.i16(..)) / 4.0).into()
        }
        Some("number") => integer(schema, random).into(),
        None if random.bool() => random.u8(..).into(),
        _ => string(schema, random).into(),
    }
}

fn size(schema: &Value, unit: &str, random: &mut Rng) -> u64 {
    let least = schema[format!("min{unit}")].as_u64().unwrap_or(0);
    random.u64(least..=schema[format!("max{unit}")].as_u64().unwrap_or(u64::MAX).clamp(least, least + 3))
}

fn object(schema: &Value, random: &mut Rng) -> Map<String, Value> {
    let required =
        |schema: &Value, name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let variants = schema["oneOf"].as_array().map_or(&[][..], Vec::as_slice);
    let variant = random.choice(variants).unwrap_or(&Value::Null);
    let mut object = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let optional = !variants.iter().any(|other| required(other, name));
        if required(schema, name) || required(variant, name) || (optional && random.u8(..4) > 0) {
            object.insert(name.clone(), value(field, random));
        }
    }
    if schema["additionalProperties"].is_object() {
        for index in 0..size(schema, "Properties", random) {
            object.insert(format!("key{index}"), value(&schema["additionalProperties"], random));
        }
    }
    object
}

fn integer(schema: &Value, random: &mut Rng) -> i64 {
    let widest = if schema["format"] == "int64" { 1 << 53 } else { i64::from(i32::MAX) };
    let least = schema["minimum"].as_f64().map_or(-widest, |bound| bound.ceil() as i64);
    let most = schema["maximum"].as_f64().map_or(widest, |bound| bound as i64).max(least);
    [least, most, 0, 1, random.i64(least..=most)][random.usize(..5)].clamp(least, most)
}

fn string(schema: &Value, random: &mut Rng) -> String {
    if schema["format"] == "date-time" {
        return format!("20{:02}-01-02T03:04:05Z", random.u8(..100));
    }
    if let Some(pattern) = schema["pattern"].as_str().and_then(|pattern| regex_syntax::parse(pattern).ok()) {
        return matching(&pattern, random);
    }
    let length = |bound: &str| schema[bound].as_u64().map(|length| length as usize);
    let word: String =
        WORDS[random.usize(..WORDS.len())].chars().take(length("maxLength").unwrap_or(usize::MAX)).collect();
    format!("{word:x<0$}", length("minLength").unwrap_or(0).min(u16::MAX.into()))
}

fn matching(pattern: &Hir, random: &mut Rng) -> String {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into_owned(),
        HirKind::Class(Class::Unicode(class)) => {
            // Go's classes are ASCII where Rust's are not.
            let printable = (' '..='~').filter(|c| class.iter().any(|range| (range.start()..=range.end()).contains(c)));
            let chosen = random.choice(printable.collect::<Vec<_>>());
            chosen.or_else(|| Some(class.ranges().first()?.start())).into_iter().collect()
        }
        HirKind::Repetition(repeat) => {
            let times = random.u32(repeat.min..=repeat.max.unwrap_or(u32::MAX).min(repeat.min + 4));
            (0..times).map(|_| matching(&repeat.sub, random)).collect()
        }
        HirKind::Capture(group) => matching(&group.sub, random),
        HirKind::Concat(parts) => parts.iter().map(|part| matching(part, random)).collect(),
        HirKind::Alternation(options) => matching(&options[random.usize(..options.len())], random),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => String::new(),
    }
}
