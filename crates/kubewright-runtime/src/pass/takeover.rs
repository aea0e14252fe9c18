//! Finds the children that an earlier operator made, and gives them our marks.
//!
//! They lack our label, so no cache has them. One that the author still declares would be found by its name, but the
//! others must be found here to be pruned. Each kind is listed once, for all Targets.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::core::params::ListParams;
use parking_lot::Mutex;

use crate::model::{ApiError, Key, Object, Result};
use crate::pass::children::marks::Marks;
use crate::pass::decide::steps::Declarer;
use crate::pass::state::{ChildKind, PassContext};
use crate::transport::Pager;

#[derive(Default)]
pub(crate) struct Takeover {
    /// The kinds that have been listed, each with its namespace or with `None` for all. The lock is held while one is.
    listed: tokio::sync::Mutex<BTreeSet<(String, Option<String>)>>,
    /// What has yet to be marked, by the uid of the Target that controls it.
    waiting: Mutex<HashMap<String, Vec<Inherited>>>,
}

#[derive(Clone)]
struct Inherited {
    handle: Arc<ChildKind>,
    key: Key,
}

/// Marks the children that the predecessor made for this pass's Target.
pub(crate) async fn mark_children(pass: &PassContext, takeover: &Takeover) -> Result<(), ApiError> {
    list_once(pass, takeover).await?;
    let waiting = &takeover.waiting;
    let inherited = waiting.lock().get(&*pass.target.uid).cloned().unwrap_or_default();
    for Inherited { handle, key } in inherited {
        // A listing has only the metadata, and may be old by now.
        if let Some(child) = pass.cluster().fetch(handle.kind(), &key).await?
            && pass.owner().controls(&key, &child.meta())
        {
            let marks = Marks {
                pass,
                handle: &handle,
                declarer: &Declarer::Unknown,
                // Nothing says whether a Secret was made once, and so opens a claim.
                is_retained: handle.retains_all() || handle.guards_secrets(),
                is_applied: false,
            };
            marks.put_on(child).await?;
        }
    }
    waiting.lock().remove(&*pass.target.uid);
    Ok(())
}

/// Lists each place where this Target can have children, unless an earlier pass has.
async fn list_once(pass: &PassContext, takeover: &Takeover) -> Result<(), ApiError> {
    let mut listed = takeover.listed.lock().await;
    let mut caches: Vec<_> = pass.controller.child_caches().collect();
    // Nothing says which of two handles of a kind a child would belong to, so the one that never deletes comes first.
    caches.sort_by_key(|(handle, _)| !handle.retains_all());
    let home = pass.key().namespace();
    for (handle, cache) in caches.into_iter().filter(|(_, cache)| cache.is_served()) {
        let partitions = match home {
            Some(home) => Vec::from_iter(cache.partition_of(home)),
            None => cache.partitions(),
        };
        for partition in partitions {
            let namespace = partition.as_deref();
            let place = (handle.kind().qualified.to_string(), namespace.map(str::to_owned));
            if listed.contains(&place) {
                continue;
            }
            let found = list(pass, handle, namespace).await?;
            let mut waiting = takeover.waiting.lock();
            for (uid, key) in found {
                let handle = handle.clone();
                waiting.entry(uid).or_default().push(Inherited { handle, key });
            }
            listed.insert(place);
        }
    }
    Ok(())
}

/// The predecessor's children of one kind, each with the uid of its Target.
async fn list(pass: &PassContext, handle: &ChildKind, namespace: Option<&str>) -> Result<Vec<(String, Key)>, ApiError> {
    let cluster = pass.cluster();
    let not_ours = format!("{}!={}", cluster.identity.label, cluster.identity.name);
    let mut pager = Pager::new(ListParams::default().labels(&not_ours));
    let mut found = Vec::new();
    loop {
        let (page, has_more) = cluster.list_metadata(handle.kind(), namespace, &mut pager).await?;
        found.extend(
            page.iter()
                .filter_map(|child| Some((target_of(pass, child)?, child.key.clone()))),
        );
        if !has_more {
            return Ok(found);
        }
    }
}

/// The uid of the Target that the predecessor made `child` for, if it did.
fn target_of(pass: &PassContext, child: &Object) -> Option<String> {
    let references = child.meta().owner_references;
    let controller = references.into_iter().find(|it| it.controller == Some(true))?;
    let is_inherited = controller.kind == pass.controller.kind().api.kind
        && pass.definition().rules.predecessor.holds_fields_of(child);
    is_inherited.then_some(controller.uid)
}
