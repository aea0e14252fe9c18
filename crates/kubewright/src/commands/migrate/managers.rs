//! Restates an object's `managedFields` in one version.
//!
//! Each entry names its fields in the version that its manager last used. The API server converts the object to that
//! version at every write, so once it has been dropped, every apply fails.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kubewright_internal::json::entries;
use kubewright_internal::shape::Shape;
use serde_json::{Value, json};

/// The steps to a field, in the notation of `fieldsV1`.
type Path = Vec<String>;

/// What a manager can own of one object in one version. It has no metadata, which is the same in each.
pub(super) struct View<'a>(BTreeMap<Path, Option<&'a Value>>);

impl<'a> View<'a> {
    pub(super) fn new(content: &'a Value, shape: &Shape) -> Self {
        let mut view = Self(BTreeMap::new());
        view.add(content, shape, &[]);
        view
    }

    /// Only what is owned as a whole is kept with its value.
    fn add(&mut self, value: &'a Value, shape: &Shape, here: &[String]) {
        let below = |step: String| [here, &[step]].concat();
        let mut whole = None;
        match (value, shape.list_type.as_str()) {
            (Value::Object(fields), _) if shape.map_type != "atomic" => {
                for (name, field) in fields {
                    self.add(
                        field,
                        shape.field(name).unwrap_or(Shape::ANY),
                        &below(format!("f:{name}")),
                    );
                }
            }
            (Value::Array(items), "map") => {
                for item in items {
                    let keys = BTreeMap::from_iter(shape.list_keys.iter().map(|key| (key, &item[key])));
                    self.add(item, shape.each(), &below(format!("k:{}", json!(keys))));
                }
            }
            (Value::Array(items), "set") => self
                .0
                .extend(items.iter().map(|it| (below(format!("v:{it}")), Some(it)))),
            _ => whole = Some(value),
        }
        self.0.insert(here.to_vec(), whole);
    }

    /// Where the values that `other` lacks a place for are in it, as far as that is beyond doubt.
    fn moves_to<'v>(&'v self, other: &'v Self) -> HashMap<&'v Path, &'v Path> {
        let only_in = |view: &'v Self, other: &Self| {
            let mut by_value = HashMap::<_, Vec<&Path>>::new();
            for (path, value) in view.0.iter().filter(|(path, _)| !other.0.contains_key(*path)) {
                if let Some(value) = value {
                    by_value.entry((&path[0], value.to_string())).or_default().push(path);
                }
            }
            by_value
        };
        let theirs = only_in(other, self);
        let mut moves = HashMap::new();
        for (value, ours) in only_in(self, other) {
            let theirs = theirs.get(&value).map(Vec::as_slice).unwrap_or_default();
            let is_mutual = |&(from, to): &(&Path, &Path)| most_alike(to, &ours) == Some(from);
            let pairs = ours.iter().filter_map(|&from| Some((from, most_alike(from, theirs)?)));
            moves.extend(pairs.filter(is_mutual));
        }
        moves
    }
}

/// The one path that shares the most steps with `path`.
fn most_alike<'p>(path: &Path, others: &[&'p Path]) -> Option<&'p Path> {
    let shared = |other: &Path| other.iter().filter(|step| path.contains(step)).count();
    let most = others.iter().map(|it| shared(it)).max()?;
    let mut best = others.iter().copied().filter(|it| shared(it) == most);
    best.next().filter(|_| best.next().is_none())
}

/// `all`, with each entry in `api_version`, which is that of `new`. `old` has the object in those other versions that can be read.
///
/// A field that was renamed or moved stays its manager's. One that the conversion has changed beyond recognition is
/// nobody's, until it is next applied.
pub(super) fn restate(
    all: &[ManagedFieldsEntry],
    api_version: &str,
    new: &View<'_>,
    old: &BTreeMap<&str, View<'_>>,
) -> Vec<ManagedFieldsEntry> {
    let mut restated: Vec<(ManagedFieldsEntry, BTreeSet<Path>)> = Vec::new();
    for entry in all {
        let mut paths = BTreeSet::new();
        read(
            entry.fields_v1.as_ref().map_or(&Value::Null, |it| &it.0),
            &[],
            &mut paths,
        );
        let version = entry.api_version.as_deref().unwrap_or_default();
        if version != api_version {
            paths = follow(paths, old.get(version), new);
        }
        let name = |it: &ManagedFieldsEntry| (it.manager.clone(), it.operation.clone(), it.subresource.clone());
        // A manager has an entry for each version in which it made updates.
        match restated.iter_mut().find(|(other, _)| name(other) == name(entry)) {
            Some((_, others)) => others.extend(paths),
            None => restated.push((entry.clone(), paths)),
        }
    }
    let each = restated.into_iter().map(|(entry, paths)| ManagedFieldsEntry {
        api_version: Some(api_version.to_owned()),
        fields_v1: Some(FieldsV1(write(&paths))),
        ..entry
    });
    each.collect()
}

