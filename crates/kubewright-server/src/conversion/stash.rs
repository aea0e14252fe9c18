//! The unknown fields of one version that another has no place for. They wait in an annotation for the way back.

use std::collections::BTreeMap;

use kubewright_internal::json::{entries, items};
use kubewright_internal::list_items::{InItsPlace, origins};
use kubewright_internal::shape::Shape;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::path::Step;

/// A longer text is no name, and the annotations of an object have little room.
const LONGEST_MARK: usize = 100;

/// It has the shape of the object, down to those fields.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Stash {
    #[serde(skip_serializing_if = "Map::is_empty")]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    within: BTreeMap<String, Stash>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<Stash>,
    /// What an item is recognised by, as it may be moved meanwhile.
    #[serde(skip_serializing_if = "Value::is_null")]
    marks: Value,
}

impl Stash {
    /// What the names of a group's annotations start with. The version follows.
    pub(super) fn prefix(group: &str) -> String {
        format!("{group}/fields-of.")
    }

    /// Adds the field at `path` in `value`.
    pub(super) fn add(&mut self, value: &Value, shape: &Shape, path: &[Step]) {
        match path {
            [] => {}
            [Step::Field(name)] => drop(self.fields.insert(name.clone(), value[name].clone())),
            [Step::Field(name) | Step::Key(name), rest @ ..] => {
                let shape = shape.field(name).unwrap_or(Shape::ANY);
                self.within
                    .entry(name.clone())
                    .or_default()
                    .add(&value[name], shape, rest);
            }
            [Step::Item(place), rest @ ..] => {
                if self.items.is_empty() {
                    self.items.extend(items(value).map(|item| Self {
                        marks: marks(item, shape.each()),
                        ..Self::default()
                    }));
                }
                if let Some(item) = self.items.get_mut(*place) {
                    item.add(&value[place], shape.each(), rest);
                }
            }
        }
    }

    /// Anyone who may write the object may write the annotation, and no schema checks what comes out of it. So a field that
    /// the Rust type has is put back only with `known_too`, and never in a status.
    pub(super) fn put_back(mut self, value: &mut Value, shape: &Shape, known_too: bool) {
        if let Value::Array(all) = value {
            let old = Vec::from_iter(self.items.iter_mut().map(|item| item.marks.take()));
            let new = Vec::from_iter(all.iter().map(|item| marks(item, shape.each())));
            for (item, origin) in all
                .iter_mut()
                .zip(origins(&old, &new, &shape.list_keys, InItsPlace::Replaced))
            {
                if let Some(origin) = origin {
                    std::mem::take(&mut self.items[origin]).put_back(item, shape.each(), known_too);
                }
            }
        }
        let Value::Object(fields) = value else { return };
        for (name, stash) in self.within {
            if let (Some(inner), Some(shape)) = (fields.get_mut(&name), shape.field(&name)) {
                stash.put_back(inner, shape, known_too && name != "status");
            }
        }
        for (name, field) in self.fields {
            let is_known = shape.is_a_map() || shape.properties.contains_key(&name);
            if !is_known || (known_too && name != "status") {
                fields.entry(name).or_insert(field);
            }
        }
    }
}

/// The short values of an item's known fields, and of its structs' fields.
fn marks(item: &Value, shape: &Shape) -> Value {
    let mut all = Map::new();
    for (name, value) in entries(item) {
        match (value, shape.properties.get(name)) {
            (_, None) | (Value::Null | Value::Array(_), _) => {}
            (Value::String(text), _) if text.len() > LONGEST_MARK => {}
            (Value::Object(_), Some(shape)) => {
                let inner = marks(value, shape);
                all.extend(entries(&inner).map(|(inner, value)| (format!("{name}.{inner}"), value.clone())));
            }
            _ => drop(all.insert(name.clone(), value.clone())),
        }
    }
    all.into()
}
