//! What a pass on demand did, for `plan` and the unit-test harness.

use std::sync::Arc;

use kube::core::ApiResource;
use parking_lot::Mutex;
use serde_json::Value;

use super::Key;

/// One thing that a pass did, or would have done.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "it is not public API")]
pub enum Effect {
    /// An object was created, changed or deleted. `None` is an absent object.
    Write {
        kind: ApiResource,
        key: Key,
        /// Empty at home, and otherwise words to follow the object's name.
        site_suffix: String,
        before: Option<Value>,
        after: Option<Value>,
    },
    /// A write through `Direct`.
    Request {
        /// The method and the path.
        line: String,
        /// The RBAC verb.
        verb: &'static str,
        /// With its group and its subresource, as in `pods/eviction` or `jobs.batch`.
        resource: String,
    },
    /// A write to a system outside the cluster. The first line of its description names it.
    Outside { description: String, deletes: bool },
    /// An Event, which was not sent.
    Event { reason: String, note: String },
    /// An action of this name, which was not started.
    Action(String),
    /// The cleanup for this finalizer, which was not run.
    Cleanup(String),
}

/// An extension of the request that creates a child for `ensure`. It tells a test that nobody keeps that child's fields
/// as they are declared.
#[derive(Clone, Copy, Debug)]
pub struct CreatedOnce;

/// A list of effects. Clones add to the same one.
#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<Effect>>>);

impl Journal {
    pub(crate) fn note(&self, effect: Effect) {
        self.0.lock().push(effect);
    }

    /// The effects since the last call.
    pub(crate) fn take(&self) -> Vec<Effect> {
        std::mem::take(&mut self.0.lock())
    }
}
