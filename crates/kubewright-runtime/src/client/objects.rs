//! Requests for one object, whose responses go into the cache.

use std::sync::Arc;

use kube::core::params::{DeleteParams, GetParams, Patch, PatchParams, Preconditions};
use serde_json::Value;

use super::{Access, Built, describe_failure};
use crate::apply::desired::hash;
use crate::cache::{News, Object, Write};
use crate::controller::pass::PassState;
use crate::error::{ApiError, Class};
use crate::key::Key;
use crate::kind::KindInfo;

/// The objects of one kind, as one pass writes them. Every write must be guarded by a `resourceVersion`.
pub(crate) struct Objects<'a> {
    pub(crate) pass: &'a PassState,
    pub(crate) kind: &'a KindInfo,
    pub(crate) manager: &'a str,
}

impl Objects<'_> {
    /// A live read. `known` is the version that the caller holds, which is struck from the cache if it has gone.
    pub(crate) async fn refresh(&self, key: &Key, known: Option<&Object>) -> Result<Option<Arc<Object>>, ApiError> {
        let found = self.fetch(key).await?;
        let news = found.clone().map(News::Stored).or_else(|| known.map(News::deleted));
        if let Some(news) = news {
            self.pass.core.caches.learn(self.kind, key, &news);
        }
        Ok(found)
    }

    /// A live read that leaves the cache alone.
    pub(crate) async fn fetch(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        match self.get(key).await {
            Ok(body) => self.parse(key, &body).map(Some),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn get(&self, key: &Key) -> Result<String, ApiError> {
        self.call("get", key, self.kind.requests(key.namespace()).get(key.name(), &GetParams::default())).await
    }

    /// A server-side apply over `live`. `annotate` sees the response before the cache does.
    pub(crate) async fn apply(
        &self,
        key: &Key,
        live: Option<&Object>,
        body: &Value,
        force: bool,
        annotate: impl FnOnce(&Object),
    ) -> Result<Arc<Object>, ApiError> {
        let rewrite = self.begin_rewrite(key, || 0).await;
        // An apply refuses unknown fields in any case. Otherwise the server parses it again, to look for repeated keys.
        let params = PatchParams { force, ..PatchParams::apply(self.manager).validation_ignore() };
        let request = self.kind.requests(key.namespace()).patch(key.name(), &params, &Patch::Apply(body));
        let write = self.begin_write(key);
        let object = self.parse(key, &self.call("apply", key, request).await?)?;
        annotate(&object);
        self.end_rewrite(rewrite, live, &object);
        self.finish(write, key, live, Some(&object));
        Ok(object)
    }

    /// For a dry run that the API server cannot make, because it depends on an earlier write that was not stored.
    pub(crate) fn assume_created(&self, key: &Key, body: &Value) -> Result<Arc<Object>, ApiError> {
        let object = self.parse(key, &body.to_string())?;
        self.finish(self.begin_write(key), key, None, Some(&object));
        Ok(object)
    }

    /// A JSON merge patch to this version of `object`, or of its status. `None` if the patch let a deletion finish.
    pub(crate) async fn merge(
        &self,
        object: &Object,
        status: bool,
        mut patch: Value,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let key = &object.key;
        let rewrite = self.begin_rewrite(key, || hash(&mut timeless(patch.clone()))).await;
        patch["metadata"]["resourceVersion"] = object.version.as_str().into();
        let params = PatchParams { field_manager: Some(self.manager.to_owned()), ..PatchParams::default() };
        let (requests, patch) = (self.kind.requests(key.namespace()), Patch::Merge(patch));
        let (verb, request) = if status {
            ("write the status of", requests.patch_subresource("status", key.name(), &params, &patch))
        } else {
            ("patch", requests.patch(key.name(), &params, &patch))
        };
        let write = self.begin_write(key);
        let stored = self.parse(key, &self.call(verb, key, request).await?)?;
        self.end_rewrite(rewrite, Some(object), &stored);
        let left = Some(stored).filter(|stored| !stored.terminating || self.lingers(stored));
        self.finish(write, key, Some(object), left.as_ref());
        Ok(left)
    }

    /// Deletes this version of `object`. Returns what is left while finalizers or a grace period hold it.
    pub(crate) async fn delete(&self, object: &Object) -> Result<Option<Arc<Object>>, ApiError> {
        let key = &object.key;
        let (uid, resource_version) = (Some(object.uid.to_string()), Some(object.version.as_str().to_owned()));
        // Without a policy, a Job's pods would be orphaned.
        let params = DeleteParams::background().preconditions(Preconditions { uid, resource_version });
        let request = self.kind.requests(key.namespace()).delete(key.name(), &params);
        let write = self.begin_write(key);
        let left = match self.call("delete", key, request).await {
            Ok(_) if self.pass.core.stack.is_dry_run() => None,
            // The response is a Status, which has no name, if the object went at once.
            Ok(body) => self.parse(key, &body).ok().filter(|left| left.terminating && self.lingers(left)),
            Err(error) if error.code() == Some(404) => None,
            Err(error) => return Err(error),
        };
        self.finish(write, key, Some(object), left.as_ref());
        Ok(left)
    }

    fn begin_write<'a>(&'a self, key: &'a Key) -> Write<'a> {
        self.pass.core.caches.begin_write(self.kind, key, &self.pass.me)
    }

    fn finish(&self, write: Write<'_>, key: &Key, before: Option<&Object>, after: Option<&Arc<Object>>) {
        let stack = &self.pass.core.stack;
        if let Some(journal) = stack.journal() {
            journal.write(self.kind, key, before, after.map(AsRef::as_ref));
        }
        if let Some(news) =
            after.cloned().map(News::Stored).or(before.map(News::deleted)).filter(|_| !stack.is_dry_run())
        {
            write.finish(news);
        }
    }

    fn lingers(&self, terminating: &Object) -> bool {
        let meta = terminating.meta();
        // A Namespace keeps its finalizer in its spec.
        !meta.finalizers.is_empty() || meta.deletion_grace_period_seconds > Some(0) || self.kind.is("", "Namespace")
    }

    async fn call(&self, verb: &str, key: &Key, request: Built) -> Result<String, ApiError> {
        let answer = self.pass.core.stack.text(request, Access::Leader).await;
        answer.map_err(|error| describe_failure(verb, self.kind, Some(&key.to_string()), error))
    }

    fn parse(&self, key: &Key, body: &str) -> Result<Arc<Object>, ApiError> {
        Object::parse(body, &self.pass.core.identity).map(Arc::new).map_err(|_| {
            ApiError::new(Class::Unreadable, format!("the response for {} {key} is not an object", self.kind))
        })
    }
}

fn timeless(mut patch: Value) -> Value {
    let conditions = patch.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten();
    conditions.filter_map(Value::as_object_mut).for_each(|condition| drop(condition.remove("lastTransitionTime")));
    patch
}
