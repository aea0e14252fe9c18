//! Writing some fields of an object that is not ours.
//!
//! Each Target has its own field manager, and records its fields in an annotation too, since a restore drops the managers.
//! So the objects themselves say what there is to release, and a restart loses nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubewright_internal::description::RETAINED_MANAGER_SUFFIX;
use kubewright_internal::json::drop_nulls;
use serde_json::{Value, json};

use super::set_fields::{FieldsWrite, SetFields, has_a_list};
use super::{batch, former_fields};
use crate::cluster::{Live, WriteOptions, Writer};
use crate::model::{
    ApiError, Cause, ErrorClass, Identity, IndexValue, Key, KindInfo, Object, ObjectId, Result, masking, secret,
};
use crate::pass::decide::steps::Declarer;
use crate::pass::state::{FieldsOf, FieldsPolicy, PassContext};
use crate::pass::writes;
use crate::store::Query;

/// The part of a Target's field manager that does not depend on the controller's name. Retained fields have none.
fn target_part(manager: &str) -> Option<&str> {
    let mut parts = manager.split('/').skip(2);
    parts.next().filter(|_| parts.next().is_none())
}

/// The Targets that have fields on an object, and the names of our records on it.
pub(crate) fn traces_on(object: &Object, identity: &Identity) -> Vec<String> {
    let managers = object.managers();
    let mut traces = Vec::from_iter(managers.iter().filter_map(|it| target_part(it)).map(str::to_owned));
    traces.extend(
        object
            .meta()
            .annotations
            .into_keys()
            .filter(|name| name.starts_with(&identity.fields_prefix)),
    );
    traces
}

pub(super) fn kind_of<'a>(pass: &'a PassContext, handle: &'a FieldsOf) -> &'a KindInfo {
    match handle {
        FieldsOf::Target(_) => pass.controller.kind(),
        FieldsOf::Others { source, .. } => &source.kind,
    }
}

fn policy(handle: &FieldsOf) -> FieldsPolicy {
    match handle {
        FieldsOf::Target(policy) | FieldsOf::Others { policy, .. } => *policy,
    }
}

/// Declares and sets `fields` on the object that has this key and uid.
pub(crate) async fn apply(
    pass: &PassContext,
    handle: &FieldsOf,
    key: &Key,
    uid: Option<&str>,
    declarer: &Declarer,
    fields: Value,
) -> Result<(), ApiError> {
    let pending = pass.ledger.begin();
    if *declarer != Declarer::Unknown && !policy(handle).retain {
        let object = kind_of(pass, handle).id(key);
        pass.controller
            .memory
            .of(pass.key(), |it| it.field_declarers.insert(object, declarer.clone()));
    }
    let result = declare_and_set(pass, handle, key, uid, fields).await;
    match &result {
        Ok(()) => pending.succeed(),
        Err(error) => pending.fail(error),
    }
    result
}

async fn declare_and_set(
    pass: &PassContext,
    handle: &FieldsOf,
    key: &Key,
    uid: Option<&str>,
    mut fields: Value,
) -> Result<(), ApiError> {
    let kind = kind_of(pass, handle);
    let misuse = |problem: &str| misuse(kind, key, problem);
    let is_part_of_an_object = fields.is_object() && fields.get("metadata").is_none_or(Value::is_object);
    if !is_part_of_an_object || fields.get("status").is_some() {
        return Err(misuse("give a part of an object, without a status"));
    }
    let live = find(pass, handle, key, uid)?;
    if !policy(handle).retain && !pass.ledger.declare_fields(kind.id(key)) {
        return Err(misuse("this pass has set some already; give them all in one call"));
    }
    let Some(live) = live else {
        return Ok(());
    };
    drop_nulls(&mut fields);
    if kind.is_secret()
        && let Value::Object(secret) = &mut fields
    {
        secret::fold_string_data(secret);
        masking::remember_secret(&fields);
    }
    set(pass, handle, live, fields).await
}

/// The object that the author has read, unless it has gone since.
pub(super) fn find(pass: &PassContext, handle: &FieldsOf, key: &Key, uid: Option<&str>) -> Result<Live, ApiError> {
    let kind = kind_of(pass, handle);
    let uid = uid.ok_or_else(|| misuse(kind, key, "pass the object as it was read, with its uid"))?;
    let live = match handle {
        FieldsOf::Target(_) if key != pass.key() => {
            return Err(misuse(
                kind,
                key,
                "it is not the Target; use `fields` in place of `target_fields`",
            ));
        }
        FieldsOf::Target(_) => pass.controller.targets.peek(key),
        FieldsOf::Others { source, .. } => pass.read_object(source, key)?,
    };
    Ok(live.filter(|live| *live.uid == *uid))
}

fn misuse(kind: &KindInfo, key: &Key, problem: &str) -> ApiError {
    ApiError::new(
        ErrorClass::Misuse,
        format!("cannot set fields of {kind} {key}: {problem}"),
    )
}

/// Nobody is woken for their own write, but no pass has seen the generation that one to the Target makes.
pub(super) fn wake_for_a_new_generation(pass: &PassContext, handle: &FieldsOf, before: &Object, after: Live) {
    if matches!(handle, FieldsOf::Target(_)) && after.is_some_and(|after| after.generation != before.generation) {
        pass.controller.waker.wake(pass.key(), Cause::Changed);
    }
}

/// Gives up this Target's fields on each object that `is_doomed` picks. Failures go into the ledger.
pub(crate) async fn release(pass: &PassContext, handle: &FieldsOf, is_doomed: impl Fn(&ObjectId) -> bool) {
    let holders = match holders(pass, handle) {
        Ok(holders) => holders,
        Err(error) => return pass.ledger.fail(error),
    };
    let mut releases = Vec::new();
    for object in holders {
        if is_doomed(&kind_of(pass, handle).id(&object.key)) {
            releases.push(Box::pin(set(pass, handle, object, json!({}))));
        }
    }
    for error in batch::run(pass, releases).await.into_iter().filter_map(Result::err) {
        pass.ledger.fail(error);
    }
}

