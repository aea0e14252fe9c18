//! A place in an object.

use kubewright_internal::shape::{EACH, Shape};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Field(String),
    /// A key of a map.
    Key(String),
    Item(usize),
}

impl Step {
    /// The step to `name` in an object of this shape.
    pub(super) fn to(name: &str, shape: &Shape) -> Self {
        if shape.is_a_map() {
            Self::Key(name.to_owned())
        } else {
            Self::Field(name.to_owned())
        }
    }
}

pub(super) type Path = Vec<Step>;

/// The same path through a schema.
pub(super) fn pattern(path: &[Step]) -> Vec<&str> {
    let each = path.iter().map(|step| match step {
        Step::Field(name) => name.as_str(),
        Step::Key(_) | Step::Item(_) => EACH,
    });
    each.collect()
}

/// The steps that choose one of several.
pub(super) fn choices(path: &[Step]) -> impl Iterator<Item = &Step> {
    path.iter().filter(|step| !matches!(step, Step::Field(_)))
}

pub(super) fn get<'a>(value: &'a Value, path: &[Step]) -> &'a Value {
    path.iter().fold(value, |value, step| match step {
        Step::Field(name) | Step::Key(name) => &value[name],
        Step::Item(place) => &value[place],
    })
}

pub(super) fn get_mut<'a>(value: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Field(name) | Step::Key(name) => value.get_mut(name),
        Step::Item(place) => value.get_mut(place),
    })
}

/// Whether this is a field that every object has, and that no conversion carries.
pub(super) fn is_standard(parent: &[Step], name: &str) -> bool {
    parent.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name)
}
