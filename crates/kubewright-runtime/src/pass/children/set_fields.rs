//! The writes that give one object a Target's `Fields`.
//!
//! They are set by an apply, unless some lie in a list item of another's, such as a container. An apply would hold that item too,
//! and its owner could no longer remove or rename it. So those are set by a patch, and only the record says that they are ours.

use std::sync::Arc;

use kubewright_internal::json::{entries, merge_patch};
use serde_json::{Value, json};

use crate::cluster::{Live, Mutation, Remaining, Write, Writer};
use crate::model::{ApiError, ApplyHashes, ErrorClass, KindInfo, Object, Result, stable_hash};
use crate::pass::decide::drift::Drift;
use crate::pass::decide::unchanged;
use crate::pass::state::PassContext;
use crate::pass::target::notes;

pub(super) struct SetFields<'a> {
    pub(super) pass: &'a PassContext,
    pub(super) kind: &'a KindInfo,
    pub(super) uid: &'a str,
    pub(super) manager: &'a str,
    /// The manager of the `replicas` that were handed over.
    pub(super) keeper: &'a str,
    /// The annotation for the record. Fields that are never released need none.
    pub(super) annotation: &'a str,
    pub(super) is_recorded: bool,
    /// Whether patches keep a record although applies need none.
    pub(super) is_retained: bool,
    pub(super) fields: Value,
    pub(super) always_force: bool,
    pub(super) force_next: bool,
    pub(super) decided: FieldsWrite,
    pub(super) has_released: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FieldsWrite {
    /// A patch that removes what the next write would leave: fields, or our apply's hold on another's item.
    Release,
    /// With the hash of the fields.
    Patch(u64),
    Apply,
}

impl SetFields<'_> {
    pub(super) fn drift(&self, live: &Object) -> Drift {
        Drift::of_fields(live, &live.meta(), self.annotation, self.manager, self.keeper)
    }

    /// Whether the fields are set as they should be, and the record is there or can come with the Target's notes. That way a
    /// Target from a release before 0.3 gets both in one write.
    fn needs_no_apply_for(&self, record: &Value, live: &Object) -> bool {
        let Self { pass, manager, .. } = *self;
        let is_the_target = *live.uid == *pass.target.uid;
        let Some(record) = record.as_str().filter(|_| is_the_target) else {
            return false;
        };
        let hash = stable_hash(&mut json!([manager, self.fields]));
        unchanged::owns_exactly(&self.fields, hash, live, manager)
            && (live
                .meta()
                .annotations
                .get(self.annotation)
                .is_some_and(|stored| stored == record)
                || notes::annotate_later(pass, self.annotation, record))
    }

    fn is_patched(&self, live: &Object) -> bool {
        let has_a_record = || live.meta().annotations.contains_key(self.annotation);
        (self.is_retained && has_a_record())
            || (has_a_list(&self.fields) && self.drift(live).has_an_item_of_anothers(&self.fields))
    }

    async fn next_patch(&mut self, live: &Object) -> Result<Option<Write>, ApiError> {
        let drift = self.drift(live);
        if let Some(applied) = unchanged::owned_values(live, self.manager).filter(|_| !self.has_released) {
            let mut managers: Vec<Value> = self.pass.cluster().fetch_managed_fields(self.kind, &live.key).await?;
            managers.retain(|entry| entry["manager"] != self.manager || entry["operation"] != "Apply");
            // The API server takes an empty list to mean no change.
            if managers.is_empty() {
                managers.push(json!({}));
            }
            let record = live.meta().annotations.remove(self.annotation).map(Value::from);
            let record = record.unwrap_or_else(|| {
                self.with_record(applied, &drift)["metadata"]["annotations"][self.annotation].take()
            });
            self.decided = FieldsWrite::Release;
            let metadata = json!({"managedFields": managers, "annotations": {self.annotation: record}});
            return Ok(Some(Write::Patch(json!({"metadata": metadata}))));
        }
        let hash = stable_hash(&mut json!([self.manager, self.fields]));
        let patch = merge_patch(
            &drift.live,
            &drift.with_fields(&self.with_record(self.fields.clone(), &drift)),
        );
        // The server may have stored a value in another form.
        if patch == json!({}) || unchanged::checked_hashes(live).is_some_and(|it| it.body == hash) {
            self.pass.controller.stats.applies_skipped.inc();
            return Ok(None);
        }
        if !self.always_force && drift.is_overwritten_by(&self.fields) {
            let message = format!(
                "cannot set fields of {} {}: somebody else has given one of them another value; leave it to them, or \
                 give the handle the option `force`",
                self.kind, live.key
            );
            return Err(ApiError::new(ErrorClass::NotOwned, message));
        }
        self.decided = FieldsWrite::Patch(hash);
        Ok(Some(Write::Patch(patch)))
    }

    fn with_record(&self, mut fields: Value, drift: &Drift) -> Value {
        if fields != json!({}) && fields["metadata"].get("annotations").is_none_or(Value::is_object) {
            // The record names itself, so that it is released with the rest.
            fields["metadata"]["annotations"][self.annotation] = "".into();
            fields["metadata"]["annotations"][self.annotation] = drift.record_of(&fields).into();
        }
        fields
    }
}

