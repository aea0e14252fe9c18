//! Finds what we once declared and no longer do, and what we never declared.

use serde_json::Value;

use super::holders::{HolderRole, Holders};
use super::path::{Path, Segment, parts};

/// The maps whose keys anyone may choose. A key that we never declared is someone's, and no default.
const OPEN_MAPS: [&str; 6] = ["annotations", "binaryData", "data", "labels", "limits", "requests"];

/// What a repair never removes, since that would lose data or stop something that runs.
const PRECIOUS: [&str; 9] = [
    "binaryData",
    "containers",
    "data",
    "ephemeralContainers",
    "finalizers",
    "initContainers",
    "ownerReferences",
    "replicas",
    "volumeClaimTemplates",
];

#[derive(Default)]
pub(super) struct Stale {
    /// In the order of the object, so that removing them from the last to the first moves none of the others.
    pub(super) paths: Vec<Path>,
    /// Whether an apply would leave any of them in place.
    pub(super) needs_patch: bool,
}

impl Stale {
    /// Looks through the value at `path`. `desired` is null if only others' parts keep that value there.
    pub(super) fn search(&mut self, live: &Value, desired: &Value, holders: &Holders<'_>, path: &Path) {
        if holders.is_atomic() {
            return;
        }
        for (segment, part) in parts(live) {
            let inner = holders.of_part(&segment, part);
            if !inner.was_declared() {
                continue;
            }
            let wanted = holders.desired_part(&segment, part, desired);
            let inner_path = path.then(segment);
            if wanted.is_some() || is_needed_by_others(part, &inner, &inner_path) {
                self.search(part, wanted.unwrap_or(&Value::Null), &inner, &inner_path);
                continue;
            }
            // When an apply empties a struct, the API server leaves a null in its place.
            let empties_parent = !desired.is_null() && parts(desired).next().is_none();
            self.needs_patch |= empties_parent || !inner.is_ours_alone();
            // The server copies this field to its older name, and would fill it in again from there.
            if inner_path.ends_in(&["serviceAccountName"]) && desired.get("serviceAccount").is_none() {
                self.paths.push(path.then(Segment::Field("serviceAccount".into())));
                self.needs_patch = true;
            }
            self.paths.push(inner_path);
        }
    }
}

/// Whether a value that we no longer declare must stay, for what others have put there.
fn is_needed_by_others(value: &Value, holders: &Holders<'_>, path: &Path) -> bool {
    // An autoscaler updates, and does not apply.
    let is_scaled = path.to_string() == "spec.replicas" && holders.include(&[HolderRole::Editor]);
    if is_scaled || holders.include(&[HolderRole::Keeper]) {
        return true;
    }
    // A container goes whole, even if someone has added a variable to it.
    if matches!(path.0.last(), Some(Segment::Item(_))) {
        return false;
    }
    let has_no_defaults = holders.hold_parts() && (value.is_array() || path.ends_in(&OPEN_MAPS));
    parts(value).any(|(segment, part)| {
        let inner = holders.of_part(&segment, part);
        if inner.was_declared() {
            is_needed_by_others(part, &inner, &path.then(segment))
        } else {
            has_no_defaults || inner.include(&[HolderRole::Editor])
        }
    })
}

/// Adds to `found` the parts of `live` that are not desired, and that a repair may remove.
pub(super) fn leftovers(live: &Value, desired: &Value, holders: &Holders<'_>, path: &Path, found: &mut Vec<Path>) {
    for (segment, part) in parts(live) {
        let inner = holders.of_part(&segment, part);
        let wanted = holders.desired_part(&segment, part, desired);
        let inner_path = path.then(segment);
        let is_precious = path.ends_in(&PRECIOUS) || inner_path.ends_in(&PRECIOUS);
        match wanted {
            Some(wanted) => leftovers(part, wanted, &inner, &inner_path, found),
            None if is_precious => {}
            // One item may be enough.
            None if part.is_array() && inner.own_items() => leftovers(part, &Value::Null, &inner, &inner_path, found),
            None if inner.include(&[HolderRole::Keeper]) => {}
            None => found.push(inner_path),
        }
    }
}
