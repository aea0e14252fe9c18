//! How a live child differs from what is declared, whatever has happened to it. Pure.
//!
//! An apply removes a field that is no longer declared only if we are its one manager. After a restore or a hand edit
//! we often are not. These functions find such fields, and build the object as it should be.

mod declared_fields;
mod first_values;
mod foreign;
mod holders;
mod merge;
mod path;
mod stale;
#[cfg(test)]
mod tests;

use kubewright_internal::json::drop_nulls;
use serde_json::Value;

pub(crate) use self::declared_fields::declared_fields;
pub(crate) use self::first_values::{FirstValue, FirstValues, Yields};
use self::holders::{Holder, HolderRole, Holders};
pub(crate) use self::path::Path;
use self::stale::Stale;
use crate::model::{FieldSet, Identity, ManagerEntry, Meta, Object};

/// A refusal is rarely caused by a field that is more levels away than this from the one that it names.
const REACH: usize = 2;

/// A live child, and who holds what in it.
pub(crate) struct Drift {
    /// It has only what can be declared.
    pub(crate) live: Value,
    sets: Vec<(HolderRole, String, FieldSet)>,
}

impl Drift {
    /// `us` is our field manager.
    pub(crate) fn of(child: &Object, meta: &Meta, identity: &Identity, us: &str) -> Self {
        let record = meta.annotations.get(&identity.declared_annotation);
        Self::with_record(child, record, us, |entry| {
            entry.holds_metadata("labels", &identity.label)
        })
    }

    fn with_record(
        child: &Object,
        record: Option<&String>,
        us: &str,
        holds_our_mark: impl Fn(&ManagerEntry) -> bool,
    ) -> Self {
        let record = record.and_then(|text| serde_json::from_str(text).ok());
        let mut sets = Vec::new();
        sets.extend(record.map(|fields| (HolderRole::Record, us.to_owned(), fields)));
        sets.extend(
            child
                .applied_by(us)
                .map(|fields| (HolderRole::Us, us.to_owned(), fields)),
        );
        for entry in child.writers_beside(us) {
            sets.push((
                HolderRole::of(&entry, us, holds_our_mark(&entry)),
                entry.manager,
                entry.fields_v1,
            ));
        }
        // At the top, a set with no parts holds nothing.
        sets.retain(|(_, _, fields)| !fields.is_whole());

        let mut live: Value = child.part().unwrap_or_default();
        if let Some(fields) = live.as_object_mut() {
            fields.remove("status");
        }
        if let Some(metadata) = live.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata
                .retain(|name, _| ["annotations", "finalizers", "labels", "ownerReferences"].contains(&name.as_str()));
        }
        drop_nulls(&mut live);
        Self { live, sets }
    }

    fn holders(&self) -> Holders<'_> {
        let mut holders = Vec::new();
        for (role, manager, fields) in &self.sets {
            holders.push(Holder {
                role: *role,
                manager,
                fields,
            });
        }
        Holders(holders)
    }

    fn stale(&self, desired: &Value) -> Stale {
        let mut stale = Stale::default();
        stale.search(&self.live, desired, &self.holders(), &Path::default());
        stale
    }

    /// Whether applying `desired` would leave a field that we no longer declare.
    pub(crate) fn outlasts_apply(&self, desired: &Value) -> bool {
        self.stale(desired).needs_patch
    }

    /// The child with all of `desired`, and without what we no longer declare.
    pub(crate) fn tidied(&self, desired: &Value) -> Value {
        let mut live = self.live.clone();
        for path in self.stale(desired).paths.iter().rev() {
            path.remove_from(&mut live);
        }
        merge::merge(&live, desired, &self.holders())
    }

    /// The merge patch that makes the child `wanted`.
    pub(crate) fn patch_to(&self, wanted: &Value) -> Value {
        let mut patch = merge::patch(&self.live, wanted);
        // In a plan, the stored child may still have references that an earlier dry run removed from `live`.
        if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.entry("ownerReferences").or_insert(Value::Null);
        }
        patch
    }

    /// Gives `body` the live value of `field`, unless it has a value there.
    pub(crate) fn carry(&self, field: &str, body: &mut Value) {
        if let (path, true) = Path::follow(field, &self.live) {
            merge::carry(&self.live, body, &self.holders(), &path.0);
        }
    }

    /// Whether we own `field` by an apply.
    pub(crate) fn is_ours(&self, field: &str) -> bool {
        let (path, is_present) = Path::follow(field, &self.live);
        is_present && self.holders().at(&path, &self.live).include(&[HolderRole::Us])
    }

    /// The parts of `wanted` that are not in `desired` and may be why `refused` fields were refused, the nearest first.
    pub(crate) fn suspects(&self, wanted: &Value, desired: &Value, refused: &[String]) -> Vec<Path> {
        let mut leftovers = Vec::new();
        stale::leftovers(wanted, desired, &self.holders(), &Path::default(), &mut leftovers);
        let refused: Vec<Path> = refused.iter().map(|field| Path::follow(field, wanted).0).collect();
        let distance = |leftover: &Path| {
            // A field that lies within the leftover is no distance from it.
            let from = |field: &Path| match leftover.shared_with(field) {
                shared if shared == leftover.0.len() => 0,
                shared => field.0.len() - shared,
            };
            refused.iter().map(from).min().unwrap_or(usize::MAX)
        };
        leftovers.retain(|leftover| distance(leftover) <= REACH);
        leftovers.sort_by_key(distance);
        leftovers
    }

    /// The other managers that have set `field`, or else something beside it.
    pub(crate) fn other_managers(&self, field: &str, us: &str) -> Vec<&str> {
        let (mut path, _) = Path::follow(field, &self.live);
        let mut holders = self.holders().at(&path, &self.live).0;
        holders.retain(|holder| holder.manager != us);
        if holders.is_empty() && path.0.len() > REACH {
            path.0.pop();
            holders = self.holders().at(&path, &self.live).0;
            holders.retain(|holder| matches!(holder.role, HolderRole::Keeper | HolderRole::Editor));
        }
        holders.into_iter().map(|holder| holder.manager).collect()
    }
}
