//! Where a handle's `apply`, `ensure` and `keep` arrive. Each enters the child in the ledger, so that it is not pruned.

use std::sync::Arc;

use kube::core::ObjectMeta;

use super::desired::{ApplyMode, Desired, Input};
use super::marks::Marks;
use super::once::Once;
use super::restarts::Update;
use super::{apply, desired, held};
use crate::cluster::Live;
use crate::model::{ApiError, ErrorClass, Key, Object, Result};
use crate::pass::decide::steps::Declarer;
use crate::pass::decide::unchanged;
use crate::pass::state::{ChildKind, DeclaredChild, PassContext};

/// One handle, as one part of the author's code uses it in one pass.
#[derive(Clone, Copy)]
pub(crate) struct Children<'a> {
    pub(crate) pass: &'a PassContext,
    pub(crate) handle: &'a Arc<ChildKind>,
    pub(crate) declarer: &'a Declarer,
}

impl<'a> Children<'a> {
    /// Declares the child of this name, if the input that has this hash is already known to change nothing in it. This
    /// spares most applies from building a body and decoding the child.
    pub(crate) fn keep_if_unchanged(
        self,
        metadata: &ObjectMeta,
        input_hash: u64,
        mode: ApplyMode,
    ) -> Option<Arc<Object>> {
        let Self { pass, handle, .. } = self;
        if Once::may_apply_to(handle, mode) {
            return None;
        }
        let namespace = handle
            .kind()
            .scope(metadata.namespace.as_deref().or(pass.key().namespace()));
        let key = Key::new(namespace, metadata.name.as_deref()?);
        let live = pass.cache(&handle.source).ok()?.peek(&key)?;
        // A webhook that dropped the owner's name from the last apply may have been mended since.
        let hashes = unchanged::checked_hashes(&live).filter(|_| live.owner.is_some() || handle.is_shared)?;
        if hashes.input != input_hash || !pass.ledger.declare_value(handle.kind().id(&key), hashes.body) {
            return None;
        }
        pass.controller.stats.applies_skipped.inc();
        live.mask_if_secret(handle.kind());
        self.enter(&key, Some(live.clone()), None);
        Some(live)
    }

    /// Declares a child without writing it. `is_made_once` says that it stands for an `ensure`.
    pub(crate) fn keep(self, child: Arc<Object>, is_made_once: bool) {
        if is_made_once && let Some(once) = Once::of_live(self.pass, self.handle, &child) {
            once.note_later(&child);
        }
        let is_retained = self.retains(&child.key, is_made_once);
        self.enter(&child.key, Some(child.clone()), Some(is_retained));
    }

    /// Declares a child, and writes it if it needs that. Whether the result can be `None` depends on the mode.
    pub(crate) async fn write(self, input: Input) -> Result<Live, ApiError> {
        let pending = self.pass.ledger.begin();
        let mode = input.mode;
        let key = match desired::key(&input, self.handle.kind(), self.pass.key()) {
            Ok(key) => key,
            // It is not known which child was meant, so pruning might delete that very one.
            Err(error) => {
                pending.fail(&error);
                return Err(error);
            }
        };
        let result = self.enter_and_apply(&key, input).await;
        match &result {
            Ok(_) => pending.succeed(),
            Err(error) if mode == ApplyMode::ApplyInBatch && error.class != ErrorClass::Misuse => {
                pending.fail_alone(error)
            }
            Err(error) => pending.fail(error),
        }
        result
    }

    /// The child is entered first, so that no failure of its write can have it pruned.
    async fn enter_and_apply(self, key: &Key, input: Input) -> Result<Live, ApiError> {
        let (ledger, kind) = (&self.pass.ledger, self.handle.kind());
        self.enter(key, None, None);
        let is_made_once = input.mode == ApplyMode::CreateOnce;
        let marks = self.marks(self.retains(key, is_made_once), !is_made_once);
        let desired = Desired::new(marks, key.clone(), input)?;
        if !ledger.declare_value(kind.id(key), desired.hashes.body) {
            let fix = "declare it in one place, or give each of the two a name of its own";
            let message = format!("{kind} {key} is declared twice in one pass, and not alike; {fix}");
            return Err(ApiError::new(ErrorClass::Misuse, message));
        }
        let live = match Update::of(marks, &desired) {
            // Boxing keeps this rare and large future out of every other apply.
            Some(update) => Box::pin(self.update_in_its_turn(marks, &desired, update)).await?,
            None => apply::apply(marks, &desired).await?,
        };
        if live.is_none() {
            ledger.forget_value(&kind.id(key));
        }
        self.enter(key, live.clone(), None);
        Ok(live)
    }

    async fn update_in_its_turn(
        self,
        marks: Marks<'_>,
        desired: &Desired,
        update: Update<'_>,
    ) -> Result<Live, ApiError> {
        let Some(was) = update.hold().await? else {
            return apply::apply(marks, desired).await;
        };
        // The old pods may need children that the new build no longer declares.
        self.pass.ledger.stop_pruning();
        match held::repair(marks, desired, update.live, &was).await? {
            Some(live) => Ok(Some(live)),
            None => apply::apply(marks, desired).await,
        }
    }

    fn enter(self, key: &Key, object: Live, kept_as_retained: Option<bool>) {
        let Self { pass, handle, declarer } = self;
        let child = DeclaredChild {
            handle: handle.clone(),
            object,
            declarer: declarer.clone(),
            kept_as_retained,
        };
        pass.ledger.declare_child(handle.kind().id(key), child);
        if handle.is_shared {
            // Its marks name no Target, so it is this read that has a change wake the Target. A failure is the write's too.
            let _ = pass.read_object(&handle.source, key);
        }
    }

    /// Whether one child outlives the Target. A Secret that was made once still does after it has been rotated.
    fn retains(self, key: &Key, is_made_once: bool) -> bool {
        let Self { pass, handle, .. } = self;
        let was_retained = || {
            let live = pass.cache(&handle.source).ok()?.peek(key)?;
            Some(live.meta().owner_annotation(&pass.cluster().identity)?.uid.is_none())
        };
        handle.retains_all() || (handle.guards_secrets() && (is_made_once || was_retained() == Some(true)))
    }

    fn marks(self, is_retained: bool, is_applied: bool) -> Marks<'a> {
        Marks {
            pass: self.pass,
            handle: self.handle,
            declarer: self.declarer,
            is_retained,
            is_applied,
        }
    }
}

/// Puts back the marks of the children that the pass kept without writing them. Failures go into the ledger.
pub(crate) async fn take_back_kept(pass: &PassContext) {
    for child in pass.ledger.kept_children() {
        let (handle, declarer) = (&child.handle, &child.declarer);
        let marks = Children { pass, handle, declarer }.marks(child.kept_as_retained == Some(true), false);
        // Boxing keeps this rare and large future out of every other pass.
        if let Some(object) = child.object.clone()
            && let Err(error) = Box::pin(marks.put_on(object)).await
        {
            pass.ledger.fail(error);
        }
    }
}
