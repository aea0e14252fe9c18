//! Which Targets and children are this process's, once they are split between several.

use std::collections::BTreeMap;

use kube::core::Expression;
use serde_json::{Value, json};

use crate::cache::Object;
use crate::identity::Identity;

#[derive(Clone, Debug)]
pub(crate) struct Shard {
    pub(crate) label: String,
    /// `None` takes the objects without the label.
    pub(crate) name: Option<String>,
}

impl Shard {
    pub(crate) fn new(identity: &Identity, name: Option<&str>) -> Self {
        Self { label: format!("{}/shard", identity.domain), name: name.map(str::to_owned) }
    }

    pub(crate) fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        labels.get(&self.label) == self.name.as_ref()
    }

    /// `target` as it would be with no shard label, if it has one.
    pub(crate) fn hide(&self, target: &Object, identity: &Identity) -> Option<Object> {
        let mut value: Value = self.name.as_ref().and_then(|_| target.part())?;
        let metadata = value.get_mut("metadata")?.as_object_mut()?;
        metadata.get_mut("labels")?.as_object_mut()?.remove(&self.label);
        metadata.retain(|field, inner| field != "labels" || *inner != json!({}));
        Object::parse(&value.to_string(), identity).ok()
    }

    pub(crate) fn selector(&self) -> Expression {
        let label = self.label.clone();
        match self.name.clone() {
            Some(name) => Expression::Equal(label, name),
            None => Expression::DoesNotExist(label),
        }
    }
}
