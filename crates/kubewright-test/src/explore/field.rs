//! The fields of an object, as the API server lists them in `managedFields`.

use std::collections::BTreeSet;
use std::fmt;

use kubewright_internal::description::RETAINED_MANAGER_SUFFIX;
use kubewright_internal::json::{entries, items};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// In a history's text it is a list: a string for a member, an object for the keys of a list's item, and a list of one
/// value for an item of a set.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(from = "Vec<Value>", into = "Vec<Value>")]
pub(super) struct Field(Vec<Part>);

/// An item is kept as JSON text, because that has an order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Member(String),
    Item(String),
}

impl From<Vec<Value>> for Field {
    fn from(parts: Vec<Value>) -> Self {
        let part = |part| match part {
            Value::String(name) => Part::Member(name),
            item => Part::Item(item.to_string()),
        };
        Self(parts.into_iter().map(part).collect())
    }
}

impl From<Field> for Vec<Value> {
    fn from(field: Field) -> Self {
        let part = |part| match part {
            Part::Member(name) => name.into(),
            Part::Item(text) => serde_json::from_str(&text).unwrap_or_default(),
        };
        field.0.into_iter().map(part).collect()
    }
}

impl Field {
    /// The fields of `object` that this operator's controllers have applied. Retained `Fields` are left out, as they are
    /// meant to depend on history.
    pub(super) fn applied_by(operator: &str, object: &Value) -> BTreeSet<Self> {
        let is_ours = |(name, rest): (&str, &str)| name == operator && !rest.ends_with(RETAINED_MANAGER_SUFFIX);
        let mut fields = BTreeSet::new();
        for entry in items(&object["metadata"]["managedFields"]) {
            let manager = entry["manager"].as_str().and_then(|it| it.split_once('/'));
            if entry["operation"] == "Apply" && manager.is_some_and(is_ours) {
                Self::default().collect(&entry["fieldsV1"], &mut fields);
            }
        }
        fields
    }

    fn collect(self, tree: &Value, fields: &mut BTreeSet<Self>) {
        for (name, below) in entries(tree) {
            let part = match name.split_once(':') {
                // A Secret stores these as data.
                Some(("f", "stringData")) if self.0.is_empty() => Part::Member("data".to_owned()),
                Some(("f", member)) => Part::Member(member.to_owned()),
                Some(("k", keys)) => Part::Item(keys.to_owned()),
                Some(("v", value)) => Part::Item(format!("[{value}]")),
                _ => continue,
            };
            let mut field = self.clone();
            field.0.push(part);
            field.collect(below, fields);
        }
        if !self.0.is_empty() && (entries(tree).next().is_none() || tree.get(".").is_some()) {
            fields.insert(self);
        }
    }

    pub(super) fn starts_with(&self, members: &[&str]) -> bool {
        let is_at = |(at, name): (usize, &&str)| matches!(self.0.get(at), Some(Part::Member(it)) if it == name);
        members.iter().enumerate().all(is_at)
    }

    /// The names of the keys, if this is an item of a list.
    pub(super) fn keys(&self) -> Vec<String> {
        let Some(Part::Item(text)) = self.0.last() else {
            return Vec::new();
        };
        let keys: Value = serde_json::from_str(text).unwrap_or_default();
        entries(&keys).map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn member(&self, name: &str) -> Self {
        Self([&self.0[..], &[Part::Member(name.to_owned())]].concat())
    }

    pub(super) fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |value, part| match part {
            Part::Member(name) => value.get(name),
            Part::Item(text) => value.get(position(value, text)?),
        })
    }

    pub(super) fn get_mut<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(object, |value, part| match part {
            Part::Member(name) => value.get_mut(name),
            Part::Item(text) => value.get_mut(position(value, text)?),
        })
    }

    pub(super) fn remove(&self, object: &mut Value) -> Option<Value> {
        let (last, parent) = self.0.split_last()?;
        let parent = Self(parent.to_vec()).get_mut(object)?;
        match last {
            Part::Member(name) => parent.as_object_mut()?.remove(name),
            Part::Item(text) => {
                let at = position(parent, text)?;
                Some(parent.as_array_mut()?.remove(at))
            }
        }
    }

    /// Whether others may add to it, so that only its presence is declared. `all` are the fields declared beside it.
    pub(super) fn is_a_container(&self, all: &BTreeSet<Self>) -> bool {
        let next = all.range(self.clone()..).find(|other| *other != self);
        !self.keys().is_empty() || next.is_some_and(|next| next.0.starts_with(&self.0))
    }
}

fn position(list: &Value, text: &str) -> Option<usize> {
    let wanted: Value = serde_json::from_str(text).ok()?;
    items(list).position(|item| match &wanted {
        Value::Array(value) => value.first() == Some(item),
        keys => entries(keys).all(|(name, value)| item[name] == *value),
    })
}

/// As in `.spec.containers[web].image`.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in Vec::<Value>::from(self.clone()) {
            let values = entries(&part).map(|(_, value)| value).chain(items(&part));
            let words = values.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
            match part.as_str() {
                Some(member) => write!(f, ".{member}")?,
                None => write!(f, "[{}]", Vec::from_iter(words).join(","))?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn applied_fields_are_found_shown_and_removed() {
        let tree = json!({"f:l": {r#"k:{"name":"a"}"#: {".": {}, "f:n": {}}}, "f:s": {r#"v:"x""#: {}}});
        let entry = |manager| json!({"manager": manager, "operation": "Apply", "fieldsV1": tree});
        let mut object = json!({
            "metadata": {"managedFields": [entry("op/web")]},
            "l": [{"name": "b", "n": 2}, {"name": "a", "n": 1}],
            "s": ["w", "x"],
        });
        assert!(Field::applied_by("o", &object).is_empty());
        let fields = Field::applied_by("op", &object);
        let shown = fields.iter().map(|it| format!("{it} {}", it.is_a_container(&fields)));
        assert_eq!(Vec::from_iter(shown), [".l[a] true", ".l[a].n false", ".s[x] false"]);
        for field in fields.iter().rev() {
            let read_back: Field = serde_json::from_value(json!(field)).unwrap();
            assert!(read_back.remove(&mut object).is_some() && field.get(&object).is_none());
        }
        assert_eq!(
            json!([object["l"], object["s"]]),
            json!([[{"name": "b", "n": 2}], ["w"]])
        );
    }
}
