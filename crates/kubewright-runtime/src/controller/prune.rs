//! What happens to children once the author's code has returned.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::pass::{Declared, PassState};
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

/// Deletes the children that this pass did not declare. One failure does not stop the rest.
pub(super) async fn undeclared(pass: &PassState) {
    let is_undeclared = |children: &Children, child: &Object| {
        !pass.progress.lock().declared.contains_key(&(children.cache.kind().qualified(), child.key.clone()))
    };
    delete_all(pass, disposable(pass, is_undeclared)).await;
}

/// Deletes the children that the garbage collector cannot know about, and names one that has not gone yet.
pub(super) async fn unreferenced(pass: &PassState) -> Option<String> {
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
        Some(first) if more > 0 => Err(first.with_suffix(&format!(" (and {more} more)"))),
        Some(first) => Err(first),
        None if progress.unfinished > 0 && outcome.waiting.is_none() => Err("an apply was cancelled".into()),
        None => Ok(()),
    }
}

/// The worst readiness among the declared children, naming the child.
pub(super) fn readiness(pass: &PassState) -> Readiness {
    let declared = std::mem::take(&mut pass.progress.lock().declared);
    let mut worst = Readiness::Ready;
    for ((_, key), Declared { children, object }) in declared {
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