impl Mutation for SetFields<'_> {
    const VERB: &'static str = "set fields of";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        // The leave to force was given for one version, so it is used up here.
        let force = std::mem::take(&mut self.force_next) || self.always_force;
        let Some(live) = live.filter(|live| *live.uid == *self.uid) else {
            return Ok(None);
        };
        if self.is_patched(live) {
            return Box::pin(self.next_patch(live)).await;
        }
        self.decided = FieldsWrite::Apply;
        let mut body = self.fields.clone();
        if self.is_recorded {
            let drift = self.drift(live);
            body = self.with_record(body, &drift);
            let patch = drift.patch_to_release(&body).filter(|_| !self.has_released);
            if let Some(patch) = patch {
                self.decided = FieldsWrite::Release;
                return Ok(Some(Write::Patch(patch)));
            }
            if self.needs_no_apply_for(&body["metadata"]["annotations"][self.annotation], live) {
                return Ok(None);
            }
        }
        let hash = stable_hash(&mut json!([self.manager, body]));
        if unchanged::owns_exactly(&body, hash, live, self.manager) {
            self.pass.controller.stats.applies_skipped.inc();
            return Ok(None);
        }
        body["apiVersion"] = self.kind.api.api_version.as_str().into();
        body["kind"] = self.kind.api.kind.as_str().into();
        body["metadata"]["name"] = live.key.name().into();
        Ok(Some(Write::Apply {
            is_once: false,
            body,
            force,
            hashes: ApplyHashes {
                body: hash,
                input: hash,
            },
        }))
    }

    fn changed(&self, _: &Object, after: &Object) {
        if let FieldsWrite::Patch(hash) = self.decided {
            after.remember_apply(ApplyHashes {
                body: hash,
                input: hash,
            });
        }
    }

    fn written(&mut self) -> Remaining {
        if self.decided != FieldsWrite::Release {
            return Remaining::Nothing;
        }
        self.has_released = true;
        Remaining::Changes
    }

    fn start_over(&mut self) {
        self.has_released = false;
    }

    /// Forcing is harmless if no value of another's is taken. A restore has become the manager of ours. And a manager that
    /// applied `labels: {}` owns the absent map, and so conflicts with the first label that anyone adds.
    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        if self.decided != FieldsWrite::Apply && refusal.code() == Some(404) {
            return writer.refresh(live.as_deref()).await;
        }
        let is_harmless = |live: &Arc<Object>| !self.drift(live).is_overwritten_by(&self.fields);
        self.force_next = refusal.class == ErrorClass::NotOwned && live.as_ref().is_some_and(is_harmless);
        if self.force_next { Ok(live) } else { Err(refusal) }
    }
}

/// Most fields are labels or annotations, and are spared a look at the whole object.
pub(super) fn has_a_list(fields: &Value) -> bool {
    fields.is_array() || entries(fields).any(|(_, field)| has_a_list(field))
}
