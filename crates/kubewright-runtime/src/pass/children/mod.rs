//! A Target's children. No stranger's object is ever written, and no request is sent without a change.

mod apply;
mod claim;
pub(super) mod claims;
mod delete;
mod desired;
pub(super) mod drift;
mod marks;
mod once;
mod predecessor;
mod recreate;
mod refusal;
mod repair;
mod seen_specs;

use std::sync::{Arc, LazyLock};

use kube::core::ObjectMeta;
use serde_json::Value;

use self::apply::ApplyChild;
use self::delete::DeleteChild;
pub(crate) use self::delete::Proof;
use self::desired::Desired;
use self::marks::Marks;
use self::once::Once;
pub(crate) use self::predecessor::Predecessor;
pub(super) use self::refusal::Refusal;
pub(crate) use self::seen_specs::SeenSpecs;
use super::ledger::DeclaredChild;
use super::{PassContext, late, unchanged};
use crate::assignment::Shard;
use crate::cluster::{Dependents, Live};
use crate::model::{ApiError, Class, Key, KindInfo, Object, Owner, Readiness, Stage, Stamp};
use crate::store::Source;

pub(crate) type ReadinessRule = Box<dyn Fn(&Object) -> Readiness + Send + Sync>;

/// One `Owned` handle, without its Rust type. The methods of `OwnedOptions` say what each option means.
pub(crate) struct ChildKind {
    pub(crate) source: Arc<Source>,
    /// `None` unless the author has chosen.
    pub(crate) retain: Option<bool>,
    pub(crate) adopt: bool,
    pub(crate) recreate: bool,
    pub(crate) other_namespaces: bool,
    pub(crate) handed_over: Vec<String>,
    pub(crate) readiness: Option<ReadinessRule>,
    /// Set for a kind in a set of manifests.
    pub(crate) stage: Option<Stage>,
    /// Whether the children must outlast others, so that the garbage collector must not know of them.
    pub(crate) is_deleted_in_order: bool,
    /// Whether all Targets have the same children of this kind. Those are retained too.
    pub(crate) is_shared: bool,
    pub(crate) seen_specs: SeenSpecs,
}

static EVERY_TARGET: LazyLock<Key> = LazyLock::new(|| Key::new(None, Stamp::EVERY_TARGET));

/// How the author declared a child.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Apply,
    /// One of a batch. The author's code does not see its failure, so that does not hold up pruning.
    ApplyInBatch,
    CreateOnce,
    /// It is applied only if it exists.
    Update,
    /// It is applied only if its last apply had the same content, so that an edit is undone but no change begins.
    Repair,
}

impl Mode {
    fn creates(self) -> bool {
        !matches!(self, Self::Update | Self::Repair)
    }
}

/// A child as the author gave it.
pub(crate) struct Input<'a> {
    pub(crate) value: serde_json::Result<Value>,
    /// See [`ApplyHashes::input`](crate::model::ApplyHashes::input).
    pub(crate) hash: u64,
    /// The workflow step that declares it.
    pub(crate) step: Option<&'a str>,
    pub(crate) mode: Mode,
}

impl ChildKind {
    pub(crate) fn kind(&self) -> &KindInfo {
        &self.source.kind
    }

    /// Whether every child outlives the Target.
    pub(crate) fn retains_all(&self) -> bool {
        self.retain.unwrap_or_else(|| self.kind().holds_data())
    }

    /// Whether it can make Secrets once. Those may be the only way into the data on a claim.
    pub(crate) fn guards_secrets(&self) -> bool {
        self.kind().is_secret() && self.retain != Some(false)
    }

    /// Whether one child outlives the Target. A Secret that was made once still does after it has been rotated.
    fn retains(&self, pass: &PassContext, key: &Key, is_made_once: bool) -> bool {
        let was_retained = || {
            let live = pass.cache(&self.source).ok()?.peek(key)?;
            Some(live.meta().stamp(&pass.cluster().identity)?.uid.is_none())
        };
        self.retains_all() || (self.guards_secrets() && (is_made_once || was_retained() == Some(true)))
    }

