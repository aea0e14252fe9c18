//! Chooses, for each node of a schema, a type that holds everything that the API server would store there.

use std::collections::{HashMap, HashSet};

use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{EMBEDDED, INT_OR_STRING, PRESERVE, brief, is_required, text};
use serde_json::Value;

use super::model::{Field, FieldType, Item, Model, Presence, Shape, Variant};
use super::names::{self, Scope};

/// rustc gives up on types that are nested much deeper, so what is below this stays JSON.
const DEPTH_LIMIT: usize = 20;
const OBJECT_REFERENCE: [&str; 7] = [
    "apiVersion",
    "fieldPath",
    "kind",
    "name",
    "namespace",
    "resourceVersion",
    "uid",
];
/// The fields that the type of a whole object has of its own.
const ROOT_FIELDS: [&str; 4] = ["api_version", "kind", "metadata", "spec_is_absent"];

/// Where a node stands.
#[derive(Clone)]
struct Position {
    /// What its type should be called.
    name: String,
    /// How the names of the types inside it begin.
    prefix: String,
    depth: usize,
    /// A list that keeps unknown fields keeps them in its items.
    is_preserved: bool,
}

struct Chooser {
    scope: Scope,
    items: Vec<Item>,
    /// The name of the first type of each shape.
    known: HashMap<Shape, String>,
    /// The names that the spec and the status have taken before any other type could.
    set_aside: HashMap<&'static str, String>,
}

pub(super) fn model(kind: &str, root: &Value) -> Model {
    let prefix = names::word(kind);
    let mut scope = Scope::of_types();
    let name = scope.take(&names::root(kind));
    let set_aside = ["spec", "status"].map(|field| (field, scope.take(&format!("{prefix}{}", names::word(field)))));
    let mut chooser = Chooser {
        scope,
        items: Vec::new(),
        known: HashMap::new(),
        set_aside: set_aside.into(),
    };
    let position = Position {
        name: name.clone(),
        prefix,
        depth: 0,
        is_preserved: false,
    };
    let fields = chooser.fields(root, &position);
    chooser.items.sort_by(|a, b| a.name.cmp(&b.name));
    Model {
        name,
        fields,
        items: chooser.items,
    }
}

impl Chooser {
    fn fields(&mut self, schema: &Value, position: &Position) -> Vec<Field> {
        let is_root = position.depth == 0;
        let mut listed: Vec<_> = entries(&schema["properties"])
            .filter(|(name, _)| !is_root || !["apiVersion", "kind", "metadata"].contains(&name.as_str()))
            .collect();
        // Of `Spec`, `_spec` and `spec`, the last should have the plain name.
        listed.sort_by_key(|(name, _)| (!name.starts_with(|c: char| c.is_ascii_lowercase()), *name));
        let mut scope = Scope::of_fields(if is_root { &ROOT_FIELDS } else { &[] });
        let mut fields = Vec::new();
        for (name, field) in listed {
            let value = if name == "metadata" && schema[EMBEDDED] == true {
                // The API server keeps all of this metadata, whatever the schema lists.
                or_null(field, FieldType::ObjectMeta)
            } else {
                self.property(name, field, position)
            };
            // A create cannot set the status, so an object may lack even a required one.
            let is_required = is_required(schema, name) && !(is_root && name == "status");
            fields.push(Field {
                in_json: name.clone(),
                in_rust: scope.take(&names::field(name)),
                description: description(field),
                presence: presence(field, &value, is_required),
                value,
            });
        }
        if keeps_unlisted_fields(schema, position) {
            fields.push(Field {
                in_json: String::new(),
                in_rust: scope.take("other_fields"),
                description: "The fields that the schema keeps without naming them.".to_owned(),
                value: FieldType::Map(Box::new(FieldType::Any)),
                presence: Presence::Rest,
            });
        }
        fields
    }

    fn property(&mut self, name: &str, schema: &Value, parent: &Position) -> FieldType {
        let wanted = format!("{}{}", parent.prefix, names::word(name));
        let set_aside = self.set_aside.get(name).filter(|_| parent.depth == 0);
        if let Some(name) = set_aside {
            self.scope.give_back(name);
        }
        let position = Position {
            name: set_aside.unwrap_or(&wanted).clone(),
            // Nearly every type is inside the spec, so their names leave that word out.
            prefix: if set_aside.is_some() && name == "spec" {
                parent.prefix.clone()
            } else {
                wanted
            },
            depth: parent.depth + 1,
            is_preserved: false,
        };
        match variants(schema) {
            Some(variants) => {
                let name = self.scope.take(&position.name);
                or_null(schema, self.declare(name, schema, Shape::Enum(variants)))
            }
            None => self.value(schema, &position),
        }
    }

