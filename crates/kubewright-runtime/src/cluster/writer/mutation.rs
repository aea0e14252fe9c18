//! The values that a caller and the `Writer` exchange.

use kube::api::PropagationPolicy;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use crate::model::{ApiError, ApplyHashes, Key, KindInfo, ManagerEntry, Object};
use crate::store::ReconcileRequest;

/// An object as it was last seen, or `None` if it is absent.
pub(crate) type Live = Option<Arc<Object>>;

/// One request. The writer adds the guard, so that it succeeds only on the version that it was decided for.
pub(crate) enum Write {
    /// A server-side apply. The stored object remembers `hashes`.
    Apply {
        body: Value,
        force: bool,
        /// Whether the object is only created, and not kept as it is declared.
        is_once: bool,
        hashes: ApplyHashes,
    },
    /// A plain creation. Unlike an apply, it does not say that we want the fields.
    Create(Value),
    /// A JSON merge patch.
    Patch(Value),
    /// A JSON merge patch of the status subresource.
    PatchStatus(Value),
    Delete(PropagationPolicy),
}

/// What is left of a mutation after one of its writes.
pub(crate) enum Remaining {
    Nothing,
    Changes,
    /// An apply that changes only `managedFields`.
    FieldOwnership,
}

/// How a mutation ended, when it did not fail.
pub(crate) struct MutationResult {
    pub(crate) live: Live,
    /// False if no write was needed.
    pub(crate) was_written: bool,
}

/// Who makes a write.
#[derive(Clone, Copy)]
pub(crate) struct WriteOptions<'a> {
    pub(crate) field_manager: &'a str,
    /// The Target whose pass is writing. It is not woken for its own write.
    pub(crate) request: Option<&'a ReconcileRequest>,
    /// Whether it sets `Fields`, as other Targets may do on the same object.
    pub(crate) sets_fields: bool,
    pub(crate) observer: Option<&'a dyn WriteObserver>,
    pub(crate) guard: Option<&'a dyn WriteGuard>,
    /// Whether it is the runtime's own, such as a status. A plan works its result out, and needs no right to it.
    pub(crate) is_bookkeeping: bool,
}

impl<'a> WriteOptions<'a> {
    /// For a write that is no pass's.
    pub(crate) fn new(field_manager: &'a str) -> Self {
        Self {
            field_manager,
            request: None,
            sets_fields: false,
            observer: None,
            guard: None,
            is_bookkeeping: false,
        }
    }
}

/// The pass that a write is part of. It knows what the write was decided from, beside the object that it goes to.
pub(crate) trait WriteGuard: Sync {
    /// What has to be stored before this write, if anything has.
    fn prerequisite(&self, write: &Write) -> Option<BoxFuture<'_, Result<(), ApiError>>>;

    /// Fails if that can no longer be trusted.
    fn check(&self, write: &Write) -> Result<(), ApiError>;

    /// The request for a write is about to be sent.
    fn begins(&self, kind: &KindInfo, key: &Key);

    /// It has been answered, or has failed.
    fn ends(&self, kind: &KindInfo, key: &Key);
}

/// A write, as a [`WriteObserver`] sees it.
pub(crate) struct WriteAttempt<'a> {
    pub(crate) kind: &'a KindInfo,
    pub(crate) key: &'a Key,
    pub(crate) field_manager: &'a str,
    pub(crate) write: &'a Write,
    pub(crate) before: Option<&'a Object>,
}

/// Follows writes, to notice an object that is rewritten again and again. Of several writes by one `Writer`, it sees
/// only the first.
pub(crate) trait WriteObserver: Sync {
    /// Whether to leave this write, and the rest of its mutation, for a later pass.
    fn postpones(&self, attempt: &WriteAttempt<'_>) -> bool;

    /// Whether to read the object's managers before this write, which will take the disputed field away from them.
    fn wants_managers(&self, attempt: &WriteAttempt<'_>) -> bool;

    /// The write changed the object. `managers` are there if they were asked for.
    fn changed(&self, attempt: &WriteAttempt<'_>, after: Option<&Object>, managers: Option<&[ManagerEntry]>);
}
