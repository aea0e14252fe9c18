//! The one way to write an object: decide, send with a guard, and after a conflict, read the object and decide again.

mod mutation;
mod requests;
#[cfg(test)]
mod tests;
mod trials;
mod turns;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::mutation::{
    Live, MutationResult, Remaining, Write, WriteAttempt, WriteGuard, WriteObserver, WriteOptions,
};
pub(super) use self::turns::WriterLines;
use super::Cluster;
use crate::model::{ApiError, CreatedOnce, Effect, ErrorClass, Key, KindInfo, Object};
use crate::store::{InFlightWrite, Response, WritingPass};

/// How often one mutation may be refused, before the pass gives up and backs off.
const ATTEMPTS: usize = 5;

/// Something that should become true of one object. It is asked again whenever the object turns out to have changed.
pub(crate) trait Mutation: Send {
    /// What it does to the object, as in "cannot ... ConfigMap a".
    const VERB: &'static str;

    /// The write that this version needs, if it needs one.
    fn decide(&mut self, live: Option<&Object>) -> impl Future<Output = Result<Option<Write>, ApiError>> + Send;

    /// The write that was just decided has turned `before` into `after`. It is called only if there are both.
    fn changed(&self, _before: &Object, _after: &Object) {}

    /// The same as the apply that was just decided, as a patch that holds the whole object. The API server would try an apply
    /// out on what it has stored, and in a plan `live` may be what an earlier dry run would have stored.
    fn as_patch(&mut self, _live: &Object) -> Option<Write> {
        None
    }

    /// The write that was just decided has succeeded. Says whether there is more to decide, which must not go on for ever.
    fn written(&mut self) -> Remaining {
        Remaining::Nothing
    }

    /// Someone else has written the object, and may have undone what earlier writes of this mutation prepared.
    fn start_over(&mut self) {}

    /// Deals with a refusal that is no conflict. Returning an object, or its absence, has the write decided again.
    fn recover(
        &mut self,
        refusal: ApiError,
        _live: Live,
        _writer: &mut Writer<'_>,
    ) -> impl Future<Output = Result<Live, ApiError>> + Send {
        async { Err(refusal) }
    }
}

