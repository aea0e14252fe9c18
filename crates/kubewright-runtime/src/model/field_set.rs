//! `FieldsV1`, the format in which the API server records which fields a manager owns.

use std::collections::BTreeMap;

use kubewright_internal::json::{entries, items};
use serde::Deserialize;
use serde_json::Value;

/// One entry of an object's `managedFields`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ManagerEntry {
    pub(crate) manager: String,
    /// `Apply` or `Update`.
    pub(crate) operation: String,
    pub(crate) subresource: String,
    /// The API server writes every time in UTC and in one format, so these sort as text.
    pub(crate) time: Option<String>,
    pub(crate) fields_v1: FieldSet,
}

impl ManagerEntry {
    /// Whether it records applies to the object itself.
    pub(crate) fn is_apply(&self) -> bool {
        self.operation == "Apply" && self.subresource.is_empty()
    }

    /// Whether it holds one of the `labels` or the `annotations`.
    pub(crate) fn holds_metadata(&self, map: &str, name: &str) -> bool {
        let map = self
            .fields_v1
            .field("metadata")
            .and_then(|metadata| metadata.field(map));
        map.is_some_and(|map| map.field(name).is_some())
    }
}

/// The parts of one value that a manager owns. A set with no parts stands for the whole value.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, FieldSet>")]
pub(crate) struct FieldSet {
    /// Whether the manager owns the value's presence too, which the format writes as the key `.`.
    owns_itself: bool,
    fields: BTreeMap<String, FieldSet>,
    items: Vec<(ItemName, FieldSet)>,
}

/// How the format names an item of a list.
#[derive(Debug, PartialEq)]
pub(crate) enum ItemName {
    /// By the values of its key fields, as in `k:{"name":"web"}`.
    Keys(Value),
    /// By its whole value, as in `v:"example.com/cleanup"`.
    Value(Value),
    /// In a way that we do not know. It matches no item.
    Unknown,
}

impl From<BTreeMap<String, FieldSet>> for FieldSet {
    fn from(parts: BTreeMap<String, FieldSet>) -> Self {
        let mut set = Self::default();
        for (key, inner) in parts {
            if key == "." {
                set.owns_itself = true;
            } else if let Some(name) = key.strip_prefix("f:") {
                set.fields.insert(name.to_owned(), inner);
            } else {
                set.items.push((ItemName::parse(&key), inner));
            }
        }
        set
    }
}

impl FieldSet {
    /// Whether the value is owned as a whole, and not part by part.
    pub(crate) fn is_whole(&self) -> bool {
        self.fields.is_empty() && self.items.is_empty()
    }

    pub(crate) fn owns_itself(&self) -> bool {
        self.owns_itself
    }

    /// What is owned of one field, if anything is.
    pub(crate) fn field(&self, name: &str) -> Option<&Self> {
        self.fields.get(name)
    }

    pub(crate) fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// The owned item that a stored list item is.
    fn stored_item(&self, item: &Value) -> Option<&(ItemName, Self)> {
        self.items.iter().find(|(name, _)| name.matches(item))
    }

    /// The owned item that a list item became when it was applied. The server may have filled in some of its keys,
    /// such as a port's `protocol`.
    pub(crate) fn applied_item(&self, item: &Value) -> Option<&(ItemName, Self)> {
        self.stored_item(item)
            .or_else(|| self.items.iter().find(|(name, _)| name.matches_once_defaulted(item)))
    }

    /// The name of one of the owned items, which shows what the list's keys are.
    pub(crate) fn any_item(&self) -> Option<&ItemName> {
        self.items.first().map(|(name, _)| name)
    }

    /// The parts of `value` that are owned.
    pub(crate) fn extract(&self, value: &Value) -> Value {
        if self.is_whole() {
            return value.clone();
        }
        if value.is_array() {
            return items(value)
                .filter_map(|item| Some(self.stored_item(item)?.1.extract(item)))
                .collect();
        }
        self.fields
            .iter()
            .map(|(name, inner)| (name, inner.extract(&value[name])))
            .collect()
    }

    /// Whether anything is owned at a path such as `.spec.containers[web].image`. The path does not hold an item's
    /// keys, so any item will do.
    pub(crate) fn owns_path(&self, path: &str) -> bool {
        if path.is_empty() || self.is_whole() {
            return true;
        }
        if let Some(in_list) = path.strip_prefix('[') {
            let Some((_, rest)) = in_list.split_once(']') else {
                return false;
            };
            return self.items.iter().any(|(_, inner)| inner.owns_path(rest));
        }
        // A name can hold dots, as labels do, so the path cannot be split before it is matched.
        self.fields.iter().any(|(name, inner)| {
            let rest = path.strip_prefix('.').and_then(|path| path.strip_prefix(name.as_str()));
            rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with(['.', '['])) && inner.owns_path(rest))
        })
    }
}

impl ItemName {
    fn parse(key: &str) -> Self {
        match key.split_once(':') {
            Some(("k", keys)) => serde_json::from_str(keys).map_or(Self::Unknown, Self::Keys),
            Some(("v", value)) => serde_json::from_str(value).map_or(Self::Unknown, Self::Value),
            _ => Self::Unknown,
        }
    }

    pub(crate) fn matches(&self, item: &Value) -> bool {
        match self {
            Self::Keys(keys) => entries(keys).all(|(name, key)| item[name] == *key),
            Self::Value(value) => value == item,
            Self::Unknown => false,
        }
    }

    /// Whether `item` has this name once the server has filled in the keys that it lacks.
    pub(crate) fn matches_once_defaulted(&self, item: &Value) -> bool {
        let Self::Keys(keys) = self else { return false };
        // A port that names no protocol gets TCP.
        let may_be_default = |key: &Value| key != "UDP" && key != "SCTP";
        entries(keys).any(|(name, key)| item[name] == *key)
            && entries(keys).all(|(name, key)| item[name] == *key || (item[name].is_null() && may_be_default(key)))
    }

    /// The name of another item of the same list.
    pub(crate) fn likewise_for(&self, item: &Value) -> Self {
        match self {
            Self::Keys(keys) => Self::Keys(entries(keys).map(|(name, _)| (name, item[name].clone())).collect()),
            Self::Value(_) | Self::Unknown => Self::Value(item.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set() -> FieldSet {
        let containers = json!({r#"k:{"name":"web"}"#: {".": {}, "f:name": {}, "f:image": {}}});
        serde_json::from_value(json!({"f:labels": {"f:a.b/c": {}}, "f:containers": containers})).unwrap()
    }

    #[test]
    fn only_the_owned_parts_are_extracted() {
        let containers = json!([{"name": "sidecar"}, {"name": "web", "image": "i", "tty": true}]);
        let value = json!({"labels": {"a.b/c": "1", "other": "2"}, "containers": containers, "replicas": 3});
        let expected = json!({"labels": {"a.b/c": "1"}, "containers": [{"name": "web", "image": "i"}]});
        assert_eq!(set().extract(&value), expected);
    }

    #[test]
    fn a_path_is_followed_through_dotted_names_and_lists() {
        for path in [".labels.a.b/c", ".containers[web].image", ".containers"] {
            assert!(set().owns_path(path), "{path}");
        }
        for path in [".labels.a.b/cd", ".containers[web].tty", ".replicas"] {
            assert!(!set().owns_path(path), "{path}");
        }
    }
}
