//! What a caller gives to the [`Writer`].

use std::sync::Arc;

use serde_json::Value;

use super::Writer;
use crate::model::{ApiError, ApplyHashes, Key, KindInfo, ManagerEntry, Object};
use crate::store::Dependent;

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
    /// A JSON merge patch.
    Patch(Value),
    /// A JSON merge patch of the status subresource.
    PatchStatus(Value),
    Delete(Dependents),
}

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy)]
pub(crate) enum Dependents {
    Deleted,
    /// The owner stays until they have gone.
    DeletedFirst,
    Orphaned,
}

/// Something that should become true of one object. It is asked again whenever the object turns out to have changed.
pub(crate) trait Intent: Send {
    /// What it does to the object, as in "cannot ... ConfigMap a".
    const VERB: &'static str;

    /// The write that this version needs, if it needs one.
    fn decide(&mut self, live: Option<&Object>) -> impl Future<Output = Result<Option<Write>, ApiError>> + Send;

    /// The write that was just decided has turned `before` into `after`. It is called only if there are both.
    fn changed(&self, _before: &Object, _after: &Object) {}

    /// The write that was just decided has succeeded. Returns true if it only prepared the object, so that there is
    /// more to decide. That must not go on for ever.
    fn goes_on(&mut self) -> bool {
        false
    }

    /// Someone else has written the object, and may have undone what earlier writes of this intent prepared.
    fn start_over(&mut self) {}

    /// Deals with a refusal that is no clash. Returning an object, or its absence, has the write decided again.
    fn recover(
        &mut self,
        refusal: ApiError,
        _live: Live,
        _writer: &mut Writer<'_>,
    ) -> impl Future<Output = Result<Live, ApiError>> + Send {
        async { Err(refusal) }
    }
}

/// How an intent ended, when it did not fail.
pub(crate) struct Conclusion {
    pub(crate) live: Live,
    /// False if no write was needed.
    pub(crate) was_written: bool,
}

/// Who makes a write.
#[derive(Clone, Copy)]
pub(crate) struct Signature<'a> {
    pub(crate) field_manager: &'a str,
    /// The Target whose pass is writing. It is not woken for its own write.
    pub(crate) dependent: Option<&'a Dependent>,
    pub(crate) witness: Option<&'a dyn Witness>,
    pub(crate) premise: Option<&'a dyn Premise>,
}

/// What a write was decided from, beside the object that it goes to.
pub(crate) trait Premise: Sync {
    /// Fails if that can no longer be trusted.
    fn check(&self, write: &Write) -> Result<(), ApiError>;
}

/// A write, as a [`Witness`] sees it.
pub(crate) struct Attempt<'a> {
    pub(crate) kind: &'a KindInfo,
    pub(crate) key: &'a Key,
    pub(crate) field_manager: &'a str,
    pub(crate) write: &'a Write,
    pub(crate) before: Option<&'a Object>,
}

/// Follows writes, to notice an object that is rewritten again and again. Of several writes by one [`Writer`], it sees
/// only the first.
pub(crate) trait Witness: Sync {
    /// Whether to leave this write, and the rest of its intent, for a later pass.
    fn postpones(&self, attempt: &Attempt<'_>) -> bool;

    /// Whether to read the object's managers before this write, which will take the disputed field away from them.
    fn wants_managers(&self, attempt: &Attempt<'_>) -> bool;

    /// The write changed the object. `managers` are there if they were asked for.
    fn changed(&self, attempt: &Attempt<'_>, after: Option<&Object>, managers: Option<&[ManagerEntry]>);
}
