//! Which writes a declared child needs, and in which order.

use kube::api::PropagationPolicy;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::claims::Claims;
use super::delete::{DeleteChild, Proof};
use super::desired::{ApplyMode, Desired};
use super::marks::Marks;
use super::once::{self, Once};
use super::repair::Repair;
use super::replaced::Replaced;
use super::{late, ownership, refusal, repair};
use crate::cluster::events::Severity;
use crate::cluster::{Live, Mutation, Remaining, Write, Writer};
use crate::model::{ApiError, ErrorClass, Meta, Object, Result};
use crate::pass::decide::drift::Drift;
use crate::pass::decide::{drift, recreate, unchanged};
use crate::pass::state::{ChildKind, PassContext};
use crate::pass::target::confirm;
use crate::pass::writes;

/// A stranger is in no cache, so no watch tells when it goes.
const STRANGER_POLL: Duration = Duration::from_secs(60);

/// Writes a child if it needs that. The result is `None` only if the mode does not create it, or leaves it to a stranger.
pub(crate) async fn apply(marks: Marks<'_>, desired: &Desired) -> Result<Live, ApiError> {
    let Marks { pass, handle, .. } = marks;
    let (kind, key) = (handle.kind(), &desired.key);
    let once = Once::of(pass, handle, key, desired.mode, &desired.body);
    let was_made = once.as_ref().is_some_and(Once::was_made);
    let mut writer = writes::writer(pass, kind, key)?;
    let mut cached = pass.cache(&handle.source)?.get(key)?;
    let may_be_made = once
        .as_ref()
        .filter(|_| cached.is_none())
        .map_or(Ok(()), Once::require_no_old_claim);
    // A child that has lost its label is in no cache, and no attempt to create it will show that it is there.
    let may_be_left = matches!(desired.mode, ApplyMode::Update | ApplyMode::UnlessTaken);
    if cached.is_none() && (may_be_left || was_made || may_be_made.is_err()) {
        cached = writer.refresh(None).await?;
    }
    if cached.is_none() {
        may_be_made?;
    }
    let is_new = cached.is_none();
    let mut mutation = ApplyChild::new(marks, desired, desired.mode.creates() && !was_made);
    let mutated = match late::track(pass, is_new, writer.mutate(&mut mutation, cached)).await {
        Err(error) if error.class == ErrorClass::NotOwned && desired.mode == ApplyMode::UnlessTaken => {
            pass.recheck_within(STRANGER_POLL);
            return Ok(None);
        }
        mutated => mutated?,
    };
    if let Some((replaced, live)) = mutation.replaced.as_ref().zip(mutated.live.as_ref())
        && live.uid != replaced.object.uid
    {
        Box::pin(Replaced::discard(pass, handle, key)).await?;
    }
    if mutated.was_written {
        tracing::debug!(child = %key, "applied {kind}");
    }
    match (mutated.live, once) {
        (Some(live), Some(once)) if is_new => once.note_now(&live).await.map(|()| Some(live)),
        (Some(live), once) => {
            once.inspect(|once| once.note_later(&live));
            Ok(Some(live))
        }
        (None, _) if !desired.mode.creates() => Ok(None),
        (None, Some(once)) if was_made => once.in_place_of(mutation.body(None)).map(Some),
        // Its creation was held back. An error would keep the author's code from its other children.
        (None, _) if !mutated.was_written => pass.cluster().parse(kind, &desired.body.to_string()).map(Some),
        (None, _) => Err(ApiError::new(
            ErrorClass::Refused(404),
            format!("{kind} {key} has gone"),
        )),
    }
}

struct ApplyChild<'a> {
    pass: &'a PassContext,
    handle: &'a ChildKind,
    desired: &'a Desired,
    marks: Marks<'a>,
    /// The kind of the write that was decided last.
    decided: WriteKind,
    /// The latest kind whose write has succeeded.
    done: Option<WriteKind>,
    /// What to send next, for the version that was just refused.
    repair: Option<Repair>,
    may_create: bool,
    /// The `replicas` of the child that was deleted to make room for this one.
    former_replicas: Value,
    /// All of that child, if it was a workload.
    replaced: Option<Replaced>,
    succession: Succession,
}

/// How far a new workload has got in taking the place of the `replaced` one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Succession {
    NotBegun,
    /// It exists, but the fields that others added are not theirs yet. After a crash it stays so, like a restored one.
    Created,
    Over,
}

/// Leaving it out would scale a workload to 1, so it is always handed over.
const REPLICAS: &str = "spec.replicas";

