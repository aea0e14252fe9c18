//! What two controllers of one runtime must not have in common.

use crate::controller::Config;
use crate::pass::state::StatusRole;

/// The mistake, if these two cannot run together.
pub(super) fn between(a: &Config, b: &Config) -> Option<String> {
    let first = &a.definition.name;
    let second = &b.definition.name;
    if first == second {
        return Some(format!("two controllers are named `{first}`; rename one"));
    }
    let kind = &b.targets.kind;
    if a.targets.kind.qualified == kind.qualified
        && let Some(mistake) = with_the_past_of(a, b).or_else(|| with_the_past_of(b, a))
    {
        return Some(mistake);
    }
    // Controllers with different selectors may well split a kind between them.
    let share_targets = b.definition.origin.is_cluster()
        && a.targets.kind.qualified == kind.qualified
        && a.targets.selector == b.targets.selector;
    if !share_targets {
        return None;
    }
    let inherits = a.definition.rules.predecessor.is_named() || b.definition.rules.predecessor.is_named();
    let a = &a.definition.handles;
    let b = &b.definition.handles;
    let mut child_kinds = a.children.iter().map(|handle| handle.kind());
    if inherits && let Some(child) = child_kinds.find(|kind| b.children.iter().any(|other| other.kind() == *kind)) {
        return Some(format!(
            "`{first}` and `{second}` both own {child}, so `take_over_from` cannot tell whose an earlier child is; \
             declare that kind in one"
        ));
    }
    if a.status == StatusRole::Owner && b.status == StatusRole::Owner {
        return Some(format!(
            "`{first}` and `{second}` both maintain Ready on {kind}; use `partial_status` in one"
        ));
    }
    let shared = a.finalizers.iter().find(|name| b.finalizers.contains(name))?;
    Some(format!(
        "`{first}` and `{second}` both put the finalizer {shared} on {kind}; rename one"
    ))
}

/// What `a` says that an earlier release had must not be `b`'s.
fn with_the_past_of(a: &Config, b: &Config) -> Option<String> {
    let (a, b) = (&a.definition, &b.definition);
    let (first, second) = (&a.name, &b.name);
    let mut former_names = a.lineage.former_names.iter();
    if let Some(name) = former_names.find(|name| *name == second || b.lineage.was_named(name)) {
        return Some(format!(
            "`{first}` and `{second}` would both take the children of `{name}`; remove a `renamed_from`"
        ));
    }
    let mut retired = a.handles.retired_finalizers.iter();
    let name = retired.find(|name| b.handles.all_finalizers().any(|other| other == *name))?;
    Some(format!(
        "`{first}` retires the finalizer {name}, which `{second}` adds; remove the `retired_finalizer`"
    ))
}
