//! The source of structs and enums. rustfmt lays it out afterwards.

use super::model::{Field, FieldType, Item, Presence, Shape, Variant};

pub(super) const OBJECT_META: &str = "k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta";
const DEFAULT: &str = "Default::default()";

/// What the module needs beside its types. Each is written only if it is used, or rustc would warn.
#[derive(Default)]
struct Needs {
    map: bool,
    int_or_string: bool,
    present: bool,
}

pub(super) struct Source {
    has_schema: bool,
    needs: Needs,
}

impl Source {
    pub(super) fn new(has_schema: bool) -> Self {
        Self {
            has_schema,
            needs: Needs::default(),
        }
    }

    pub(super) fn has_schema(&self) -> bool {
        self.has_schema
    }

    /// The derives that every stored type has.
    pub(super) fn derives(&self) -> &'static str {
        if self.has_schema {
            "Clone, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema"
        } else {
            "Clone, Debug, PartialEq, Deserialize, Serialize"
        }
    }

    pub(super) fn item(&mut self, item: &Item) -> String {
        let name = &item.name;
        let definition = match &item.shape {
            Shape::Struct(fields) => self.structure(name, fields),
            Shape::Enum(variants) => self.enumeration(name, variants),
            Shape::Alias(other) => format!("pub type {name} = {other};\n"),
        };
        format!("\n{}{definition}", comment(&item.description))
    }

    fn structure(&mut self, name: &str, fields: &[Field]) -> String {
        let mut body = String::new();
        for field in fields {
            body += &comment(&field.description);
            body += &self.attribute(name, field);
            body += &format!("pub {}: {},\n", field.in_rust, self.field_type(field));
        }
        let derives = self.derives();
        if fields.iter().all(|field| initial(name, field) == DEFAULT) {
            return format!("#[derive(Default, {derives})]\npub struct {name} {{\n{body}}}\n");
        }
        let initials = initials(name, fields);
        let functions = self.default_functions(name, fields);
        format!(
            "#[derive({derives})]\npub struct {name} {{\n{body}}}\n\n\
             impl Default for {name} {{\nfn default() -> Self {{\nSelf {{\n{initials}}}\n}}\n}}\n{functions}"
        )
    }

    fn enumeration(&self, name: &str, variants: &[Variant]) -> String {
        let mut body = String::new();
        for variant in variants {
            if variant.is_default {
                body += "#[default]\n";
            }
            if variant.in_json != variant.in_rust {
                body += &format!("#[serde(rename = {:?})]\n", variant.in_json);
            }
            body += &format!("{},\n", variant.in_rust);
        }
        format!(
            "#[derive(Default, {}, Eq)]\npub enum {name} {{\n{body}}}\n",
            self.derives()
        )
    }

    /// What serde has to know about a field of the struct `owner`.
    pub(super) fn attribute(&mut self, owner: &str, field: &Field) -> String {
        let optional = r#"default, skip_serializing_if = "Option::is_none""#;
        let mut options = match &field.presence {
            Presence::Rest => return "#[serde(flatten)]\n".to_owned(),
            Presence::Required => Vec::new(),
            Presence::Defaulted(_) => vec![format!(r#"default = "{owner}::{}""#, default_function(field))],
            Presence::Optional => vec![optional.to_owned()],
            Presence::OptionalOrNull => {
                self.needs.present = true;
                vec![format!(r#"{optional}, deserialize_with = "present""#)]
            }
        };
        if field.in_json != field.in_rust {
            options.push(format!("rename = {:?}", field.in_json));
        }
        if options.is_empty() {
            String::new()
        } else {
            format!("#[serde({})]\n", options.join(", "))
        }
    }

    pub(super) fn field_type(&mut self, field: &Field) -> String {
        let value = self.value_type(&field.value);
        match field.presence {
            Presence::Optional | Presence::OptionalOrNull => format!("Option<{value}>"),
            _ => value,
        }
    }

    pub(super) fn value_type(&mut self, value: &FieldType) -> String {
        self.needs.map |= matches!(value, FieldType::Map(_));
        self.needs.int_or_string |= *value == FieldType::IntOrString;
        match value {
            FieldType::Bool => "bool".to_owned(),
            FieldType::I32 => "i32".to_owned(),
            FieldType::I64 => "i64".to_owned(),
            // An f64 would round large whole numbers.
            FieldType::Number => "serde_json::Number".to_owned(),
            FieldType::Text => "String".to_owned(),
            FieldType::IntOrString => "IntOrString".to_owned(),
            FieldType::ObjectMeta => OBJECT_META.to_owned(),
            FieldType::ObjectReference => "k8s_openapi::api::core::v1::ObjectReference".to_owned(),
            FieldType::Any => "serde_json::Value".to_owned(),
            FieldType::List(item) => format!("Vec<{}>", self.value_type(item)),
            FieldType::Map(value) => format!("BTreeMap<String, {}>", self.value_type(value)),
            FieldType::Nullable(value) => format!("Option<{}>", self.value_type(value)),
            FieldType::Named(name) => name.clone(),
        }
    }

    /// A function for each required field that has a default in the CRD.
    pub(super) fn default_functions(&mut self, owner: &str, fields: &[Field]) -> String {
        let mut functions = Vec::new();
        for field in fields {
            if let Presence::Defaulted(json) = &field.presence {
                functions.push(format!(
                    "fn {}() -> {} {{\nserde_json::from_str({json:?}).unwrap_or({})\n}}\n",
                    default_function(field),
                    self.field_type(field),
                    zero(&field.value)
                ));
            }
        }
        if functions.is_empty() {
            String::new()
        } else {
            format!("\nimpl {owner} {{\n{}}}\n", functions.join("\n"))
        }
    }

    /// `body` with the imports before it, and the helpers after it.
    pub(super) fn finish(self, body: &str) -> String {
        let mut text = String::new();
        if self.needs.map {
            text += "use std::collections::BTreeMap;\n\n";
        }
        text += "use serde::{Deserialize, Serialize};\n";
        text += body;
        if self.needs.int_or_string {
            text += &include_str!("int_or_string.txt").replace("{{derives}}", self.derives());
        }
        if self.needs.present {
            text += include_str!("present.txt");
        }
        text
    }
}

pub(super) fn zero(value: &FieldType) -> &'static str {
    if *value == FieldType::Number {
        "0.into()"
    } else {
        DEFAULT
    }
}

fn default_function(field: &Field) -> String {
    // Rust warns of two underscores in a row.
    format!(
        "default_{}",
        field.in_rust.trim_start_matches("r#").trim_start_matches('_')
    )
}

fn initial(owner: &str, field: &Field) -> String {
    match field.presence {
        Presence::Defaulted(_) => format!("{owner}::{}()", default_function(field)),
        Presence::Required => zero(&field.value).to_owned(),
        _ => DEFAULT.to_owned(),
    }
}

/// The fields of a struct literal that has the defaults.
pub(super) fn initials(owner: &str, fields: &[Field]) -> String {
    let each = fields
        .iter()
        .map(|field| format!("{}: {},\n", field.in_rust, initial(owner, field)));
    each.collect()
}

/// A doc comment. No line is indented or fenced, because rustdoc would run it as a test.
pub(super) fn comment(description: &str) -> String {
    // rustc refuses the characters that change the direction of text.
    let is_hidden = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let lines = description.trim().lines().map(|line| {
        let line = line.replace(is_hidden, " ").replace("```", "'''").replace("~~~", "---");
        let words: String = line.split_whitespace().map(|word| format!(" {word}")).collect();
        format!("///{words}\n")
    });
    lines.collect()
}
