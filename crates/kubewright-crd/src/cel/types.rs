//! The CEL type of a schema, and the sizes that the API server assumes for it.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use kubewright_internal::cel::field;
use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{EMBEDDED, INT_OR_STRING, is_required, text};
use serde_json::{Value, json};

/// Whatever has no bound is taken to fill a request.
pub(crate) const REQUEST_BYTES: u64 = 3 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Type {
    Dyn,
    /// A name and its parameters, as in `map(string, int)`. In a signature, `A` and `B` stand for any type.
    Named(&'static str, Vec<Type>),
    Object(Rc<BTreeMap<String, Rc<Declared>>>),
}

impl Type {
    pub(crate) fn plain(name: &'static str) -> Self {
        Self::Named(name, Vec::new())
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Dyn => "dyn",
            Self::Named(name, _) => name,
            Self::Object(_) => "object",
        }
    }

    pub(super) fn parameter(&self, index: usize) -> Self {
        if let Self::Named(_, all) = self {
            all.get(index).cloned().unwrap_or(Self::Dyn)
        } else {
            Self::Dyn
        }
    }

    /// The type that both are, if there is one.
    pub(super) fn common(&self, other: &Self) -> Option<Self> {
        let nullable =
            |it: &Self| !["bool", "bytes", "double", "int", "list", "map", "string", "uint"].contains(&it.name());
        match (self, other) {
            (Self::Named("unknown", _), known) | (known, Self::Named("unknown", _)) => Some(known.clone()),
            (Self::Dyn, _) | (_, Self::Dyn) => Some(Self::Dyn),
            (Self::Named("null", _), it) | (it, Self::Named("null", _)) => nullable(it).then(|| it.clone()),
            (Self::Object(a), Self::Object(b)) => Rc::ptr_eq(a, b).then(|| self.clone()),
            (Self::Named(a, left), Self::Named(b, right)) if a == b => Some(Self::Named(
                a,
                left.iter()
                    .zip(right)
                    .map(|(l, r)| l.common(r))
                    .collect::<Option<_>>()?,
            )),
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name, all) if !all.is_empty() => {
                write!(
                    f,
                    "{name}({})",
                    all.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
                )
            }
            _ => f.write_str(self.name()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Declared {
    pub(crate) kind: Type,
    /// The most bytes, items or entries.
    pub(super) most: u64,
    /// The fewest bytes of JSON.
    pub(crate) least: u64,
    /// The bound whose absence `most` follows from, as in `maxItems on spec.hosts`.
    pub(super) missing: Option<String>,
    pub(super) element: Option<Rc<Declared>>,
}

impl Declared {
    pub(super) fn scalar(name: &'static str, most: u64, least: u64) -> Self {
        Self {
            kind: Type::plain(name),
            most,
            least,
            missing: None,
            element: None,
        }
    }

    /// `None` if CEL cannot see such a value. A `resource` also has a kind and a name.
    pub(crate) fn of(schema: &Value, path: &str, resource: bool) -> Option<Self> {
        let bounded = |it: Self, keyword: &str, scale: u64| match schema[keyword].as_i64() {
            Some(bound) => Self {
                most: (bound.max(0) as u64).saturating_mul(scale),
                ..it
            },
            None => Self {
                missing: Some(format!("{keyword} on {}", path.trim_start_matches('.'))),
                ..it
            },
        };
        let container = |name, keys: &[Type], inner: &Value, overhead| {
            let element = Self::of(inner, &format!("{path}[*]"), inner[EMBEDDED] == true)?;
            let kind = Type::Named(name, [keys, std::slice::from_ref(&element.kind)].concat());
            let most = (REQUEST_BYTES - 2) / (element.least + overhead);
            Some(Self {
                kind,
                most,
                least: 2,
                missing: None,
                element: Some(Rc::new(element)),
            })
        };
        let any_text = |name| Self::scalar(name, REQUEST_BYTES - 2, 2);
        Some(match (text(&schema["type"]), text(&schema["format"])) {
            _ if schema[INT_OR_STRING] == true => bounded(
                Self {
                    kind: Type::Dyn,
                    least: 1,
                    ..any_text("")
                },
                "maxLength",
                4,
            ),
            ("array", _) => bounded(container("list", &[], &schema["items"], 1)?, "maxItems", 1),
            ("object", _) if schema["additionalProperties"].is_object() => bounded(
                container("map", &[Type::plain("string")], &schema["additionalProperties"], 6)?,
                "maxProperties",
                1,
            ),
            ("object", _) => Self::object(schema, path, resource),
            ("string", "byte") => bounded(any_text("bytes"), "maxLength", 1),
            ("string", "duration") => Self::scalar("duration", 32, 3),
            ("string", "date") => Self::scalar("timestamp", 12, 12),
            ("string", "date-time") => Self::scalar("timestamp", 32, 21),
            ("string", _) => match items(&schema["enum"]).map(|choice| text(choice).len() as u64).max() {
                Some(longest) if schema["maxLength"].is_null() => Self::scalar("string", longest, 2),
                // A character can take four bytes.
                _ => bounded(any_text("string"), "maxLength", 4),
            },
            ("boolean", _) => Self::scalar("bool", 0, 4),
            ("integer", _) => Self::scalar("int", 0, 1),
            ("number", _) => Self::scalar("double", 0, 1),
            _ => return None,
        })
    }

    fn object(schema: &Value, path: &str, resource: bool) -> Self {
        let string = json!({"type": "string"});
        let mut standard = Value::Null;
        let names = [
            "/kind",
            "/apiVersion",
            "/metadata/properties/name",
            "/metadata/properties/generateName",
        ];
        if resource && !names.iter().all(|name| schema["properties"].pointer(name).is_some()) {
            let metadata = json!({"type": "object", "properties": {"name": string, "generateName": string}});
            standard = json!({"apiVersion": string, "kind": string, "metadata": metadata});
        }
        let mut fields = BTreeMap::new();
        let mut least = 2;
        let own = entries(&schema["properties"]).filter(|(name, _)| standard.get(name).is_none());
        for (name, inner) in own.chain(entries(&standard)) {
            let Some(declared) = Self::of(inner, &format!("{path}.{name}"), inner[EMBEDDED] == true) else {
                continue;
            };
            if is_required(schema, name) && inner["default"].is_null() {
                least += name.len() as u64 + declared.least + 4;
            }
            fields.extend(field(name).map(|name| (name, Rc::new(declared))));
        }
        Self {
            kind: Type::Object(Rc::new(fields)),
            ..Self::scalar("", 0, least)
        }
    }
}
