//! Finds out what a type's `Deserialize` does that its schema does not say, by asking it.

use std::cell::Cell;
use std::iter::once;

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Value, json};

use super::Problems;
use kubewright_internal::json::{entries, items};

const NONSENSE: &str = "any text!";
/// Types whose schema says only `string`: two values that each reads, a near miss, and the pattern of all that it reads.
const FORMS: [([&str; 3], &str); 2] = [
    (
        ["1h2m3s4ms", "1.5s", "1d"],
        r"^[+-]?(0|([0-9]{1,10}(\.[0-9]{1,9})?(ns|us|µs|μs|ms|s|m|h)){1,6})$",
    ),
    (
        ["+/8=", "YQ==", "YR=="],
        "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$",
    ),
];
/// How serde's errors start when they are about something that the document lacks.
const INCOMPLETE: [&str; 5] = [
    "missing field",
    "unknown field",
    "no variant of enum",
    "data did not match",
    "invalid length",
];

/// A type's `Deserialize`, without the type.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    read: fn(Value) -> Result<(), String>,
    follow: fn(Trail<'_>),
}

impl Reader {
    pub(super) fn of<K: DeserializeOwned>() -> Self {
        Self {
            read: |value| {
                serde_json::from_value::<K>(value)
                    .map(drop)
                    .map_err(|error| error.to_string())
            },
            follow: |trail| drop(K::deserialize(trail)),
        }
    }
}

/// One step from the root towards a field.
#[derive(Clone)]
enum Step {
    /// With values for the other fields that must be there: the tag alone, and all that are required.
    Field(String, [Value; 2]),
    Item,
}

pub(super) fn examine(schema: &mut Value, reader: Reader, problems: &mut Problems) {
    Probe {
        reader,
        problems,
        steps: Vec::new(),
    }
    .visit(schema, "");
}

struct Probe<'a> {
    reader: Reader,
    problems: &'a mut Problems,
    steps: Vec<Step>,
}