    fn value(&mut self, schema: &Value, position: &Position) -> FieldType {
        let inside = |is_preserved: bool| Position {
            depth: position.depth + 1,
            is_preserved,
            ..position.clone()
        };
        let chosen = match text(&schema["type"]) {
            _ if schema[INT_OR_STRING] == true => FieldType::IntOrString,
            "boolean" => FieldType::Bool,
            "integer" => integer(schema),
            "number" => FieldType::Number,
            "string" => FieldType::Text,
            _ if position.depth >= DEPTH_LIMIT => FieldType::Any,
            "array" => {
                let item = inside(position.is_preserved || schema[PRESERVE] == true);
                FieldType::List(Box::new(self.value(&schema["items"], &item)))
            }
            "object" if entries(&schema["properties"]).next().is_none() => {
                FieldType::Map(Box::new(self.value(&schema["additionalProperties"], &inside(false))))
            }
            "object" if is_object_reference(schema) && !keeps_unlisted_fields(schema, position) => {
                FieldType::ObjectReference
            }
            "object" => {
                let name = self.scope.take(&position.name);
                let fields = self.fields(schema, position);
                self.declare(name, schema, Shape::Struct(fields))
            }
            _ => FieldType::Any,
        };
        or_null(schema, chosen)
    }

    fn declare(&mut self, name: String, schema: &Value, shape: Shape) -> FieldType {
        let first = self.known.entry(shape.clone()).or_insert_with(|| name.clone()).clone();
        self.items.push(Item {
            shape: if first == name {
                shape
            } else {
                Shape::Alias(first.clone())
            },
            description: text(&schema["description"]).to_owned(),
            name,
        });
        FieldType::Named(first)
    }
}

fn or_null(schema: &Value, value: FieldType) -> FieldType {
    if schema["nullable"] == true && value != FieldType::Any {
        FieldType::Nullable(Box::new(value))
    } else {
        value
    }
}

fn keeps_unlisted_fields(schema: &Value, position: &Position) -> bool {
    let is_embedded = schema[EMBEDDED] == true && position.depth > 0;
    position.is_preserved || is_embedded || schema[PRESERVE] == true || schema["additionalProperties"] == true
}

fn presence(schema: &Value, value: &FieldType, is_required: bool) -> Presence {
    match &schema["default"] {
        _ if !is_required && matches!(value, FieldType::Nullable(_) | FieldType::Any) => Presence::OptionalOrNull,
        // An optional field stays unset, so that the API server gives it the default and no manager owns it.
        _ if !is_required => Presence::Optional,
        Value::Null => Presence::Required,
        default => Presence::Defaulted(default.to_string()),
    }
}

fn description(schema: &Value) -> String {
    let given = text(&schema["description"]);
    match &schema["default"] {
        Value::Null => given.to_owned(),
        default => format!("{given}\n\nThe default is `{}`.", brief(default)),
    }
}

/// The API server does not hold a number to `format: int32`, so only bounds make it narrow.
fn integer(schema: &Value) -> FieldType {
    let narrow = f64::from(i32::MIN)..=f64::from(i32::MAX);
    let is_narrow = |bound: &&str| schema[*bound].as_f64().is_some_and(|bound| narrow.contains(&bound));
    if ["minimum", "maximum"].iter().all(is_narrow) {
        FieldType::I32
    } else {
        FieldType::I64
    }
}

fn variants(schema: &Value) -> Option<Vec<Variant>> {
    if schema["type"] != "string" || schema[INT_OR_STRING] == true {
        return None;
    }
    let mut seen = HashSet::new();
    let mut values: Vec<&str> = items(&schema["enum"]).filter_map(Value::as_str).collect();
    values.retain(|value| seen.insert(*value));
    let default = schema["default"].as_str().filter(|default| values.contains(default));
    let default = default.or(values.first().copied())?;
    let mut scope = Scope::of_variants();
    let each = values.into_iter().map(|value| Variant {
        in_json: value.to_owned(),
        in_rust: scope.take(&names::variant(value)),
        is_default: value == default,
    });
    Some(each.collect())
}

fn is_object_reference(schema: &Value) -> bool {
    let is_plain = |name: &&str| {
        let field = &schema["properties"][*name];
        field["type"] == "string" && field["nullable"] != true && field[INT_OR_STRING] != true
    };
    entries(&schema["properties"]).count() == OBJECT_REFERENCE.len() && OBJECT_REFERENCE.iter().all(is_plain)
}
