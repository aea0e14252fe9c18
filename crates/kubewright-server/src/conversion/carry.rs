//! Puts the fields that the Rust types lack where they belong in the converted object.

use std::collections::HashMap;

use kubewright_internal::shape::{EACH, Shape};
use serde_json::Value;

use super::counterparts::Structs;
use super::object::Converted;
use super::path::{self, Path, Step};

/// The two versions as the cluster has them, where that is known. They may be of a later release than the Rust types.
#[derive(Clone, Copy, Default)]
pub(super) struct Served<'a> {
    pub(super) source: Option<&'a Shape>,
    pub(super) target: Option<&'a Shape>,
}

/// Returns the unknown fields that the other version has no place for, or may have none.
pub(super) fn carry(source: &Value, converted: &mut Converted, served: Served<'_>) -> Vec<Path> {
    let Converted {
        object,
        unknown,
        source_shape,
        target_shape,
    } = converted;
    let (ours, theirs) = (Structs::new(source, source_shape), Structs::new(object, target_shape));
    let new_in_source = served.source.map(|it| source_shape.lacks(it)).unwrap_or_default();
    let new_in_target = served.target.map(|it| target_shape.lacks(it)).unwrap_or_default();
    let mut counterparts = HashMap::new();
    let mut homeless = Vec::new();
    for field in unknown.iter() {
        let Some((Step::Field(name), parent)) = field.split_last() else {
            continue;
        };
        let value = path::get(source, field);
        let counterpart = counterparts
            .entry(parent)
            .or_insert_with(|| ours.counterpart(parent, &theirs));
        let namesake = only_one_named(name, &new_in_source).and(only_one_named(name, &new_in_target));
        let namesake = namesake.and_then(|pattern| near(pattern, counterpart.as_deref().unwrap_or_default()));
        let is_free = |place: &&Path| {
            let pattern = [path::pattern(place), vec![name]].concat();
            let is_another_field =
                pattern != path::pattern(field) && served.source.is_some_and(|it| it.at(&pattern).is_some());
            let around = path::get(object, place);
            target_shape.at(&pattern).is_none() && !is_another_field && around.is_object() && around.get(name).is_none()
        };
        let holds = |place: &&Path| {
            let shape = served.target.and_then(|it| it.at(&path::pattern(place))?.field(name));
            shape.is_some_and(|it| it.holds(value))
        };
        let home = counterpart.iter().chain(&namesake).filter(is_free).find(holds);
        if home.is_none() {
            homeless.push(field.clone());
        }
        // The schema may be newer than what was read of it. If it is not, the API server prunes the field.
        let is_unnamed = |place: &&Path| {
            served
                .target
                .and_then(|it| it.at(&path::pattern(place))?.field(name))
                .is_none()
        };
        let place = home.or(counterpart.as_ref().filter(is_free).filter(is_unnamed));
        if let Some(Value::Object(fields)) = place.and_then(|place| path::get_mut(object, place)) {
            fields.insert(name.clone(), value.clone());
        }
    }
    homeless
}

/// The path to the parent of the field with this name, if there is just one such field.
fn only_one_named<'a>(name: &str, fields: &'a [Vec<&'a str>]) -> Option<&'a [&'a str]> {
    let mut named = fields
        .iter()
        .filter_map(|it| it.split_last())
        .filter(|(last, _)| **last == name)
        .map(|(_, parent)| parent);
    named.next().filter(|_| named.next().is_none())
}

/// The place that `pattern` stands for, in the same items as `neighbour`.
fn near(pattern: &[&str], neighbour: &[Step]) -> Option<Path> {
    let theirs = path::pattern(neighbour);
    let shared = pattern.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
    let rest = &pattern[shared..];
    let is_in_the_same_items = !rest.contains(&EACH) && !theirs[shared..].contains(&EACH);
    let rest = rest.iter().map(|name| Step::Field((*name).to_owned()));
    is_in_the_same_items.then(|| neighbour[..shared].iter().cloned().chain(rest).collect())
}
