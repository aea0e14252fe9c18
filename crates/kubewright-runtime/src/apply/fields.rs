//! Writing some fields of an object that is not ours. Each Target has its own field manager, so the objects themselves
//! record what there is to release, and a restart loses nothing.

use std::sync::Arc;

use kubewright_internal::json::drop_nulls;
use serde_json::{Value, json};

use super::desired::hash;
use super::{ATTEMPTS, noop};
use crate::cache::{Cache, Object, Query};
use crate::client::Objects;
use crate::controller::pass::PassState;
use crate::error::{ApiError, Class};
use crate::key::Key;

/// One `Fields` handle, without its Rust type.
pub(crate) struct Foreign {
    /// The cache, and its index by field manager. `None` stands for the Target alone.
    pub(crate) cache: Option<(Arc<Cache>, usize)>,
}

fn manager(pass: &PassState) -> String {
    format!("{}/{:016x}", pass.controller.manager, hash(&mut pass.me.key.to_string().into()))
}

fn overwrites(fields: &Value, live: &Value) -> bool {
    match (fields, live) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().any(|(name, field)| overwrites(field, &live[name])),
        _ => !live.is_null() && fields != live,
    }
}

impl Foreign {
    fn cache<'a>(&'a self, pass: &'a PassState) -> &'a Arc<Cache> {
        self.cache.as_ref().map_or(&pass.controller.targets, |(cache, _)| cache)
    }

    pub(crate) async fn apply(
        &self,
        pass: &PassState,
        key: Key,
        uid: Option<&str>,
        mut fields: Value,
    ) -> Result<(), ApiError> {
        let (cache, kind) = (self.cache(pass), self.cache(pass).kind());
        let misuse =
            |problem: &str| Err(ApiError::new(Class::Misuse, format!("cannot set fields of {kind} {key}: {problem}")));
        let Some(uid) = uid else { return misuse("pass the object as it was read, with its uid") };
        if !fields.is_object()
            || fields.get("metadata").is_some_and(|metadata| !metadata.is_object())
            || fields.get("status").is_some()
        {
            return misuse("give a part of an object, without a status");
        }
        if self.cache.is_none() && key != pass.me.key {
            return misuse("it is not the Target; use `fields` in place of `target_fields`");
        }
        if !pass.progress.lock().fields.insert((kind.qualified(), key.clone())) {
            return misuse("this pass has set some already; give them all in one call");
        }
        drop_nulls(&mut fields);
        let live =
            if self.cache.is_some() { pass.read(cache, Query::Object(key.clone()))?.pop() } else { cache.peek(&key) };
        self.write(pass, live.filter(|live| *live.uid == *uid), fields).await
    }

    /// Gives up the fields of each object that this pass did not declare. One failure does not stop the rest.
    pub(crate) async fn release_undeclared(&self, pass: &PassState, everything: bool) {
        let (cache, manager) = (self.cache(pass), manager(pass));
        let held = match &self.cache {
            Some((_, index)) => {
                cache.read(&Query::Indexed { index: *index, value: Some(manager), namespace: None }, None)
            }
            None => {
                Ok(cache.peek(&pass.me.key).into_iter().filter(|target| target.managers().contains(&manager)).collect())
            }
        };
        for object in held.map_err(|error| pass.progress.lock().failures.push(error)).unwrap_or_default() {
            let declared = pass.progress.lock().fields.contains(&(cache.kind().qualified(), object.key.clone()));
            if (everything || !declared)
                && let Err(error) = self.write(pass, Some(object), json!({})).await
            {
                pass.progress.lock().failures.push(error);
            }
        }
    }

    async fn write(&self, pass: &PassState, mut live: Option<Arc<Object>>, fields: Value) -> Result<(), ApiError> {
        let (kind, manager) = (self.cache(pass).kind(), manager(pass));
        let (objects, desired) =
            (Objects { manager: &manager, ..pass.objects(kind) }, hash(&mut json!([manager, fields])));
        for _ in 0..ATTEMPTS {
            let Some(object) = live else { return Ok(()) };
            if noop::owns_exactly(&fields, desired, &object, &manager) {
                pass.controller.stats.applies_skipped.inc();
                return Ok(());
            }
            let mut body = fields.clone();
            (body["apiVersion"], body["kind"]) = (kind.api.api_version.as_str().into(), kind.api.kind.as_str().into());
            // With a uid, an apply cannot create.
            for (name, text) in
                [("name", object.key.name()), ("uid", &object.uid), ("resourceVersion", object.version.as_str())]
            {
                body["metadata"][name] = text.into();
            }
            let remember = |stored: &Object| noop::settle(stored, desired, desired);
            let mut result = objects.apply(&object.key, Some(&object), &body, false, remember).await;
            // Whoever applied `labels: {}` owns the absent map, and conflicts with the first label. No value is taken.
            if result.as_ref().is_err_and(|error| error.class == Class::Stranger)
                && object.part().is_some_and(|live| !overwrites(&fields, &live))
            {
                result = objects.apply(&object.key, Some(&object), &body, true, remember).await;
            }
            live = match result {
                Err(error) if error.is_clash() => {
                    objects.refresh(&object.key, Some(&object)).await?.filter(|live| live.uid == object.uid)
                }
                result => return result.map(drop),
            };
        }
        Err(ApiError::new(Class::Refused(409), format!("cannot set fields of a {kind}: others keep changing it")))
    }
}