    /// The Target, as this handle's children name it.
    pub(super) fn owner<'a>(&self, pass: &'a PassContext) -> Owner<'a> {
        let visit = self.kind().site.as_ref().and_then(|site| pass.visit(site));
        self.owner_with(pass.owner(), visit.map(|visit| visit.origin.as_str()))
    }

    /// The same, from the Target's plain form and the origin that it has at the handle's site.
    pub(crate) fn owner_with<'a>(&self, plain: Owner<'a>, origin: Option<&'a str>) -> Owner<'a> {
        Owner {
            key: if self.is_shared { &EVERY_TARGET } else { plain.key },
            origin,
            withholds_references: self.is_deleted_in_order || self.kind().site.is_some(),
            ..plain
        }
    }

    /// The shard whose label the children have.
    fn shard<'a>(&self, pass: &'a PassContext) -> Option<&'a Shard> {
        if self.source.is_unsharded {
            None
        } else {
            pass.runner.shard.as_ref()
        }
    }

    fn is_in_shard(&self, pass: &PassContext, child: &Object) -> bool {
        self.shard(pass).is_none_or(|shard| shard.holds(child))
    }

    /// The value of the children's slot label.
    fn slot(&self, pass: &PassContext) -> Option<String> {
        if self.source.is_unsharded {
            return None;
        }
        Some(pass.tenure.as_ref()?.slot.to_string())
    }

    /// Declares the child of this name, if the input that has this hash is already known to change nothing in it. This
    /// spares most applies from building a body and decoding the child.
    pub(crate) fn keep_if_unchanged(
        self: &Arc<Self>,
        pass: &PassContext,
        metadata: &ObjectMeta,
        input_hash: u64,
        step: Option<&str>,
        mode: Mode,
    ) -> Option<Arc<Object>> {
        if Once::may_apply_to(self, mode) {
            return None;
        }
        let namespace = self
            .kind()
            .scope(metadata.namespace.as_deref().or(pass.key().namespace()));
        let live = pass
            .cache(&self.source)
            .ok()?
            .peek(&Key::new(namespace, metadata.name.as_deref()?))?;
        let hashes = unchanged::checked_hashes(&live)?;
        if hashes.input != input_hash || !pass.ledger.declare_value(self.kind().id(&live.key), hashes.body) {
            return None;
        }
        pass.runner.stats.applies_skipped.inc();
        self.declare(pass, &live.key, Some(live.clone()), step);
        Some(live)
    }

    /// Declares a child without writing it. `is_made_once` says that it stands for an `ensure`.
    pub(crate) fn keep(
        self: &Arc<Self>,
        pass: &PassContext,
        child: Arc<Object>,
        step: Option<&str>,
        is_made_once: bool,
    ) {
        if is_made_once
            && let Some(once) = Once::of(
                pass,
                self,
                &child.key,
                Mode::CreateOnce,
                &child.part().unwrap_or_default(),
            )
        {
            once.note_later(&child);
        }
        let id = self.kind().id(&child.key);
        let child = DeclaredChild {
            handle: self.clone(),
            is_retained: self.retains(pass, &child.key, is_made_once),
            object: Some(child),
            step: step.map(str::to_owned),
            is_only_kept: true,
        };
        pass.ledger.declare_child(id, child);
    }

    fn declare(self: &Arc<Self>, pass: &PassContext, key: &Key, object: Live, step: Option<&str>) {
        let child = DeclaredChild {
            handle: self.clone(),
            object,
            step: step.map(str::to_owned),
            is_only_kept: false,
            is_retained: false,
        };
        pass.ledger.declare_child(self.kind().id(key), child);
        if self.is_shared {
            // Its marks name no Target, so it is this read that has a change wake the Target. A failure is the write's too.
            let _ = pass.read_object(&self.source, key);
        }
    }

    /// Declares a child, and writes it if it needs that. Only with a mode that does not create can the result be `None`.
    pub(crate) async fn write(self: &Arc<Self>, pass: &PassContext, input: Input<'_>) -> Result<Live, ApiError> {
        let underway = pass.ledger.begin();
        let mode = input.mode;
        let named = input
            .value
            .as_ref()
            .ok()
            .and_then(|value| desired::named_key(value, self, pass));
        let Some(key) = named else {
            // It is not known which child was meant, so pruning might delete that very one.
            let error = desired::unnamed(&input, self);
            underway.fail(&error);
            return Err(error);
        };
        let result = self.declare_and_apply(pass, key, input).await;
        match &result {
            Ok(_) => underway.succeed(),
            Err(error) if mode == Mode::ApplyInBatch && error.class != Class::Misuse => underway.fail_alone(error),
            Err(error) => underway.fail(error),
        }
        result
    }

    /// The child is declared first, so that no failure of its write can have it pruned.
    async fn declare_and_apply(
        self: &Arc<Self>,
        pass: &PassContext,
        key: Key,
        input: Input<'_>,
    ) -> Result<Live, ApiError> {
        let (kind, step) = (self.kind(), input.step);
        self.declare(pass, &key, None, step);
        let desired = Desired::new(pass, self, key.clone(), input)?;
        if !pass.ledger.declare_value(kind.id(&key), desired.hashes.body) {
            let fix = "declare it once, or give each of the two a name of its own";
            let message = format!("{kind} {key} is declared twice in one pass, with different values or steps; {fix}");
            return Err(ApiError::new(Class::Misuse, message));
        }
        let live = self.apply(pass, &desired, step).await?;
        if live.is_none() {
            pass.ledger.forget_value(&kind.id(&key));
        }
        self.declare(pass, &key, live.clone(), step);
        Ok(live)
    }

    async fn apply(&self, pass: &PassContext, desired: &Desired, step: Option<&str>) -> Result<Live, ApiError> {
        let kind = self.kind();
        let key = &desired.key;
        let once = Once::of(pass, self, key, desired.mode, &desired.body);
        let was_made = once.as_ref().is_some_and(Once::was_made);
        let mut cached = pass.cache(&self.source)?.get(key)?;
        // A child that has lost its label is in no cache, and no attempt to create it will show that it is there.
        if cached.is_none() && (desired.mode == Mode::Update || was_made) {
            cached = pass.writer(kind, key)?.refresh(None).await?;
        }
        let marks = Marks {
            pass,
            handle: self,
            step,
            is_retained: desired.is_retained,
            is_applied: desired.mode != Mode::CreateOnce,
        };
        let mut intent = ApplyChild::new(marks, desired, desired.mode.creates() && !was_made);
        let is_new = cached.is_none();
        let creation = (is_new && kind.site.is_some()).then(|| late::Creation::begin(pass));
        let conclusion = pass.writer(kind, key)?.carry_out(&mut intent, cached).await;
        if let Some(creation) = creation {
            creation.end(conclusion.as_ref().err());
        }
        let conclusion = conclusion?;
        if conclusion.was_written {
            tracing::debug!(child = %key, "applied {kind}");
        }
        match (conclusion.live, once) {
            (Some(live), Some(once)) if is_new => once.note_now(&live).await.map(|()| Some(live)),
            (Some(live), once) => {
                once.inspect(|once| once.note_later(&live));
                Ok(Some(live))
            }
            (None, _) if !desired.mode.creates() => Ok(None),
            (None, Some(once)) if was_made => once.in_place_of(desired.marked_body(pass, self)).map(Some),
            // Its creation was held back. An error would keep the author's code from its other children.
            (None, _) if !conclusion.was_written => pass.cluster().parse(kind, &desired.body.to_string()).map(Some),
            (None, _) => Err(ApiError::new(Class::Refused(404), format!("{kind} {key} has gone"))),
        }
    }

    /// Marks a child that the predecessor made.
    pub(super) async fn take_over(&self, pass: &PassContext, child: Arc<Object>) -> Result<(), ApiError> {
        let marks = Marks {
            pass,
            handle: self,
            step: None,
            is_retained: self.retains_all(),
            is_applied: false,
        };
        marks.put_on(child).await.map(drop)
    }

    /// Deletes a child unless it stops being ours first. Returns what is still there.
    pub(crate) async fn delete(
        &self,
        pass: &PassContext,
        child: Arc<Object>,
        proof: Proof,
        dependents: Dependents,
    ) -> Result<Live, ApiError> {
        // The child is about to stop being the Target's, which is all that a cleanup can wait for.
        if pass.is_orphaning() {
            return Ok(None);
        }
        let key = child.key.clone();
        if proof == Proof::Name {
            pass.ledger.forget_value(&self.kind().id(&key));
            // The author's code has asked for this, so it may make the child again.
            if let Some(once) = Once::of(pass, self, &key, Mode::CreateOnce, &child.part().unwrap_or_default()) {
                once.forget().await?;
            }
        }
        DeleteChild {
            pass,
            handle: self,
            proof,
            dependents,
        }
        .through(&mut pass.writer(self.kind(), &key)?, child)
        .await
    }

    /// A remark about a child, with its name in front.
    pub(crate) fn name_with(&self, child: &Object, remark: &str) -> String {
        let kind = self.kind();
        format!("{kind} {}{}: {remark}", child.key.name(), kind.whereabouts())
    }

    pub(crate) fn readiness_of(&self, child: &Object) -> Readiness {
        match &self.readiness {
            Some(rule) if !child.terminating => rule(child),
            _ => Readiness::of(self.kind(), child, self.seen_specs.first_with_spec_of(child)),
        }
    }
}

