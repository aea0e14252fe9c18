//! The part of a structural schema that says which fields there are. It is small, as descriptions and rules are left out.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::json::drop_nulls;

/// In a path through a schema, it stands for any item of a list or any value of a map.
pub const EACH: &str = "*";

/// The default is a schema that says nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Shape {
    #[serde(rename = "type")]
    type_: String,
    pub properties: BTreeMap<String, Shape>,
    items: Option<Box<Shape>>,
    #[serde(rename = "additionalProperties", deserialize_with = "schema_or_flag")]
    values: Option<Box<Shape>>,
    #[serde(rename = "enum")]
    variants: Vec<Value>,
    #[serde(rename = "allOf")]
    all_of: Vec<Shape>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    pub list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type")]
    pub map_type: String,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Value>,
}

impl Shape {
    /// It holds any value.
    pub const ANY: &'static Self = &Self {
        type_: String::new(),
        properties: BTreeMap::new(),
        items: None,
        values: None,
        variants: Vec::new(),
        all_of: Vec::new(),
        preserves: false,
        list_type: String::new(),
        list_keys: Vec::new(),
        map_type: String::new(),
        kinds: Vec::new(),
    };

    pub fn of(mut schema: Value) -> Self {
        drop_nulls(&mut schema);
        Self::deserialize(schema).unwrap_or_default()
    }

    /// Where the API server describes one version of a group. Every account may read it.
    pub fn open_api_path(api_version: &str) -> String {
        format!("/openapi/v3/apis/{api_version}")
    }

    /// The kinds that such a document describes, by name.
    pub fn all_in(document: &str, group: &str) -> BTreeMap<String, Self> {
        #[derive(Deserialize)]
        struct Document {
            components: Components,
        }
        #[derive(Deserialize)]
        struct Components {
            schemas: BTreeMap<String, Shape>,
        }
        let schemas = serde_json::from_str(document).map(|it: Document| it.components.schemas);
        let named = schemas.unwrap_or_default().into_values().filter_map(|shape| {
            let kind = shape.kinds.iter().find(|it| it["group"] == group)?;
            Some((kind["kind"].as_str()?.to_owned(), shape))
        });
        named.collect()
    }

    pub fn is_a_map(&self) -> bool {
        self.values.is_some()
    }

    /// `None` if the API server would prune a field of this name.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let is_open = self.preserves || self.type_.is_empty();
        let named = self.properties.get(name).or(self.values.as_deref());
        named.or(is_open.then_some(Self::ANY))
    }

    /// The shape of a list's items, or of a map's values.
    pub fn each(&self) -> &Self {
        self.items.as_deref().or(self.values.as_deref()).unwrap_or(Self::ANY)
    }

    /// What the schema names at this path.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |shape, step| match *step {
            EACH => shape.items.as_deref().or(shape.values.as_deref()),
            name => shape.properties.get(name),
        })
    }

    /// Whether it is an enum, and has no such variant.
    pub fn lacks_variant(&self, value: &Value) -> bool {
        let lacks_it = !self.variants.is_empty() && !self.variants.contains(value);
        lacks_it || self.all_of.iter().any(|part| part.lacks_variant(value))
    }

    /// Whether `value` is of this type, and no part of it would be pruned.
    pub fn holds(&self, value: &Value) -> bool {
        match (self.type_.as_str(), value) {
            ("", _) | (_, Value::Null) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => true,
            ("integer", Value::Number(number)) => !number.is_f64(),
            ("string", Value::String(_)) => !self.lacks_variant(value),
            ("array", Value::Array(items)) => items.iter().all(|item| self.each().holds(item)),
            ("object", Value::Object(fields)) => fields
                .iter()
                .all(|(name, value)| self.field(name).is_some_and(|shape| shape.holds(value))),
            _ => false,
        }
    }

    /// The paths of the outermost fields that `other` names and this would prune.
    pub fn lacks<'a>(&self, other: &'a Self) -> Vec<Vec<&'a str>> {
        let below = |step: &'a str, paths: Vec<Vec<&'a str>>| {
            let each = paths.into_iter();
            each.map(move |path| [vec![step], path].concat())
        };
        let mut found = Vec::new();
        for (name, theirs) in &other.properties {
            match self.field(name) {
                Some(ours) => found.extend(below(name, ours.lacks(theirs))),
                None => found.push(vec![name.as_str()]),
            }
        }
        if let Some(theirs) = other.at(&[EACH]) {
            found.extend(below(EACH, self.each().lacks(theirs)));
        }
        found
    }
}

fn schema_or_flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<Shape>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Given {
        Flag(bool),
        Schema(Box<Shape>),
    }
    Ok(match Given::deserialize(deserializer)? {
        Given::Flag(allows) => allows.then(Box::default),
        Given::Schema(shape) => Some(shape),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_lacking_only_where_it_would_be_pruned() {
        let object = |fields: Value| json!({"type": "object", "properties": fields});
        let schema = |inner: Value, free: Value| {
            let list = json!({"type": "array", "items": inner});
            let map = json!({"type": "object", "additionalProperties": inner});
            Shape::of(object(json!({"list": list, "map": map, "free": free})))
        };
        let new = object(json!({"a": {"type": "string"}, "b": object(json!({"c": {}}))}));
        let newer = schema(new.clone(), new);
        let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let older = schema(object(json!({"a": {"type": "string"}})), free);
        assert_eq!(older.lacks(&newer), [["list", "*", "b"], ["map", "*", "b"]]);
        assert!(newer.lacks(&older).is_empty());
        assert!(older.holds(&json!({"list": [{"a": "x"}], "free": {"b": 1}})));
        assert!(!older.holds(&json!({"list": [{"b": {}}]})) && !older.holds(&json!({"list": [{"a": 1}]})));
    }
}
