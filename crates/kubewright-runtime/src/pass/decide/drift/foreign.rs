//! The same for `Fields` on an object that is someone else's.
//!
//! After a restore, one manager holds both our fields and the owner's. So the record has only what we added, and nothing
//! else is ever removed or overwritten.

use kubewright_internal::json::{entries, items};
use serde_json::{Map, Value, json};

use super::holders::{HolderRole, Holders};
use super::path::{Path, Segment, parts};
use super::{Drift, declared_fields};
use crate::model::{ItemName, Meta, Object};

impl Drift {
    /// `annotation` holds the record. `keeper` is our field manager for the `replicas` that `us` has handed over.
    pub(crate) fn of_fields(object: &Object, meta: &Meta, annotation: &str, us: &str, keeper: &str) -> Self {
        let record = meta.annotations.get(annotation);
        let mut drift = Self::with_record(object, record, us, |entry| {
            entry.holds_metadata("annotations", annotation)
        });
        drift.sets.retain(|(_, manager, _)| manager != keeper);
        drift.sets.extend(
            object
                .applied_by(keeper)
                .map(|fields| (HolderRole::Record, keeper.to_owned(), fields)),
        );
        drift
    }

    /// The record of `fields`, in the format of `managedFields`. One that is too large is left empty.
    pub(crate) fn record_of(&self, fields: &Value) -> String {
        let text = added(fields, &self.live, &self.holders()).map(|set| set.to_string());
        text.filter(|text| text.len() <= declared_fields::LIMIT)
            .unwrap_or_else(|| "{}".to_owned())
    }

    /// The patch that removes what is recorded and not in `fields`, if an apply would leave any of that.
    pub(crate) fn patch_to_release(&self, fields: &Value) -> Option<Value> {
        self.released(fields).map(|wanted| self.patch_to(&wanted))
    }

    fn released(&self, fields: &Value) -> Option<Value> {
        let mut to_keep = fields.clone();
        self.carry("spec.replicas", &mut to_keep);
        let mut wanted = self.live.clone();
        release(&mut wanted, &to_keep, &self.holders()).then_some(wanted)
    }

    /// The object with `fields`, and without whatever else is recorded.
    pub(crate) fn with_fields(&self, fields: &Value) -> Value {
        let mut wanted = self.released(fields).unwrap_or_else(|| self.live.clone());
        insert(&mut wanted, fields, &self.holders());
        wanted
    }

    /// Whether `fields` names an item of a list that we have not added.
    pub(crate) fn has_an_item_of_anothers(&self, fields: &Value) -> bool {
        names_anothers_item(fields, &self.live, &self.holders())
    }

    /// Whether `fields` gives another value to something that is not ours.
    pub(crate) fn is_overwritten_by(&self, fields: &Value) -> bool {
        overwrites(fields, &self.live, &self.holders())
    }
}

/// How the record names the items of a list: by their keys, or by their whole values if we know of none.
fn item_names(list: &[Value]) -> Vec<(String, ItemName)> {
    match declared_fields::keys_of_all(list) {
        Some(all) => all
            .into_iter()
            .map(|keys| (format!("k:{keys}"), ItemName::Keys(keys)))
            .collect(),
        None => list
            .iter()
            .map(|item| (format!("v:{item}"), ItemName::Value(item.clone())))
            .collect(),
    }
}

fn stored_item<'a>(name: &ItemName, list: &'a Value) -> &'a Value {
    items(list).find(|item| name.matches(item)).unwrap_or(&Value::Null)
}

/// `holders` are those of its list.
fn is_our_item(stored: &Value, holders: &Holders<'_>) -> bool {
    let inner = holders.of_part(&Segment::Item(0), stored);
    stored.is_null()
        || holders.is_ours_alone()
        || inner.is_ours_alone()
        || inner.record().is_some_and(|record| record.owns_itself())
}

fn is_merged_by_item(list: &[Value], holders: &Holders<'_>) -> bool {
    holders.own_items() || (!holders.is_atomic() && declared_fields::keys_of_all(list).is_some())
}

fn names_anothers_item(desired: &Value, live: &Value, holders: &Holders<'_>) -> bool {
    match desired {
        Value::Array(list) if is_merged_by_item(list, holders) => {
            let is_anothers = |name: &ItemName| !is_our_item(stored_item(name, live), holders);
            item_names(list)
                .iter()
                .any(|(_, name)| matches!(name, ItemName::Keys(_)) && is_anothers(name))
        }
        _ => entries(desired).any(|(name, wanted)| {
            let inner = holders.of_part(&Segment::Field(name.clone()), &live[name]);
            names_anothers_item(wanted, &live[name], &inner)
        }),
    }
}

