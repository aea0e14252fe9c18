//! A place in a JSON value.

use std::fmt;

use kubewright_internal::json::{entries, items};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Segment {
    Field(String),
    Item(usize),
}

impl Segment {
    pub(super) fn is_field(&self, names: &[&str]) -> bool {
        matches!(self, Self::Field(name) if names.contains(&name.as_str()))
    }

    pub(super) fn of<'a>(&self, parent: &'a Value) -> &'a Value {
        match self {
            Self::Field(name) => &parent[name],
            Self::Item(index) => &parent[index],
        }
    }
}

/// The fields of an object, or the items of a list.
pub(super) fn parts(value: &Value) -> impl Iterator<Item = (Segment, &Value)> {
    let fields = entries(value).map(|(name, field)| (Segment::Field(name.clone()), field));
    fields.chain(
        items(value)
            .enumerate()
            .map(|(index, item)| (Segment::Item(index), item)),
    )
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Path(pub(super) Vec<Segment>);

impl Path {
    /// Follows a text such as `spec.containers[web].ports[0]` through `value`, as far as that has such a part. Also
    /// says whether it got to the end.
    pub(super) fn follow(text: &str, mut value: &Value) -> (Self, bool) {
        let mut path = Self::default();
        let text = format!(".{text}");
        let mut rest = text.as_str();
        // A name can hold dots, as labels do, so the text cannot be split before it is matched.
        while let Some((segment, after)) = parts(value)
            .filter_map(|(segment, part)| Some((skip(rest, &segment, part)?, segment)))
            .map(|(after, segment)| (segment, after))
            .min_by_key(|(_, after)| after.len())
        {
            value = segment.of(value);
            path.0.push(segment);
            rest = after;
        }
        (path, rest.is_empty())
    }

    pub(super) fn then(&self, segment: Segment) -> Self {
        let mut path = self.clone();
        path.0.push(segment);
        path
    }

    pub(super) fn ends_in(&self, names: &[&str]) -> bool {
        self.0.last().is_some_and(|last| last.is_field(names))
    }

    /// How many segments the two begin with alike.
    pub(super) fn shared_with(&self, other: &Self) -> usize {
        self.0.iter().zip(&other.0).take_while(|(a, b)| a == b).count()
    }

    pub(super) fn of<'a>(&self, root: &'a Value) -> &'a Value {
        self.0.iter().fold(root, |value, segment| segment.of(value))
    }

    /// What holds the value at this path, and that value's place in it.
    fn parent_in<'a>(&self, root: &'a mut Value) -> Option<(&'a mut Value, &Segment)> {
        let (last, parents) = self.0.split_last()?;
        let parent = parents.iter().try_fold(root, |value, segment| match segment {
            Segment::Field(name) => value.get_mut(name),
            Segment::Item(index) => value.get_mut(index),
        });
        Some((parent?, last))
    }

    /// Removes what is at this path, if there is anything. Later items of a list move up.
    pub(crate) fn remove_from(&self, root: &mut Value) {
        match self.parent_in(root) {
            Some((Value::Object(fields), Segment::Field(name))) => drop(fields.remove(name)),
            Some((Value::Array(items), Segment::Item(index))) if *index < items.len() => drop(items.remove(*index)),
            _ => {}
        }
    }

    /// `None` unless the path ends in a field.
    pub(super) fn take_field_from(&self, root: &mut Value) -> Option<Value> {
        match self.parent_in(root)? {
            (Value::Object(fields), Segment::Field(name)) => fields.remove(name),
            _ => None,
        }
    }

    pub(super) fn set_field_in(&self, root: &mut Value, value: Value) {
        if let Some((Value::Object(fields), Segment::Field(name))) = self.parent_in(root) {
            fields.insert(name.clone(), value);
        }
    }

    /// Whether `text` names a field that `value` has.
    pub(crate) fn is_a_field_of(text: &str, value: &Value) -> bool {
        let (path, is_present) = Self::follow(text, value);
        is_present && matches!(path.0.last(), Some(Segment::Field(_)))
    }
}

/// What follows in `text`, if that begins by naming this part.
fn skip<'a>(text: &'a str, segment: &Segment, part: &Value) -> Option<&'a str> {
    let spellings = match segment {
        Segment::Field(name) => [Some(format!(".{name}")), Some(format!("[{name}]"))],
        Segment::Item(index) => [
            Some(format!("[{index}]")),
            part["name"].as_str().map(|name| format!("[{name}]")),
        ],
    };
    let mut rests = spellings
        .into_iter()
        .flatten()
        .filter_map(|start| text.strip_prefix(&start));
    rests.find(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(name) if place == 0 => f.write_str(name)?,
                Segment::Field(name) => write!(f, ".{name}")?,
                Segment::Item(index) => write!(f, "[{index}]")?,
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
    fn a_text_is_followed_as_far_as_the_value_goes() {
        let value = json!({"a": 1, "a.b/c": {"list": [{"name": "x"}, {"name": "y", "cpu": 1}]}});
        let follow = |text| {
            let (path, is_complete) = Path::follow(text, &value);
            (path.to_string(), is_complete)
        };
        assert_eq!(follow("a.b/c.list[y][cpu]"), ("a.b/c.list[1].cpu".into(), true));
        assert_eq!(follow("a.b/c.list[0].cpu"), ("a.b/c.list[0]".into(), false));
        assert_eq!(follow("<nil>"), (String::new(), false));
    }
}
