//! Which Targets and children are this process's, once they are split between several.

use kube::core::Expression;
use serde_json::{Value, json};

use crate::model::{Identity, Object};

#[derive(Clone, Debug)]
pub(crate) struct Shard {
    pub(crate) label: String,
    /// `None` takes the objects without the label.
    pub(crate) name: Option<String>,
}

impl Shard {
    pub(crate) fn new(identity: &Identity, name: Option<&str>) -> Self {
        Self {
            label: identity.shard_label.clone(),
            name: name.map(str::to_owned),
        }
    }

    /// The shard that an object's label puts it in.
    pub(crate) fn of(object: &Object, identity: &Identity) -> Self {
        Self::new(
            identity,
            object.meta().labels.get(&identity.shard_label).map(String::as_str),
        )
    }

    pub(crate) fn holds(&self, object: &Object) -> bool {
        object.meta().labels.get(&self.label) == self.name.as_ref()
    }

    /// A copy of `target` without the shard label. `None` in the unnamed shard, whose Targets have no such label.
    pub(crate) fn without_label(&self, target: &Object, identity: &Identity) -> Option<Object> {
        self.name.as_ref()?;
        let mut value: Value = target.part()?;
        let metadata = value.get_mut("metadata")?.as_object_mut()?;
        metadata.get_mut("labels")?.as_object_mut()?.remove(&self.label);
        if metadata.get("labels") == Some(&json!({})) {
            metadata.remove("labels");
        }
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
