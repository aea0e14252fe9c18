//! What happens to children once the author's code has returned.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::pass::{Declared, PassState, Progress};
use crate::apply::Children;
use crate::apply::ownership::Claim;
use crate::cache::Object;
use crate::readiness::{self, Readiness};
use crate::{Error, Outcome, Result};

/// The children that go with their owner, among those that `wanted` accepts.
fn disposable(pass: &PassState, wanted: impl Fn(&Children, &Object) -> bool) -> Vec<(&Children, Arc<Object>)> {
    let mut seen = BTreeSet::new();
    let handles = pass.controller.settings.children.iter().filter(|children| !children.retain);
    handles
        .flat_map(|children| {
            children.cache.children_of(&pass.me.key).into_iter().map(move |child| (&**children, child))
        })
        .filter(|(children, child)| wanted(children, child) && pass.claim(child) == Claim::Ours { retained: false })
        // Two handles of one kind see the same children.
        .filter(|(_, child)| seen.insert(child.uid.clone()))
        .collect()
}

/// Ends what this pass did not declare: children, fields and actions. One failure does not stop the rest.
pub(super) async fn undeclared(pass: &PassState) {
    let is_undeclared = |children: &Children, child: &Object| {
        let Progress { declared, skipped_steps, .. } = &*pass.progress.lock();
        // A child from before there were steps may be a skipped step's too.
        let step = || child.meta().stamp(&pass.core.identity).and_then(|stamp| stamp.step);
        let spared = || !skipped_steps.is_empty() && step().is_none_or(|step| skipped_steps.contains(&step));
        !declared.contains_key(&(children.cache.kind().qualified(), child.key.clone())) && !spared()
    };
    delete_all(pass, disposable(pass, is_undeclared)).await;
    // Fields and actions do not record their step.
    if !pass.progress.lock().skipped_steps.is_empty() {
        return;
    }
    for fields in &pass.controller.settings.fields {
        fields.release_undeclared(pass, false).await;
    }
    let declared = std::mem::take(&mut pass.progress.lock().actions);
    pass.controller.actions.cancel_where(&pass.me.key, |name, _| !declared.contains(name));
}

/// Does what the garbage collector cannot: releases fields, and deletes the children that have no ownerReference.
/// Names one that has not gone yet.
pub(super) async fn unreferenced(pass: &PassState) -> Option<String> {
    for fields in pass.controller.settings.fields.iter().filter(|fields| fields.cache.is_some()) {
        fields.release_undeclared(pass, true).await;
    }
    delete_all(pass, disposable(pass, |_, child| !pass.owner().may_reference(&child.key))).await
}

async fn delete_all(pass: &PassState, doomed: Vec<(&Children, Arc<Object>)>) -> Option<String> {
    let mut lingering = None;
    for (children, child) in doomed {
        match children.delete(pass, child).await {
            Ok(Some(left)) if left.terminating => lingering = Some(format!("{} {}", children.cache.kind(), left.key)),
            Ok(_) => {}
            Err(error) => pass.progress.lock().failures.push(error),
        }
    }
    lingering
}

/// Fails the pass if a child could not be written, even though the author's code went on.
pub(super) fn check_children(pass: &PassState, outcome: &Outcome) -> Result<()> {
    let mut progress = pass.progress.lock();
    let mut failures: Vec<Error> = progress.failures.drain(..).map(Error::from).collect();
    // The pass stalls only if no failure is worth retrying.
    failures.sort_by_key(|failure| failure.retry == crate::error::Retry::Never);
    let more = failures.len().saturating_sub(1);
    match failures.into_iter().next() {
        Some(first) if more > 0 => Err(first.reworded(|text| format!("{text} (and {more} more)"))),
        Some(first) => Err(first),
        None if progress.unfinished > 0 && outcome.waiting.is_none() => Err("an apply was cancelled".into()),
        None => Ok(()),
    }
}

/// The worst readiness among the children that were declared in one step, or outside any, naming the child.
pub(crate) fn readiness(pass: &PassState, step: Option<&str>) -> Readiness {
    // A step's own ready check has had the last word on its children.
    let wanted = |(_, declared): &(_, &Declared)| declared.step.as_deref() == step;
    let declared: Vec<_> =
        pass.progress.lock().declared.iter().filter(wanted).map(|(key, child)| (key.clone(), child.clone())).collect();
    let mut worst = Readiness::Ready;
    for ((_, key), Declared { children, object, .. }) in declared {
        let Some(object) = object else { continue };
        let name = |why: String| format!("{} {}: {why}", children.cache.kind(), key.name());
        match children.readiness_of(&object) {
            Readiness::Failed(why) => return Readiness::Failed(name(why)),
            Readiness::Progressing(why) if worst == Readiness::Ready => worst = Readiness::Progressing(name(why)),
            _ => {}
        }
    }
    worst
}

impl Children {
    pub(crate) fn readiness_of(&self, child: &Object) -> Readiness {
        match &self.readiness {
            Some(rule) if !child.terminating => rule(child),
            _ => readiness::of(self.cache.kind(), child),
        }
    }
}
