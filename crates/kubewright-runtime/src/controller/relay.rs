//! Runs the author's filters and mappers. Neither can lose work by failing: when in doubt, a pass runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedReceiver;

use super::queue::Queue;
use super::schedule::Cause;
use crate::cache::{Cache, Change, Object};
use crate::{Key, Trigger};

pub(crate) type Filter = Box<dyn Fn(&Object, &Object) -> Option<bool> + Send + Sync>;

pub(crate) async fn filter(
    mut changes: UnboundedReceiver<Change>,
    passes: Filter,
    pauses: Vec<String>,
    queue: Arc<Queue>,
) {
    // The pass loop itself acts on these.
    let vital = |object: &Object| {
        let mut meta = object.meta();
        meta.annotations.retain(|name, _| pauses.contains(name));
        (object.uid.clone(), object.terminating, meta.finalizers, meta.annotations)
    };
    while let Some(Change { key, old, new }) = changes.recv().await {
        let ignored = old.zip(new).is_some_and(|(old, new)| {
            vital(&old) == vital(&new)
                && matches!(catch_unwind(AssertUnwindSafe(|| passes(&old, &new))), Ok(Some(false)))
        });
        if !ignored {
            queue.wake(&key, Cause::Changed);
        }
    }
}

pub(crate) async fn map<K: DeserializeOwned>(
    mut changes: UnboundedReceiver<Change>,
    mapper: impl Fn(Option<&K>, Option<&K>) -> Vec<Key>,
    cache: Arc<Cache>,
    trigger: Trigger,
) {
    while let Some(change) = changes.recv().await {
        let [old, new] =
            [change.old, change.new].map(|object| object.map(|object| object.decode::<K>(cache.kind())).transpose());
        let keys = old
            .and_then(|old| Ok((old, new?)))
            .map(|(old, new)| catch_unwind(AssertUnwindSafe(|| mapper(old.as_ref(), new.as_ref()))));
        match keys {
            Ok(Ok(keys)) => keys
                .iter()
                .for_each(|key| trigger.queue.wake(key, Cause::Read(cache.kind_name.clone(), change.key.clone()))),
            failed => {
                let why = failed.err().map_or_else(|| "the mapper panicked".to_owned(), |error| error.to_string());
                tracing::warn!("waking every object, as {} {} cannot be mapped: {why}", cache.kind(), change.key);
                trigger.wake_all();
            }
        }
    }
}