impl Probe<'_> {
    fn visit(&mut self, schema: &mut Value, path: &str) {
        let constrained = ["enum", "format", "pattern", "allOf", "anyOf", "oneOf"]
            .iter()
            .any(|name| !schema[name].is_null());
        if schema["type"] == "string" && !constrained && schema["x-kubernetes-validations"].is_null() {
            self.check_text(schema, path);
        }
        if schema["properties"].is_object() && !path.is_empty() {
            self.check_names(schema, path);
        }
        let names: Vec<String> = entries(&schema["properties"]).map(|(name, _)| name.clone()).collect();
        for name in names {
            // An optional field does not show which variant it belongs to.
            let variants = schema["oneOf"].as_array().map_or(&[][..], Vec::as_slice).iter();
            let mut steps: Vec<&Value> = variants
                .clone()
                .filter(|it| items(&it["required"]).any(|other| *other == name))
                .collect();
            if steps.is_empty() {
                steps = variants
                    .chain(schema["oneOf"].is_null().then_some(&Value::Null))
                    .collect();
            }
            let steps: Vec<Step> = steps
                .into_iter()
                .map(|variant| Step::Field(name.clone(), siblings(schema, variant)))
                .collect();
            for step in steps {
                self.descend(step, &mut schema["properties"][&name], &format!("{path}.{name}"));
            }
        }
        let entry = Step::Field("key".to_owned(), [json!({}), json!({})]);
        for (keyword, step) in [("items", Step::Item), ("additionalProperties", entry)] {
            if let Some(inner) = schema.get_mut(keyword) {
                self.descend(step, inner, &format!("{path}[*]"));
            }
        }
    }

    fn descend(&mut self, step: Step, schema: &mut Value, path: &str) {
        self.steps.push(step);
        self.visit(schema, path);
        self.steps.pop();
    }

    /// serde reads the fields that are there before it misses any, so a bare document shows what it makes of one. A
    /// flattened struct is read last, which takes a filled one.
    fn check_text(&mut self, schema: &mut Value, path: &str) {
        let is_form = |texts: &[&str; 3], filled| {
            let [first, second, miss] = texts.map(|text| self.failure(text, filled));
            first == second && miss.is_some() && miss != first
        };
        if let Some((_, pattern)) = FORMS
            .iter()
            .find(|(texts, _)| is_form(texts, false) || is_form(texts, true))
        {
            schema["pattern"] = (*pattern).into();
        } else if let Some(refusal) = self.failure(NONSENSE, false)
            && !INCOMPLETE.iter().any(|start| refusal.starts_with(start))
        {
            let fix = r#"add `#[schemars(regex(pattern = ".."))]`, or use a `String` and parse it in `reconcile`"#;
            self.problems.add(
                path,
                format!("the API server would store text that the type refuses ({refusal}); {fix}"),
            );
        }
    }

    fn failure(&self, text: &str, filled: bool) -> Option<String> {
        let document = self.steps.iter().rev().fold(text.into(), |inner, step| match step {
            Step::Item => json!([inner]),
            Step::Field(name, siblings) => {
                let mut object = siblings[usize::from(filled)].clone();
                object[name] = inner;
                object
            }
        });
        (self.reader.read)(document).err()
    }

    fn check_names(&mut self, schema: &Value, path: &str) {
        let names = Cell::new(&[][..]);
        (self.reader.follow)(Trail {
            steps: &self.steps,
            names: &names,
        });
        // Such a struct takes the shape of another type, through `#[schemars(with)]`.
        if entries(&schema["properties"]).any(|(name, _)| !names.get().contains(&name.as_str())) {
            return;
        }
        for name in names
            .get()
            .iter()
            .filter(|name| schema["properties"].get(name).is_none())
        {
            let fix = "remove the `alias` or `#[schemars(skip)]`; to rename a field, add a version";
            self.problems.add(
                &format!("{path}.{name}"),
                format!("Rust reads this field, but the API server would drop it; {fix}"),
            );
        }
    }
}

fn siblings(object: &Value, variant: &Value) -> [Value; 2] {
    let mut bare = json!({});
    let mut filled = json!({});
    for other in items(&object["required"])
        .chain(items(&variant["required"]))
        .filter_map(Value::as_str)
    {
        filled[other] = match &variant["properties"][other]["enum"][0] {
            Value::Null => example(&object["properties"][other]),
            tag => {
                bare[other] = tag.clone();
                tag.clone()
            }
        };
    }
    [bare, filled]
}

fn example(schema: &Value) -> Value {
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("object") => siblings(schema, &schema["oneOf"][0])[1].clone(),
        Some("array") => json!([]),
        Some("boolean") => false.into(),
        Some("string") => "0".into(),
        _ => schema["minimum"].as_i64().unwrap_or(1).max(1).into(),
    }
}

/// A document that leads to one struct, and notes the names of the fields that it reads, aliases included.
#[derive(Clone, Copy)]
struct Trail<'a> {
    steps: &'a [Step],
    names: &'a Cell<&'static [&'static str]>,
}

impl IntoDeserializer<'_, Error> for Trail<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Trail<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.steps {
            [] => Err(Error::custom("the trail ends")),
            [Step::Item, steps @ ..] => visitor.visit_seq(SeqDeserializer::new(once(Self { steps, ..self }))),
            [Step::Field(name, _), steps @ ..] => {
                visitor.visit_map(MapDeserializer::new(once((name.as_str(), Self { steps, ..self }))))
            }
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.steps.is_empty() {
            self.names.set(names);
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        let [Step::Field(name, _), steps @ ..] = self.steps else {
            return self.deserialize_any(visitor);
        };
        visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(once((
            name.as_str(),
            Self { steps, ..self },
        )))))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct
        map identifier ignored_any
    }
}