/// A child that nobody else has touched needs only the last of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WriteKind {
    /// A replaced workload is created again, with what is declared now and what others had added.
    Successor,
    /// A patch gives each of its fields back to its manager.
    Managers,
    /// A patch puts lost marks back. It comes first, so the child is ours again even if its apply is refused.
    Mark,
    /// A patch removes what an apply would leave. It sets the new values too, so pods restart once at most.
    Tidy,
    /// A patch that also removes what is in the way of the apply.
    Repair,
    Apply,
}

impl<'a> ApplyChild<'a> {
    fn new(marks: Marks<'a>, desired: &'a Desired, may_create: bool) -> Self {
        Self {
            pass: marks.pass,
            handle: marks.handle,
            desired,
            marks,
            decided: WriteKind::Apply,
            done: None,
            repair: None,
            may_create,
            former_replicas: Value::Null,
            replaced: None,
            succession: Succession::NotBegun,
        }
    }

    fn body(&self, live: Option<&Object>) -> Value {
        let mut body = self.marks.complete(&self.desired.key, &self.desired.body);
        self.add_first_values(&mut body, live);
        if !self.former_replicas.is_null()
            && let Some(Value::Object(spec)) = body.get_mut("spec")
        {
            spec.entry("replicas").or_insert(self.former_replicas.clone());
        }
        body
    }

    fn add_first_values(&self, body: &mut Value, live: Option<&Object>) {
        let first_values = &self.desired.first_values;
        if !first_values.is_empty() {
            let identity = &self.pass.cluster().identity;
            let drift = live.map(|live| Drift::of(live, &live.meta(), identity, self.manager()));
            first_values.put_into(body, drift.as_ref());
        }
    }

    fn handed_over(&self) -> impl Iterator<Item = &str> {
        self.handle
            .options
            .handed_over
            .iter()
            .map(String::as_str)
            .chain([REPLICAS])
    }

    fn manager(&self) -> &str {
        &self.pass.definition().field_manager
    }

    async fn next_write(&mut self, live: Option<&Object>) -> Result<Option<(WriteKind, Write)>, ApiError> {
        let Self {
            pass, handle, desired, ..
        } = *self;
        let Some(live) = live else {
            if !self.may_create {
                return Ok(None);
            }
            refusal::recall(pass, handle, desired, None)?;
            confirm::before_creating(pass).await?;
            return self.creation().await.map(Some);
        };
        if let Some(replaced) = self.replaced.as_ref().filter(|it| !it.managers.is_empty())
            && self.succession == Succession::Created
        {
            let patch = json!({"metadata": {"managedFields": replaced.managers}});
            return Ok(Some((WriteKind::Managers, Write::Patch(patch))));
        }
        let meta = live.meta();
        if desired.mode == ApplyMode::Repair && !self.has_our_hash(&meta) {
            return Ok(None);
        }
        let ownership = ownership::require_ours(pass, handle, live, &meta).await?;
        if ownership::is_let_go(pass, handle, live, &meta, &ownership) {
            return Ok(None);
        }
        if self.done < Some(WriteKind::Mark)
            && let Some(patch) = self.marks.mend(live, &meta, &ownership).await?
        {
            return Ok(Some((WriteKind::Mark, patch)));
        }
        // When a deletion ends, the owner is woken, and creates the child again.
        if desired.mode == ApplyMode::CreateOnce || live.terminating {
            return Ok(None);
        }
        // It ran once for its name, and its pod template cannot change. So a new image in the spec must not stall the Target.
        if handle.kind().is_job() && !handle.options.recreate && !self.has_our_hash(&meta) && once::has_succeeded(live)
        {
            return Ok(None);
        }
        if self.is_unchanged(live, &meta) {
            pass.controller.stats.applies_skipped.inc();
            return Ok(None);
        }
        refusal::recall(pass, handle, desired, Some(live))?;
        Ok(Some(self.change(live, &meta)))
    }

    async fn creation(&mut self) -> Result<(WriteKind, Write), ApiError> {
        if self.replaced.is_none() {
            self.replaced = Box::pin(Replaced::find(self.pass, self.handle, &self.desired.key)).await?;
        }
        if let Some(Replaced { object, .. }) = &self.replaced {
            let (drift, to_keep) = self.drift(object, &object.meta());
            self.former_replicas = drift.live["spec"]["replicas"].clone();
            if self.succession == Succession::NotBegun {
                return Ok((WriteKind::Successor, Write::Create(drift.tidied(&to_keep))));
            }
        }
        Ok((WriteKind::Apply, self.desired.apply(self.body(None))))
    }