/// Puts back the marks of the children that the pass kept without writing them. Failures go into the ledger.
pub(super) async fn take_back_kept(pass: &PassContext) {
    for DeclaredChild {
        handle,
        object,
        step,
        is_retained,
        ..
    } in pass.ledger.kept_children()
    {
        let marks = Marks {
            pass,
            handle: &handle,
            step: step.as_deref(),
            is_retained,
            is_applied: false,
        };
        // Boxing keeps this rare and large future out of every other pass.
        if let Some(child) = object
            && let Err(error) = Box::pin(marks.put_on(child)).await
        {
            pass.ledger.fail(error);
        }
    }
}

/// The worst readiness among the children that one workflow step declared, or with `None`, that were declared outside
/// any step. A step's own ready check has the last word on its children, so they are not judged again.
pub(crate) fn worst_readiness(pass: &PassContext, step: Option<&str>) -> Readiness {
    let mut worst = Readiness::Ready;
    for DeclaredChild { handle, object, .. } in pass.ledger.children().iter().filter(|it| it.step.as_deref() == step) {
        let Some(child) = object else { continue };
        let named = |why: String| handle.name_with(child, &why);
        match handle.readiness_of(child) {
            Readiness::Failed(why) => return Readiness::Failed(named(why)),
            Readiness::Progressing(why) if worst == Readiness::Ready => worst = Readiness::Progressing(named(why)),
            Readiness::Progressing(_) | Readiness::Ready => {}
        }
    }
    worst
}
