//! Every field of a schema, in every variant that it can be in, with the least that must stand round it.

use std::collections::HashSet;

use kubewright_internal::json::entries;
use serde_json::{Map, Value};

use crate::alternatives::alternatives;
use crate::extremes::{KEYS, extremes, least, least_object};
use crate::validate::{fill, fits};

/// One step from the root towards a field.
#[derive(Clone)]
pub enum Step {
    Field {
        name: String,
        /// The least that the object must have, which may include this field.
        object: Map<String, Value>,
        /// The branch of the object's `oneOf` or `anyOf` that was chosen.
        branch: Option<Value>,
    },
    /// An entry of a map, with the least that the map must have.
    Entry(Map<String, Value>),
    /// The first item of a list, with the least that the list must have.
    Item(Vec<Value>),
}

impl Step {
    /// The key that this step takes in an object.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Field { name, .. } => Some(name),
            Self::Entry(_) => Some(KEYS[0]),
            Self::Item(_) => None,
        }
    }

    /// Whether the least value round it has this step already.
    pub fn is_required(&self) -> bool {
        match self {
            Self::Field { name, object, .. } => object.contains_key(name),
            Self::Entry(_) => false,
            Self::Item(list) => !list.is_empty(),
        }
    }

    /// The object or list that holds `inner`, or with `None`, only the least.
    fn round(&self, inner: Option<Value>) -> Value {
        match self {
            Self::Field { object, .. } | Self::Entry(object) => {
                let mut object = object.clone();
                object.extend(self.key().map(str::to_owned).zip(inner));
                object.into()
            }
            Self::Item(list) => {
                let replaced = usize::from(inner.is_some());
                inner.into_iter().chain(list.iter().skip(replaced).cloned()).collect()
            }
        }
    }
}

pub struct Place<'a> {
    pub steps: &'a [Step],
    /// With what the chosen variants demand of it.
    pub schema: &'a Value,
}

impl Place<'_> {
    /// As in `spec.ports[*].name`.
    pub fn path(&self) -> String {
        let each = self.steps.iter().map(|step| match step {
            Step::Field { name, .. } => format!(".{name}"),
            Step::Entry(_) | Step::Item(_) => "[*]".to_owned(),
        });
        each.collect::<String>().trim_start_matches('.').to_owned()
    }

    /// The least document that has `value` here.
    pub fn document(&self, value: Value) -> Value {
        self.steps
            .iter()
            .rev()
            .fold(value, |inner, step| step.round(Some(inner)))
    }

    /// The least document that has what is round this place.
    pub fn surroundings(&self) -> Value {
        let filled = self
            .steps
            .iter()
            .rev()
            .fold(None, |inner, step| Some(step.round(inner)));
        filled.unwrap_or_default()
    }
}

/// Calls `look` for each place, parents first. Where it returns false, what is inside is passed over.
pub fn visit(root: &Value, look: &mut impl FnMut(&Place<'_>) -> bool) {
    descend(root, &mut Vec::new(), look);
}

fn descend(schema: &Value, steps: &mut Vec<Step>, look: &mut impl FnMut(&Place<'_>) -> bool) {
    if !look(&Place { steps, schema }) {
        return;
    }
    for alternative in alternatives(schema) {
        let object = least_object(&alternative.schema);
        let mut inside = Vec::new();
        for (name, field) in entries(&alternative.schema["properties"]) {
            let step = Step::Field {
                name: name.clone(),
                object: object.clone(),
                branch: alternative.branch.clone(),
            };
            // The chosen variant may rule this field out.
            if alternative.branch.is_none() || fits(schema, &step.round(Some(least(field)))) {
                inside.push((step, field));
            }
        }
        if let Some(values) = alternative
            .schema
            .get("additionalProperties")
            .filter(|it| it.is_object())
        {
            inside.push((Step::Entry(object), values));
        }
        if let Some(items) = alternative.schema.get("items").filter(|it| it.is_object()) {
            let list = least(&alternative.schema).as_array().cloned().unwrap_or_default();
            inside.push((Step::Item(list), items));
        }
        for (step, inner) in inside {
            steps.push(step);
            descend(inner, steps, look);
            steps.pop();
        }
    }
}

/// Documents that `root` admits, which between them have each extreme of each place. Each comes with that place's path.
pub fn cases(root: &Value) -> Vec<(String, Value)> {
    let mut all = Vec::new();
    let mut seen = HashSet::new();
    visit(root, &mut |place| {
        for value in extremes(place.schema) {
            let document = place.document(value);
            let mut defaulted = document.clone();
            fill(root, &mut defaulted);
            if fits(root, &defaulted) && seen.insert(document.to_string()) {
                all.push((place.path(), document));
            }
        }
        true
    });
    all
}
