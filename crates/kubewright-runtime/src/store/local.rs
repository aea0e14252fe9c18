//! Targets that no cluster stores. They are given the shape of objects, so that the queue and the pass need no second
//! path for them.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Cache;
use crate::model::{Identity, Key, Object, stable_hash};

/// The ID is all that tells one such Target from another, so they all have this uid.
const UID: &str = "local";

impl Cache {
    /// Replaces the contents by these IDs and items. An item's version is its hash, so only a changed one wakes. `began` is
    /// when their listing did.
    pub(crate) fn fill(&self, items: Vec<(String, Value)>, began: Instant, identity: &Identity) {
        let mut objects = Vec::new();
        for (id, mut item) in items {
            let version = format!("h{:x}", stable_hash(&mut item));
            let object = json!({"metadata": {"name": id, "uid": UID, "resourceVersion": version}, "item": item});
            if let Ok(object) = Object::parse(&object.to_string(), identity) {
                objects.push(self.index(object));
            }
        }
        self.update(&None, |store| {
            store.watch_status.list_began = Some(began);
            store.begin_list();
            for object in objects {
                store.listed(object);
            }
            store.end_list()
        });
    }
}

/// What stands in for an item that a listing no longer has: a terminating Target, held by `finalizer`.
pub(crate) fn departed(key: &Key, finalizer: &str, identity: &Identity) -> Option<Arc<Object>> {
    // No item has a namespace.
    if key.namespace().is_some() {
        return None;
    }
    let metadata = json!({
        "name": key.name(),
        "uid": UID,
        "resourceVersion": "gone",
        "deletionTimestamp": "1970-01-01T00:00:00Z",
        "finalizers": [finalizer],
    });
    Object::parse(&json!({"metadata": metadata}).to_string(), identity)
        .ok()
        .map(Arc::new)
}
