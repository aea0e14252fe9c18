//! Writing some fields of an object that is not ours.
//!
//! Each Target has its own field manager. So the objects themselves say what there is to release, and a restart loses
//! nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubewright_internal::json::drop_nulls;
use serde_json::{Value, json};

use super::ledger::Declarer;
use super::{PassContext, unchanged};
use crate::cluster::{Intent, Live, Signature, Write, Writer};
use crate::model::{
    ApiError, ApplyHashes, Cause, Class, IndexValue, Key, KindInfo, Object, ObjectId, secret, stable_hash,
};
use crate::store::{IndexId, Query, Source};

/// One `Fields` handle, without its Rust type.
#[derive(Clone)]
pub(crate) enum FieldsOf {
    Target,
    /// The objects of a source, which has an index by field manager.
    Others {
        source: Arc<Source>,
        by_manager: IndexId,
        policy: FieldsPolicy,
    },
}

/// The methods of `FieldsOptions` say what each of these means.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FieldsPolicy {
    pub(crate) force: bool,
    pub(crate) retain: bool,
}

impl FieldsOf {
    fn kind<'a>(&'a self, pass: &'a PassContext) -> &'a KindInfo {
        match self {
            Self::Target => pass.runner.kind(),
            Self::Others { source, .. } => &source.kind,
        }
    }

    fn policy(&self) -> FieldsPolicy {
        match self {
            Self::Target => FieldsPolicy::default(),
            Self::Others { policy, .. } => *policy,
        }
    }

    /// Declares and sets `fields` on the object that has this key and uid.
    pub(crate) async fn apply(
        &self,
        pass: &PassContext,
        key: &Key,
        uid: Option<&str>,
        step: Option<&str>,
        fields: Value,
    ) -> Result<(), ApiError> {
        let underway = pass.ledger.begin();
        if pass.definition().handles.has_steps() && !self.policy().retain {
            let object = self.kind(pass).id(key);
            pass.runner
                .memory
                .of(pass.key(), |it| it.field_declarers.insert(object, Declarer::of(step)));
        }
        let result = self.declare_and_set(pass, key, uid, fields).await;
        match &result {
            Ok(()) => underway.succeed(),
            Err(error) => underway.fail(error),
        }
        result
    }

    async fn declare_and_set(
        &self,
        pass: &PassContext,
        key: &Key,
        uid: Option<&str>,
        mut fields: Value,
    ) -> Result<(), ApiError> {
        let kind = self.kind(pass);
        let misuse =
            |problem: &str| ApiError::new(Class::Misuse, format!("cannot set fields of {kind} {key}: {problem}"));
        let Some(uid) = uid else {
            return Err(misuse("pass the object as it was read, with its uid"));
        };
        let is_part_of_an_object = fields.is_object() && fields.get("metadata").is_none_or(Value::is_object);
        if !is_part_of_an_object || fields.get("status").is_some() {
            return Err(misuse("give a part of an object, without a status"));
        }
        if matches!(self, Self::Target) && key != pass.key() {
            return Err(misuse("it is not the Target; use `fields` in place of `target_fields`"));
        }
        if !self.policy().retain && !pass.ledger.declare_fields(kind.id(key)) {
            return Err(misuse("this pass has set some already; give them all in one call"));
        }
        let live = match self {
            Self::Target => pass.runner.targets.peek(key),
            Self::Others { source, .. } => pass.read_object(source, key)?,
        };
        let Some(live) = live.filter(|live| *live.uid == *uid) else {
            return Ok(());
        };
        drop_nulls(&mut fields);
        if kind.is_secret()
            && let Value::Object(secret) = &mut fields
        {
            secret::fold_string_data(secret);
        }
        self.set(pass, live, fields).await
    }

    /// Gives up this Target's fields on each object that `is_doomed` picks. Failures go into the ledger.
    pub(super) async fn release(&self, pass: &PassContext, is_doomed: impl Fn(&ObjectId) -> bool) {
        let holders = match self.holders(pass) {
            Ok(holders) => holders,
            Err(error) => return pass.ledger.fail(error),
        };
        for object in holders {
            if is_doomed(&self.kind(pass).id(&object.key))
                && let Err(error) = self.set(pass, object, json!({})).await
            {
                pass.ledger.fail(error);
            }
        }
    }