    fn is_unchanged(&self, live: &Object, meta: &Meta) -> bool {
        let Desired { body, hashes, .. } = self.desired;
        let identity = &self.pass.cluster().identity;
        let stored = |name: &String| meta.annotations.get(name).map(String::as_str);
        // A child of release 0.1.0 has neither of these, and gets both with its next change.
        if stored(&identity.declared_annotation).is_some() != stored(&identity.child_annotation).is_some() {
            return false;
        }
        // The record of declared fields is not in the body, so nothing below would notice that someone has changed it.
        let is_edited = |declared_fields: &str| {
            !live.writers_beside(self.manager()).is_empty() && declared_fields != drift::declared_fields(body)
        };
        if stored(&identity.declared_annotation).is_some_and(is_edited) {
            return false;
        }
        let mut body = Cow::Borrowed(body);
        let first_values = &self.desired.first_values;
        if !first_values.is_empty() {
            let drift = Drift::of(live, meta, identity, self.manager());
            // We may not have held such a field at the last apply, so nothing below would miss it.
            if first_values.must_be_put_back(&drift) {
                return false;
            }
            first_values.put_into(body.to_mut(), Some(&drift));
        }
        unchanged::apply_changes_nothing(&body, *hashes, live, self.manager(), self.has_our_hash(meta))
    }

    fn has_our_hash(&self, meta: &Meta) -> bool {
        let annotation = &self.pass.cluster().identity.hash_annotation;
        meta.annotations.get(annotation).map(String::as_str)
            == self.desired.body["metadata"]["annotations"][annotation].as_str()
    }

    /// The next write to a child that is ours and differs.
    fn change(&self, live: &Object, meta: &Meta) -> (WriteKind, Write) {
        let mut body = self.body(Some(live));
        if self.changes_only_values(live, meta, &body) {
            return (WriteKind::Apply, self.desired.apply(body));
        }
        let (drift, to_keep) = self.drift(live, meta);
        if self.done < Some(WriteKind::Tidy) && drift.outlasts_apply(&to_keep) {
            return (WriteKind::Tidy, Write::Patch(drift.patch_to(&drift.tidied(&to_keep))));
        }
        // For as long as nobody has taken such a field, leaving it out of the apply would remove it.
        for field in self.handed_over().filter(|field| drift.is_ours(field)) {
            drift.carry(field, &mut body);
        }
        (WriteKind::Apply, self.desired.apply(body))
    }

    /// Whether `body` has the fields of the last apply, and nobody else has written. Most changes are like that.
    fn changes_only_values(&self, live: &Object, meta: &Meta, body: &Value) -> bool {
        let annotation = &self.pass.cluster().identity.declared_annotation;
        let holds_replicas = || {
            let ours = live.applied_by(self.manager());
            ours.is_some_and(|ours| ours.field("spec").is_some_and(|spec| spec.field("replicas").is_some()))
        };
        meta.annotations.get(annotation).map(String::as_str) == body["metadata"]["annotations"][annotation].as_str()
            && self.handle.options.handed_over.is_empty()
            && (!body["spec"]["replicas"].is_null() || !holds_replicas())
            && live.writers_beside(self.manager()).is_empty()
    }

    /// Also returns all that the child is to keep: the body, and the live values of the fields that are handed over.
    fn drift(&self, live: &Object, meta: &Meta) -> (Drift, Value) {
        let drift = Drift::of(live, meta, &self.pass.cluster().identity, self.manager());
        let mut to_keep = self.body(Some(live));
        for field in self.handed_over() {
            drift.carry(field, &mut to_keep);
        }
        (drift, to_keep)
    }

    /// Deals with a refusal that sending the same write again would not end.
    async fn get_around(
        &mut self,
        refusal: ApiError,
        live: Arc<Object>,
        writer: &mut Writer<'_>,
    ) -> Result<Live, ApiError> {
        let Self { pass, handle, .. } = *self;
        let kind = handle.kind();
        let (drift, to_keep) = self.drift(&live, &live.meta());
        let refusal = naming_other_managers(refusal, &drift, self.manager());
        let body = self.body(None);
        let afresh = recreate::without_allocations(kind, &drift.live, &body);

        if refusal.class == ErrorClass::Immutable && handle.options.recreate && self.desired.mode.creates() {
            let mut propagation =
                recreate::how_to_delete(kind, &drift.live, &body).map_err(|why| refusal.clone().adding(why))?;
            if matches!(propagation, PropagationPolicy::Background) {
                let allowed = Claims::default().allow_deleting(pass, handle, &live).await?;
                propagation =
                    allowed.map_err(|why| refusal.clone().adding(format!("it is not recreated, as {why}")))?;
            }
            let trial = writer.try_create(&afresh).await;
            trial.map_err(|error| error.adding("the old one stays, although an immutable field has changed"))?;
            if kind.api.group == "apps" {
                let saved = Replaced::save(pass, handle, &live).await;
                self.replaced = Some(saved.map_err(|error| error.adding("so the old workload stays"))?);
            }
            let note = if kind.is("apps", "StatefulSet") {
                // This is how volumes grow. The refusal says `Forbidden`, and names no field that would help.
                format!(
                    "replacing {kind} {} to change an immutable field; its pods and claims stay",
                    live.key
                )
            } else {
                format!("recreating {kind} {}: {refusal}", live.key)
            };
            tracing::info!("{note}");
            pass.event(Severity::Normal, "Recreating", &note);
            let deletion = DeleteChild {
                pass,
                handle,
                proof: Proof::Name,
                propagation,
            };
            self.may_create = true;
            self.former_replicas = drift.live["spec"]["replicas"].clone();
            return deletion.through(writer, live).await;
        }

        let may_be_repaired = refusal.class == ErrorClass::Invalid(422) && self.done < Some(WriteKind::Repair);
        // If the child would be refused in an empty namespace too, the live one is not to blame.
        if !may_be_repaired || writer.try_create(&afresh).await.is_err_and(|error| error.is_hopeless()) {
            return Err(refusal);
        }
        let Some(repair) = repair::search(writer, &live, &drift, &to_keep).await? else {
            return Err(refusal);
        };
        if !repair.removed.is_empty() {
            let note = format!(
                "removing {} from {kind} {}: {refusal}",
                repair.removed.join(" and "),
                live.key
            );
            tracing::info!("{note}");
            pass.event(Severity::Normal, "Repairing", &note);
        }
        self.repair = Some(repair);
        Ok(Some(live))
    }
}