/// The objects on which this Target has fields.
fn holders(pass: &PassContext, handle: &FieldsOf) -> Result<Vec<Arc<Object>>, ApiError> {
    let identity = &pass.cluster().identity;
    let manager = field_manager(pass);
    let record = identity.fields_annotation(&manager);
    let mut traces = Vec::from_iter(target_part(&manager).map(str::to_owned));
    traces.push(record.clone());
    traces.extend(former_fields::declared_managers(pass).map(|former| identity.fields_annotation(&former)));
    let mut holders = Vec::new();
    match handle {
        FieldsOf::Target(_) => {
            let has_a_trace = |target: &Arc<Object>| traces_on(target, identity).iter().any(|it| traces.contains(it));
            holders.extend(pass.controller.targets.peek(pass.key()).filter(has_a_trace));
        }
        FieldsOf::Others { source, by_manager, .. } => {
            for trace in traces {
                let query = Query::Indexed {
                    index: *by_manager,
                    value: IndexValue::Is(trace),
                    namespace: None,
                };
                holders.extend(pass.cache(source)?.read(&query, None)?);
            }
        }
    }
    holders.sort_by(|a, b| a.key.cmp(&b.key));
    holders.dedup_by(|a, b| a.key == b.key);
    holders.retain(|object| {
        object.managers().contains(&manager)
            || object.meta().annotations.contains_key(&record)
            || !former_fields::managers(pass, kind_of(pass, handle), object, false).is_empty()
    });
    Ok(holders)
}

async fn set(pass: &PassContext, handle: &FieldsOf, object: Arc<Object>, fields: Value) -> Result<(), ApiError> {
    let kind = kind_of(pass, handle);
    let FieldsPolicy { force, retain } = policy(handle);
    let is_setting = fields != json!({});
    let (ours, Some(object)) = former_fields::take_back(pass, kind, object, field_manager(pass), is_setting).await?
    else {
        return Ok(());
    };
    // Retained fields have a manager of their own, so that no other handle releases them.
    let manager = if retain {
        ours.clone() + RETAINED_MANAGER_SUFFIX
    } else {
        ours.clone()
    };
    let keeper = format!("{ours}/replicas{RETAINED_MANAGER_SUFFIX}");
    let annotation = pass.cluster().identity.fields_annotation(&manager);
    let writer_for = |field_manager| {
        let write_options = WriteOptions {
            field_manager,
            sets_fields: true,
            ..writes::write_options(pass)
        };
        Writer::new(pass.cluster(), kind, &object.key, write_options)
    };
    let mutation_for = |manager, fields, is_recorded, is_retained| SetFields {
        pass,
        kind,
        uid: &object.uid,
        manager,
        keeper: &keeper,
        annotation: &annotation,
        is_recorded,
        is_retained,
        fields,
        always_force: force,
        force_next: false,
        decided: FieldsWrite::Apply,
        has_released: false,
    };

    let mut live = Some(object.clone());
    let applied = object.applied_by(&manager);
    let mut mutation = mutation_for(&manager, fields, !retain, retain);
    let fields = &mutation.fields;
    // A record is made with the others' managers, which the cache has only with one. Releases before 0.3 left none.
    let needs_managers = || {
        (applied.is_some() && !retain && is_setting)
            || (has_a_list(fields) && mutation.drift(&object).has_an_item_of_anothers(fields))
    };
    if !object.meta().annotations.contains_key(&annotation) && needs_managers() {
        live = writer_for(&manager).refresh(Some(&object)).await?;
    }
    // Releasing `replicas` would scale the workload to 1, so a manager that is never released takes their value first.
    let holds_replicas =
        applied.is_some_and(|ours| ours.field("spec").is_some_and(|spec| spec.field("replicas").is_some()));
    if holds_replicas && fields["spec"]["replicas"].is_null() {
        let stored: Value = object.part().unwrap_or_default();
        let mut mutation = mutation_for(
            &keeper,
            json!({"spec": {"replicas": stored["spec"]["replicas"]}}),
            false,
            false,
        );
        live = writer_for(&keeper).mutate(&mut mutation, live).await?.live;
    }
    let after = writer_for(&manager).mutate(&mut mutation, live).await?.live;
    wake_for_a_new_generation(pass, handle, &object, after);
    Ok(())
}

/// What last declared the Target's fields on an object. Only this process remembers that.
pub(crate) fn declarer_of(pass: &PassContext, object: &ObjectId) -> Declarer {
    let remembered = pass
        .controller
        .memory
        .of(pass.key(), |it| it.field_declarers.get(object).cloned());
    remembered.unwrap_or(Declarer::Unknown)
}

/// Forgets what declared fields that are no longer set.
pub(crate) fn forget_released(pass: &PassContext) {
    let handles = &pass.definition().handles;
    if pass
        .controller
        .memory
        .of(pass.key(), |it| it.field_declarers.is_empty())
    {
        return;
    }
    let mut held = BTreeSet::new();
    for handle in &handles.fields {
        let holders = holders(pass, handle).into_iter().flatten();
        held.extend(holders.map(|object| kind_of(pass, handle).id(&object.key)));
    }
    pass.controller.memory.of(pass.key(), |it| {
        it.field_declarers.retain(|object, _| held.contains(object));
    });
}

fn field_manager(pass: &PassContext) -> String {
    pass.cluster()
        .identity
        .field_manager_for_target(&pass.definition().name, pass.key())
}