    /// The objects on which this Target has fields.
    fn holders(&self, pass: &PassContext) -> Result<Vec<Arc<Object>>, ApiError> {
        let manager = field_manager(pass);
        match self {
            Self::Target => {
                let target = pass.runner.targets.peek(pass.key());
                Ok(target
                    .into_iter()
                    .filter(|target| target.managers().contains(&manager))
                    .collect())
            }
            Self::Others { source, by_manager, .. } => {
                let query = Query::Indexed {
                    index: *by_manager,
                    value: IndexValue::Is(manager),
                    namespace: None,
                };
                pass.cache(source)?.read(&query, None)
            }
        }
    }

    async fn set(&self, pass: &PassContext, object: Arc<Object>, fields: Value) -> Result<(), ApiError> {
        let kind = self.kind(pass);
        let FieldsPolicy { force, retain } = self.policy();
        // Retained fields have a manager of their own, so that no other handle releases them.
        let manager = field_manager(pass)
            + if retain {
                kubewright_internal::description::RETAINED_MANAGER_SUFFIX
            } else {
                ""
            };
        let hash = stable_hash(&mut json!([manager, fields]));
        let mut intent = SetFields {
            pass,
            kind,
            uid: &object.uid,
            manager: &manager,
            fields,
            hash,
            always_force: force,
            force_next: false,
        };
        let signature = Signature {
            field_manager: &manager,
            ..pass.signature()
        };
        let mut writer = pass.cluster().writer(kind, &object.key, signature);
        let after = writer.carry_out(&mut intent, Some(object.clone())).await?.live;
        // Nobody is woken for their own write, but no pass has seen the generation that this one made.
        if matches!(self, Self::Target) && after.is_some_and(|after| after.generation != object.generation) {
            pass.runner.waker.wake(pass.key(), Cause::Changed);
        }
        Ok(())
    }
}

/// What last declared the Target's fields on an object. Only this process remembers that.
pub(super) fn declarer_of(pass: &PassContext, object: &ObjectId) -> Declarer {
    let remembered = pass
        .runner
        .memory
        .of(pass.key(), |it| it.field_declarers.get(object).cloned());
    remembered.unwrap_or(Declarer::Unknown)
}

/// Forgets what declared fields that are no longer set.
pub(super) fn forget_released(pass: &PassContext) {
    let handles = &pass.definition().handles;
    if !handles.has_steps() {
        return;
    }
    let mut held = BTreeSet::new();
    for handle in &handles.fields {
        let holders = handle.holders(pass).into_iter().flatten();
        held.extend(holders.map(|object| handle.kind(pass).id(&object.key)));
    }
    pass.runner.memory.of(pass.key(), |it| {
        it.field_declarers.retain(|object, _| held.contains(object));
    });
}

fn field_manager(pass: &PassContext) -> String {
    pass.cluster()
        .identity
        .field_manager_for_target(&pass.definition().name, pass.key())
}

struct SetFields<'a> {
    pass: &'a PassContext,
    kind: &'a KindInfo,
    uid: &'a str,
    manager: &'a str,
    fields: Value,
    hash: u64,
    always_force: bool,
    force_next: bool,
}

impl Intent for SetFields<'_> {
    const VERB: &'static str = "set fields of";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        // The leave to force was given for one version, so it is used up here.
        let force = std::mem::take(&mut self.force_next) || self.always_force;
        let Some(live) = live.filter(|live| *live.uid == *self.uid) else {
            return Ok(None);
        };
        if unchanged::owns_exactly(&self.fields, self.hash, live, self.manager) {
            self.pass.runner.stats.applies_skipped.inc();
            return Ok(None);
        }
        let mut body = self.fields.clone();
        body["apiVersion"] = self.kind.api.api_version.as_str().into();
        body["kind"] = self.kind.api.kind.as_str().into();
        body["metadata"]["name"] = live.key.name().into();
        Ok(Some(Write::Apply {
            is_once: false,
            body,
            force,
            hashes: ApplyHashes {
                body: self.hash,
                input: self.hash,
            },
        }))
    }

    /// A manager that applied `labels: {}` owns the absent map, and so conflicts with the first label that anyone adds.
    /// Forcing is harmless then, because no value of theirs is taken.
    async fn recover(&mut self, refusal: ApiError, live: Live, _: &mut Writer<'_>) -> Result<Live, ApiError> {
        let stored: Option<Value> = live.as_ref().and_then(|live| live.part());
        self.force_next =
            refusal.class == Class::Stranger && stored.is_some_and(|stored| !overwrites(&self.fields, &stored));
        if self.force_next { Ok(live) } else { Err(refusal) }
    }
}

/// Whether `fields` gives another value to anything that `live` has.
fn overwrites(fields: &Value, live: &Value) -> bool {
    match (fields, live) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().any(|(name, field)| overwrites(field, &live[name])),
        _ => !live.is_null() && fields != live,
    }
}