impl Mutation for ApplyChild<'_> {
    const VERB: &'static str = "apply";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let next = match self.repair.take() {
            Some(repair) => Some((WriteKind::Repair, Write::Patch(repair.patch))),
            None => self.next_write(live).await?,
        };
        let Some((kind, write)) = next else { return Ok(None) };
        self.decided = kind;
        Ok(Some(write))
    }

    fn changed(&self, before: &Object, after: &Object) {
        let seen_specs = &self.handle.seen_specs;
        if self.decided == WriteKind::Mark {
            self.marks.changed(before, after);
        } else if seen_specs.first_with_spec_of(before).is_some() {
            // The apply that follows the marks may change only annotations too. Other applies are spared the comparison.
            seen_specs.note(self.handle.kind(), before, after);
        }
    }

    fn as_patch(&mut self, live: &Object) -> Option<Write> {
        let (drift, to_keep) = self.drift(live, &live.meta());
        self.decided = WriteKind::Tidy;
        Some(Write::Patch(drift.patch_to(&drift.tidied(&to_keep))))
    }

    fn written(&mut self) -> Remaining {
        self.done = Some(self.decided);
        match self.decided {
            WriteKind::Successor => self.succession = Succession::Created,
            WriteKind::Managers => self.succession = Succession::Over,
            _ => {}
        }
        match self.decided {
            WriteKind::Mark => Remaining::Changes,
            WriteKind::Apply => Remaining::Nothing,
            _ => Remaining::FieldOwnership,
        }
    }

    fn start_over(&mut self) {
        self.done = None;
    }

    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        let Self {
            pass, handle, desired, ..
        } = *self;
        let result = match (refusal.class, live.clone()) {
            // The Target is in that namespace too, so it is about to be deleted.
            (ErrorClass::NamespaceEnding, _)
                if !handle.kind().is_remote() && desired.key.namespace() == pass.key().namespace() =>
            {
                Err(confirm::is_going(pass.key()))
            }
            // What others added may not fit the new declaration, and the workload must not stay away for that.
            (_, None) if self.decided == WriteKind::Successor && matches!(refusal.code(), Some(400 | 403 | 422)) => {
                self.succession = Succession::Over;
                Ok(None)
            }
            // Unlike an apply, a patch of an object that has gone is no conflict.
            (ErrorClass::Refused(404), Some(live)) if self.decided != WriteKind::Apply => {
                self.start_over();
                writer.refresh(Some(&live)).await
            }
            // Boxing keeps this rare and large future out of every other apply.
            (ErrorClass::Invalid(_) | ErrorClass::Immutable, Some(live)) if self.decided > WriteKind::Mark => {
                Box::pin(self.get_around(refusal, live, writer)).await
            }
            _ => Err(refusal),
        };
        if let Err(error) = &result
            && error.is_hopeless()
        {
            refusal::remember(pass, handle, desired, live.as_deref(), error);
        }
        result
    }
}

fn naming_other_managers(refusal: ApiError, drift: &Drift, us: &str) -> ApiError {
    let managers: BTreeSet<&str> = refusal
        .fields
        .iter()
        .flat_map(|field| drift.other_managers(field, us))
        .collect();
    if managers.is_empty() {
        return refusal;
    }
    refusal.adding(format!("also set by {}", Vec::from_iter(managers).join(" and ")))
}