fn follow(paths: BTreeSet<Path>, old: Option<&View<'_>>, new: &View<'_>) -> BTreeSet<Path> {
    let moves = old.map(|old| old.moves_to(new)).unwrap_or_default();
    let mut followed = BTreeSet::new();
    for path in paths {
        if path[0] == "f:metadata" || new.0.contains_key(&path) {
            followed.insert(path);
        } else if let Some(&moved) = moves.get(&path) {
            // Whoever owns a field of an item owns a share of the item, and of its keys.
            for (place, step) in moved.iter().enumerate() {
                let Some(keys) = step.strip_prefix("k:") else { continue };
                let item = &moved[..=place];
                let keys: Value = serde_json::from_str(keys).unwrap_or_default();
                followed.extend(entries(&keys).map(|(key, _)| [item, &[format!("f:{key}")]].concat()));
                followed.insert(item.to_vec());
            }
            followed.insert(moved.clone());
        }
    }
    followed
}

fn read(fields: &Value, here: &[String], paths: &mut BTreeSet<Path>) {
    if !here.is_empty() && (entries(fields).next().is_none() || fields.get(".").is_some()) {
        paths.insert(here.to_vec());
    }
    for (step, inner) in entries(fields).filter(|(step, _)| *step != ".") {
        // Go escapes some characters in the JSON of a key, which would then not compare equal.
        let plain = step.split_at_checked(2).filter(|(sort, _)| ["k:", "v:"].contains(sort));
        let plain = plain.and_then(|(sort, json)| Some(format!("{sort}{}", serde_json::from_str::<Value>(json).ok()?)));
        read(inner, &[here, &[plain.unwrap_or_else(|| step.clone())]].concat(), paths);
    }
}

fn write(paths: &BTreeSet<Path>) -> Value {
    let mut fields = json!({});
    // Backwards, so that what is inside a field is there before the field itself is marked.
    for path in paths.iter().rev() {
        let field = path.iter().fold(&mut fields, |fields, step| &mut fields[step]);
        if field.is_null() {
            *field = json!({});
        } else {
            field["."] = json!({});
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_followed_to_their_new_names_and_one_managers_entries_are_joined() {
        let keyed = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
        let shape = Shape::of(json!({"properties": {"spec": {"properties": {"nodes": keyed, "members": keyed}}}}));
        let nodes = json!([{"name": "a", "port": 80}, {"name": "b", "port": 80}]);
        let old = json!({"spec": {"size": 3, "disk": 1, "same": true, "nodes": nodes}});
        let new = json!({"spec": {"replicas": 3, "volume": "1Gi", "same": true, "members": nodes}});
        let entry = |version: &str, fields: Value| {
            let entry = json!({"manager": "m", "operation": "Update", "apiVersion": version, "fieldsV1": fields});
            serde_json::from_value::<ManagedFieldsEntry>(entry).unwrap()
        };
        let item = json!({r#"k:{"name":"b"}"#: {".": {}, "f:name": {}, "f:port": {}}});
        let labels = json!({"f:labels": {".": {}, "f:a": {}}});
        let all = [
            entry(
                "v1",
                json!({"f:metadata": labels, "f:spec": {"f:size": {}, "f:disk": {}, "f:nodes": item}}),
            ),
            entry("v2", json!({"f:spec": {"f:same": {}}})),
        ];
        let old = BTreeMap::from([("v1", View::new(&old, &shape))]);
        let expected = json!({"f:metadata": labels, "f:spec": {"f:replicas": {}, "f:same": {}, "f:members": item}});
        assert_eq!(
            restate(&all, "v2", &View::new(&new, &shape), &old),
            [entry("v2", expected)]
        );
    }
}
