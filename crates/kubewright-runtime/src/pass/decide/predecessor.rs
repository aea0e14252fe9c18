//! What an earlier operator has left on a child, and making that ours. Pure.

use serde_json::{Value, json};

use crate::model::{ManagerEntry, Object};

/// The field managers of the operator that had these Targets before.
#[derive(Default)]
pub(crate) struct Predecessor(pub(crate) Vec<String>);

impl Predecessor {
    pub(crate) fn is_named(&self) -> bool {
        !self.0.is_empty()
    }

    /// What it did through a subresource, such as the status, is not what it declared.
    fn wrote(&self, manager: &str, subresource: &str) -> bool {
        subresource.is_empty() && self.0.iter().any(|name| name == manager)
    }

    fn entries_and_others(&self, object: &Object) -> (Vec<ManagerEntry>, Vec<ManagerEntry>) {
        if !self.is_named() {
            return (Vec::new(), Vec::new());
        }
        let entries: Vec<ManagerEntry> = object.managed_fields().unwrap_or_default();
        entries
            .into_iter()
            .filter(|entry| entry.subresource.is_empty())
            .partition(|entry| self.wrote(&entry.manager, &entry.subresource))
    }

    pub(crate) fn holds_fields_of(&self, object: &Object) -> bool {
        !self.entries_and_others(object).0.is_empty()
    }

    /// Whether the object is its work, and not someone else's that it only put a label or a finalizer on.
    pub(crate) fn made(&self, object: &Object) -> bool {
        let (its, others) = self.entries_and_others(object);
        let holds_content = |entry: &ManagerEntry| entry.fields_v1.field_names().any(|name| name != "metadata");
        its.iter().any(holds_content) || (!its.is_empty() && others.is_empty())
    }

    /// The child's `managedFields`, as if `us` had applied all that the predecessor wrote. Our next apply then removes
    /// whatever of that we do not declare. `None` if it holds nothing.
    pub(crate) fn yield_to(&self, us: &str, child: &Object) -> Option<Vec<Value>> {
        if !self.holds_fields_of(child) {
            return None;
        }
        hand_over(child.managed_fields()?, &self.0, us)
    }
}

/// These `managedFields`, as if `us` had applied all that `managers` wrote. `None` if those hold nothing.
pub(crate) fn hand_over(entries: Vec<Value>, managers: &[String], us: &str) -> Option<Vec<Value>> {
    let text = |entry: &Value, field: &str| entry[field].as_str().unwrap_or_default().to_owned();
    let is_theirs = |entry: &Value| text(entry, "subresource").is_empty() && managers.contains(&text(entry, "manager"));
    let is_ours = |entry: &Value| {
        entry["manager"] == us && text(entry, "subresource").is_empty() && entry["operation"] == "Apply"
    };
    if !entries.iter().any(is_theirs) {
        return None;
    }
    let (mut taken, mut kept): (Vec<Value>, Vec<Value>) = entries
        .into_iter()
        .partition(|entry| is_theirs(entry) || is_ours(entry));
    taken.sort_by_key(|entry| text(entry, "time"));
    let mut ours = taken.pop()?;
    // An entry of another API version may have other names for the fields, so it is dropped and not merged.
    for entry in taken {
        if entry["apiVersion"] == ours["apiVersion"] {
            json_patch::merge(&mut ours["fieldsV1"], &entry["fieldsV1"]);
        }
    }
    ours["manager"] = json!(us);
    ours["operation"] = json!("Apply");
    kept.push(ours);
    Some(kept)
}
