//! Who holds each part of a child, and what that says about the part.

use kubewright_internal::json::items;
use serde_json::Value;

use super::declared_fields;
use super::path::{Path, Segment};
use crate::model::{FieldSet, ItemName, ManagerEntry};

/// What a set of fields is to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HolderRole {
    /// The child's own record of what we declared. Unlike the others, it owns nothing.
    Record,
    /// Our applies.
    Us,
    /// It wrote our own fields again, as a restore or `kubectl replace` does. So it holds them without wanting them.
    Copier,
    /// It applies its fields, and so has said that it wants them.
    Keeper,
    /// Any other writer, such as a person with kubectl.
    Editor,
}

impl HolderRole {
    /// `us` is our field manager. `holds_our_mark` says whether the entry has a label or an annotation that only we set.
    pub(super) fn of(entry: &ManagerEntry, us: &str, holds_our_mark: bool) -> Self {
        if entry.manager == us || holds_our_mark {
            Self::Copier
        } else if entry.is_apply() && !entry.manager.starts_with("kubectl") {
            Self::Keeper
        } else {
            Self::Editor
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub(super) role: HolderRole,
    pub(super) manager: &'a str,
    pub(super) fields: &'a FieldSet,
}

/// Those who hold one value, or any part of it.
#[derive(Clone)]
pub(super) struct Holders<'a>(pub(super) Vec<Holder<'a>>);

impl Holders<'_> {
    /// The holders of one part of the value.
    pub(super) fn of_part(&self, segment: &Segment, part: &Value) -> Self {
        let mut inner = Vec::new();
        for holder in &self.0 {
            let fields = match segment {
                Segment::Field(name) => holder.fields.field(name),
                Segment::Item(_) => holder.fields.applied_item(part).map(|(_, fields)| fields),
            };
            inner.extend(fields.map(|fields| Holder { fields, ..*holder }));
        }
        Self(inner)
    }

    /// The holders of what is at `path` in `value`.
    pub(super) fn at(&self, path: &Path, mut value: &Value) -> Self {
        let mut holders = self.clone();
        for segment in &path.0 {
            if holders.is_atomic() {
                break;
            }
            value = segment.of(value);
            holders = holders.of_part(segment, value);
        }
        holders
    }

    pub(super) fn include(&self, roles: &[HolderRole]) -> bool {
        self.0.iter().any(|holder| roles.contains(&holder.role))
    }

    /// What the record says of the value.
    pub(super) fn record(&self) -> Option<&FieldSet> {
        Some(self.0.iter().find(|holder| holder.role == HolderRole::Record)?.fields)
    }

    pub(super) fn was_declared(&self) -> bool {
        self.include(&[HolderRole::Record, HolderRole::Us])
    }

    /// Whether an apply that leaves the value out makes the API server remove it.
    pub(super) fn is_ours_alone(&self) -> bool {
        self.include(&[HolderRole::Us]) && !self.include(&[HolderRole::Copier, HolderRole::Keeper, HolderRole::Editor])
    }

    fn owners(&self) -> impl Iterator<Item = &FieldSet> + Clone {
        self.0
            .iter()
            .filter(|holder| holder.role != HolderRole::Record)
            .map(|holder| holder.fields)
    }

    /// Whether the API server takes the value for one piece, which an apply replaces.
    pub(super) fn is_atomic(&self) -> bool {
        self.owners().next().is_some() && self.owners().all(FieldSet::is_whole)
    }

    pub(super) fn hold_parts(&self) -> bool {
        self.0.iter().any(|holder| !holder.fields.is_whole())
    }

    /// Whether the API server says that the value is a list with keys.
    pub(super) fn own_items(&self) -> bool {
        self.owners().any(|fields| fields.any_item().is_some())
    }

    /// The place in the list `desired` of the item that `item` was applied as.
    pub(super) fn counterpart(&self, item: &Value, desired: &Value) -> Option<usize> {
        let name = match self.owners().find_map(FieldSet::any_item) {
            Some(other) => other.likewise_for(item),
            None => declared_fields::keys_of(item).map_or_else(|| ItemName::Value(item.clone()), ItemName::Keys),
        };
        items(desired).position(|desired| name.matches(desired) || name.matches_once_defaulted(desired))
    }

    /// The part of `desired` that one part of the value was applied as.
    pub(super) fn desired_part<'d>(&self, segment: &Segment, part: &Value, desired: &'d Value) -> Option<&'d Value> {
        match segment {
            Segment::Field(name) => desired.get(name),
            Segment::Item(_) => desired.get(self.counterpart(part, desired)?),
        }
    }
}