/// Writes one object, and tells the caches the result, so that the next read sees it.
pub(crate) struct Writer<'a> {
    cluster: &'a Cluster,
    kind: &'a KindInfo,
    key: &'a Key,
    write_options: WriteOptions<'a>,
    /// Whether a dry run has deleted the object. The API server still has it, so it cannot try out what comes next.
    deleted_in_dry_run: bool,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(cluster: &'a Cluster, kind: &'a KindInfo, key: &'a Key, write_options: WriteOptions<'a>) -> Self {
        Self {
            cluster,
            kind,
            key,
            write_options,
            deleted_in_dry_run: false,
        }
    }

    /// Makes `mutation` hold. `live` is the caller's latest knowledge of the object, usually from a cache.
    pub(crate) async fn mutate<I: Mutation>(
        &mut self,
        mutation: &mut I,
        mut live: Live,
    ) -> Result<MutationResult, ApiError> {
        let mut was_written = false;
        let mut setbacks = 0;
        let mut place = self.cluster.turns.join(self.kind, self.key);
        while setbacks < ATTEMPTS {
            let decided = mutation.decide(live.as_deref()).await?;
            let Some(write) = decided.map(|write| self.for_dry_run(write, mutation, live.as_deref())) else {
                return Ok(MutationResult { live, was_written });
            };
            if !place.has_the_turn() {
                if let Some(earlier_write) = self.write_options.guard.and_then(|guard| guard.prerequisite(&write)) {
                    earlier_write.await?;
                }
                if let Some(later) = place.take_turn(live.as_deref()).await {
                    mutation.start_over();
                    live = Some(later);
                    continue;
                }
            }
            let attempt = self.attempt(&write, live.as_deref());
            if let Some(guard) = self.write_options.guard {
                guard.check(&write)?;
            }
            if self
                .write_options
                .observer
                .is_some_and(|observer| observer.postpones(&attempt))
            {
                return Ok(MutationResult { live, was_written });
            }
            let refusal = match self.send(&write, live.as_deref()).await {
                Ok(after) => {
                    if let (Some(before), Some(after)) = (&live, &after) {
                        mutation.changed(before, after);
                    }
                    place.wrote(&after);
                    live = after;
                    was_written = true;
                    match mutation.written() {
                        Remaining::Changes => continue,
                        // A plan does not show who manages a field.
                        Remaining::FieldOwnership if !self.cluster.is_dry_run() => continue,
                        _ => return Ok(MutationResult { live, was_written }),
                    }
                }
                Err(refusal) => refusal,
            };
            setbacks += 1;
            // Dealing with the refusal may take other writes to the same object.
            place.give_way();
            let recovered = if refusal.is_conflict() {
                Err(refusal)
            } else {
                mutation.recover(refusal, live.clone(), self).await
            };
            live = match recovered {
                Err(error) if error.is_conflict() => {
                    mutation.start_over();
                    self.refresh(live.as_deref()).await?
                }
                recovered => recovered?,
            };
        }
        let message = format!("cannot {} {} {}: others keep changing it", I::VERB, self.kind, self.key);
        Err(ApiError::new(ErrorClass::Refused(409), message))
    }

    /// What a plan sends in place of `write`. Outside a plan it is the same.
    fn for_dry_run(&self, write: Write, mutation: &mut impl Mutation, live: Option<&Object>) -> Write {
        if !self.cluster.is_dry_run() {
            return write;
        }
        let is_from_dry_run = self
            .cluster
            .caches
            .of_kind(self.kind)
            .any(|cache| cache.is_from_dry_run(self.key));
        match (&write, live) {
            (Write::Apply { .. }, Some(live)) if is_from_dry_run => mutation.as_patch(live).unwrap_or(write),
            _ => write,
        }
    }

    /// Reads the object from the API server, and tells the caches. `known` is struck from them if it has gone.
    pub(crate) async fn refresh(&self, known: Option<&Object>) -> Result<Live, ApiError> {
        let found = self.cluster.fetch(self.kind, self.key).await?;
        if known
            .zip(found.as_ref())
            .is_some_and(|(known, found)| found.version < known.version)
        {
            return Err(self.cluster.relist_everything(self.kind));
        }
        if let Some(response) = response(known, found.as_ref()) {
            self.cluster.caches.learn(self.kind, self.key, &response);
        }
        Ok(found)
    }

    fn attempt<'w>(&self, write: &'w Write, before: Option<&'w Object>) -> WriteAttempt<'w>
    where
        'a: 'w,
    {
        WriteAttempt {
            kind: self.kind,
            key: self.key,
            field_manager: self.write_options.field_manager,
            write,
            before,
        }
    }

    /// Returns what is there after the write.
    async fn send(&mut self, write: &Write, before: Option<&Object>) -> Result<Live, ApiError> {
        let attempt = self.attempt(write, before);
        let observer = self.write_options.observer;
        let managers = match observer {
            Some(observer) if observer.wants_managers(&attempt) => {
                Some(self.cluster.fetch_managers(self.kind, self.key).await)
            }
            _ => None,
        };

        let WriteOptions {
            request, sets_fields, ..
        } = self.write_options;
        let writer = request.map(|request| WritingPass { request, sets_fields });
        let pending = self.cluster.caches.begin_write(self.kind, self.key, writer);
        let after = match write {
            Write::Apply { hashes, .. } => {
                let stored = self.apply(write, before).await?;
                stored.remember_apply(*hashes);
                Some(stored)
            }
            Write::Create(_) => Some(self.apply(write, before).await?),
            // A patch that removes the last finalizer lets a deletion finish.
            Write::Patch(patch) | Write::PatchStatus(patch) => {
                let json = match before.and_then(|before| self.worked_out(patch, before)) {
                    Some(json) => json,
                    None => self.call(write, before).await?,
                };
                let stored = self.cluster.parse(self.kind, &json)?;
                Some(stored).filter(|stored| !stored.terminating || self.lingers(stored))
            }
            Write::Delete(_) => self.delete(write, before).await?,
        };

        if let Some(observer) = observer
            && before.map(|it| &it.version) != after.as_ref().map(|it| &it.version)
        {
            observer.changed(&attempt, after.as_deref(), managers.as_deref());
            self.write_options.observer = None;
        }
        self.publish(pending, before, after.as_ref());
        Ok(after)
    }

    /// The result of the runtime's own patch in a plan. The API server would try each on what it has stored, without the last.
    fn worked_out(&self, patch: &Value, before: &Object) -> Option<String> {
        if !self.write_options.is_bookkeeping || !self.cluster.is_dry_run() {
            return None;
        }
        let mut object = before.part()?;
        json_patch::merge(&mut object, patch);
        Some(object.to_string())
    }

    async fn call(&self, write: &Write, before: Option<&Object>) -> Result<String, ApiError> {
        let mut request = write.request(self.kind, self.key, self.write_options.field_manager, before);
        if let (Write::Apply { is_once: true, .. }, Ok(request)) = (write, &mut request) {
            request.extensions_mut().insert(CreatedOnce);
        }
        let guard = self.write_options.guard;
        guard.inspect(|guard| guard.begins(self.kind, self.key));
        let answer = self.cluster.call(write.verb(), self.kind, self.key, request).await;
        guard.inspect(|guard| guard.ends(self.kind, self.key));
        answer
    }

    /// The API server cannot try out a creation that depends on an earlier dry run: one that deleted the object, or
    /// that would have created its namespace, its CRD or its role. The body is then taken for the result.
    async fn apply(&self, write: &Write, before: Option<&Object>) -> Result<Arc<Object>, ApiError> {
        let assumed = match write {
            Write::Apply { body, .. } | Write::Create(body) if before.is_none() && self.cluster.is_dry_run() => {
                Some(body)
            }
            _ => None,
        };
        let json = match assumed {
            Some(body) if self.deleted_in_dry_run => body.to_string(),
            Some(body) => match self.call(write, before).await {
                Err(error) if error.code() == Some(404) && self.may_follow_from_dry_run(&error) => body.to_string(),
                answer => answer?,
            },
            None => self.call(write, before).await?,
        };
        self.cluster.parse(self.kind, &json)
    }

    fn may_follow_from_dry_run(&self, not_found: &ApiError) -> bool {
        let is_needed_by_others = |kind: &str| ["ClusterRole", "CustomResourceDefinition", "Role"].contains(&kind);
        let mut caches = self.cluster.caches.iter();
        not_found.to_string().contains("namespaces \"")
            || caches.any(|cache| is_needed_by_others(&cache.kind().name) && cache.has_dry_runs())
    }

    /// Returns what is left while finalizers or a grace period hold the object.
    async fn delete(&mut self, write: &Write, before: Option<&Object>) -> Result<Live, ApiError> {
        match self.call(write, before).await {
            Ok(_) if self.cluster.is_dry_run() => {
                self.deleted_in_dry_run = true;
                Ok(None)
            }
            // If the object went at once, the response is a Status, which does not parse as an object.
            Ok(json) => Ok(self
                .cluster
                .parse(self.kind, &json)
                .ok()
                .filter(|left| left.terminating && self.lingers(left))),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Whether something still keeps a terminating object from going.
    fn lingers(&self, terminating: &Object) -> bool {
        let meta = terminating.meta();
        // A Namespace keeps its finalizer in its spec.
        !meta.finalizers.is_empty() || meta.deletion_grace_period_seconds > Some(0) || self.kind.is("", "Namespace")
    }

    /// Tells the journal and the caches what happened.
    fn publish(&self, pending: InFlightWrite<'_>, before: Option<&Object>, after: Option<&Arc<Object>>) {
        if let Some(journal) = &self.cluster.transport.policy.journal {
            journal.note(Effect::Write {
                kind: self.kind.api.clone(),
                key: self.key.clone(),
                site_suffix: self.kind.site_suffix(),
                before: before.and_then(Object::part),
                after: after.and_then(|after| after.part()),
            });
        }
        match response(before, after) {
            Some(response) if self.cluster.is_dry_run() => {
                self.cluster.caches.add_dry_run(self.kind, self.key, &response)
            }
            Some(response) => pending.finish(response),
            None => {}
        }
    }
}

/// What the caches are to learn. An object that is absent, and was not known before, is nothing new to them.
fn response(before: Option<&Object>, after: Option<&Arc<Object>>) -> Option<Response> {
    match after {
        Some(after) => Some(Response::Stored(after.clone())),
        None => before.map(Response::deleted),
    }
}
