//! Runs the author's filters and mappers. Neither can lose work by failing: when in doubt, a pass runs.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Wakeups;
use crate::model::{Cause, Key, KindInfo, Object, panics};
use crate::queue::Queue;
use crate::store::Change;

/// Whether the change from one version to another needs a pass. `None` if either cannot be decoded.
pub(crate) type Filter = Box<dyn Fn(&Object, &Object) -> Option<bool> + Send + Sync>;

/// Wakes each changed Target that the filter does not rule out.
pub(crate) async fn filter(
    mut changes: UnboundedReceiver<Change>,
    needs_pass: Filter,
    pause_annotations: Vec<String>,
    our_prefix: String,
    queue: Arc<Queue>,
) {
    while let Some(Change { key, old, new }) = changes.recv().await {
        if let (Some(old), Some(new)) = (old, new)
            && !concerns_the_runtime(&old, &new, &pause_annotations, &our_prefix)
            && panics::catch(|| needs_pass(&old, &new)) == Ok(Some(false))
        {
            continue;
        }
        queue.wake(&key, Cause::Changed);
    }
}

/// Whether something changed that the pass itself acts on, before it gets to the author's code.
fn concerns_the_runtime(old: &Object, new: &Object, pause_annotations: &[String], our_prefix: &str) -> bool {
    let old_meta = old.meta();
    let new_meta = new.meta();
    // A person removes a note, or gives a site up, by an annotation.
    let annotations = old_meta.annotations.keys().chain(new_meta.annotations.keys());
    let ours = annotations.filter(|name| name.starts_with(our_prefix));
    old.uid != new.uid
        || old.terminating != new.terminating
        || old_meta.finalizers != new_meta.finalizers
        || pause_annotations
            .iter()
            .chain(ours)
            .any(|name| old_meta.annotations.get(name) != new_meta.annotations.get(name))
}

/// Wakes the Targets that `mapper` names for each change to an object of this kind.
pub(crate) async fn map<K: DeserializeOwned>(
    mut changes: UnboundedReceiver<Change>,
    mapper: impl Fn(Option<&K>, Option<&K>) -> Vec<Key>,
    kind: KindInfo,
    wakeups: Wakeups,
) {
    while let Some(change) = changes.recv().await {
        let mapped = panics::catch(|| map_one(&change, &mapper, &kind));
        match mapped.unwrap_or_else(|panic| Err(format!("the mapper {panic}"))) {
            Ok(keys) => {
                for key in keys {
                    wakeups
                        .queue
                        .wake(&key, Cause::Read(kind.name.clone(), change.key.clone()));
                }
            }
            Err(why) => {
                tracing::warn!("waking every object, as {kind} {} cannot be mapped: {why}", change.key);
                wakeups.wake_all();
            }
        }
    }
}

fn map_one<K: DeserializeOwned>(
    change: &Change,
    mapper: impl Fn(Option<&K>, Option<&K>) -> Vec<Key>,
    kind: &KindInfo,
) -> Result<Vec<Key>, String> {
    let decode = |object: &Option<Arc<Object>>| {
        object
            .as_ref()
            .map(|object| object.decode::<K>(kind))
            .transpose()
            .map_err(|error| error.to_string())
    };
    let old = decode(&change.old)?;
    let new = decode(&change.new)?;
    Ok(mapper(old.as_ref(), new.as_ref()))
}