/// Gives `live` every value of `desired`. The owner's items keep their order, and new ones come last.
fn insert(live: &mut Value, desired: &Value, holders: &Holders<'_>) {
    match (live, desired) {
        (Value::Object(fields), Value::Object(wanted)) if !holders.is_atomic() || wanted.is_empty() => {
            for (name, wanted) in wanted {
                let stored = fields.entry(name).or_insert(Value::Null);
                let inner = holders.of_part(&Segment::Field(name.clone()), stored);
                insert(stored, wanted, &inner);
            }
        }
        (Value::Array(stored), Value::Array(list)) if is_merged_by_item(list, holders) => {
            for (place, wanted) in list.iter().enumerate() {
                match stored
                    .iter_mut()
                    .find(|it| holders.counterpart(it, desired) == Some(place))
                {
                    Some(item) => {
                        let inner = holders.of_part(&Segment::Item(0), item);
                        insert(item, wanted, &inner);
                    }
                    None => stored.push(wanted.clone()),
                }
            }
        }
        (live, _) => *live = desired.clone(),
    }
}

/// The parts of `desired` that are there only because of us. An item that we added has the key `.`.
fn added(desired: &Value, live: &Value, holders: &Holders<'_>) -> Option<Value> {
    let mut set = Map::new();
    match desired {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, wanted) in fields {
                let inner = holders.of_part(&Segment::Field(name.clone()), &live[name]);
                set.extend(added(wanted, &live[name], &inner).map(|inner| (format!("f:{name}"), inner)));
            }
        }
        Value::Array(list) => {
            for (wanted, (text, name)) in list.iter().zip(item_names(list)) {
                let stored = stored_item(&name, live);
                let inner = holders.of_part(&Segment::Item(0), stored);
                let mut fields = matches!(name, ItemName::Keys(_))
                    .then(|| added(wanted, stored, &inner))
                    .flatten();
                if is_our_item(stored, holders) {
                    fields.get_or_insert(json!({}))["."] = json!({});
                }
                set.extend(fields.map(|fields| (text, fields)));
            }
        }
        Value::Object(_) if !live.is_null() => {}
        _ => return (live != desired || holders.record().is_some() || holders.is_ours_alone()).then(|| json!({})),
    }
    (!set.is_empty()).then(|| set.into())
}

/// Removes from `live` what we added and no longer declare, unless an apply will. Returns whether there was any.
fn release(live: &mut Value, desired: &Value, holders: &Holders<'_>) -> bool {
    let mut doomed = Vec::new();
    let mut is_changed = false;
    for segment in Vec::from_iter(parts(live).map(|(segment, _)| segment)) {
        let part = segment.of(live);
        let inner = holders.of_part(&segment, part);
        let Some(record) = inner.record().filter(|_| !inner.is_ours_alone()) else {
            continue;
        };
        let wanted = holders.desired_part(&segment, part, desired);
        if wanted.is_none() && (record.is_whole() || record.owns_itself()) {
            // An item goes whole, even if someone has edited it. Any other value that was edited is no longer ours.
            let is_taken =
                inner.include(&[HolderRole::Keeper]) || (!record.owns_itself() && inner.include(&[HolderRole::Editor]));
            doomed.extend((!is_taken).then_some(segment));
            continue;
        }
        let part = match &segment {
            Segment::Field(name) => &mut live[name],
            Segment::Item(index) => &mut live[index],
        };
        if release(part, wanted.unwrap_or(&Value::Null), &inner) {
            is_changed = true;
            // An empty struct may be invalid where an absent one is not.
            if wanted.is_none() && parts(part).next().is_none() && !segment.is_field(&["metadata"]) {
                doomed.push(segment);
            }
        }
    }
    is_changed |= !doomed.is_empty();
    for segment in doomed.into_iter().rev() {
        Path(vec![segment]).remove_from(live);
    }
    is_changed
}

fn overwrites(desired: &Value, live: &Value, holders: &Holders<'_>) -> bool {
    match (desired, live) {
        (Value::Object(_), Value::Object(_)) => entries(desired).any(|(name, wanted)| {
            overwrites(
                wanted,
                &live[name],
                &holders.of_part(&Segment::Field(name.clone()), &live[name]),
            )
        }),
        (Value::Array(list), Value::Array(_)) if is_merged_by_item(list, holders) => list.iter().any(|wanted| {
            let is_it =
                |stored: &&Value| holders.counterpart(stored, desired).map(|place| &list[place]) == Some(wanted);
            let stored = items(live).find(is_it).unwrap_or(&Value::Null);
            overwrites(wanted, stored, &holders.of_part(&Segment::Item(0), stored))
        }),
        _ => {
            let is_ours = holders.was_declared() && !holders.include(&[HolderRole::Keeper, HolderRole::Editor]);
            !live.is_null() && desired != live && !is_ours
        }
    }
}
