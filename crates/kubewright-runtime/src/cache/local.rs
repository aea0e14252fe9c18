//! Targets that no cluster stores, dressed as objects.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Cache, Object};
use crate::apply::desired::hash;
use crate::identity::Identity;
use crate::key::Key;

/// The ID is all that tells one such Target from another, so they all have this uid.
const UID: &str = "local";

impl Cache {
    /// Replaces the contents by these IDs and items. An item's version is its hash, so only a changed one wakes.
    pub(crate) fn fill(&self, items: Vec<(String, Value)>, identity: &Identity) {
        let objects = items.into_iter().filter_map(|(id, mut item)| {
            let metadata = json!({"name": id, "uid": UID, "resourceVersion": format!("h{:x}", hash(&mut item))});
            Object::parse(&json!({"metadata": metadata, "item": item}).to_string(), identity).ok()
        });
        let objects: Vec<Object> = objects.collect();
        self.update(&None, |view| {
            view.begin_list();
            objects.into_iter().for_each(|object| view.listed(Arc::new(object)));
            view.end_list()
        });
    }
}

/// What stands in for an item that a listing no longer has: a terminating Target, held by `finalizer`.
pub(crate) fn departed(key: &Key, finalizer: &str, identity: &Identity) -> Option<Arc<Object>> {
    let metadata = json!({
        "name": key.name(),
        "uid": UID,
        "resourceVersion": "gone",
        "deletionTimestamp": "1970-01-01T00:00:00Z",
        "finalizers": [finalizer],
    });
    Object::parse(&json!({"metadata": metadata}).to_string(), identity)
        .ok()
        .filter(|object| object.key == *key)
        .map(Arc::new)
}
