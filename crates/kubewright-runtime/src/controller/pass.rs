//! What one pass knows and has done so far.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::Controller;
use super::schedule::Cause;
use super::status::Draft;
use crate::apply::ownership::{self, Claim, Owner};
use crate::apply::{ATTEMPTS, Children};
use crate::cache::{Cache, Dependent, Object, Query};
use crate::client::Objects;
use crate::error::{ApiError, Class};
use crate::events::Report;
use crate::key::Key;
use crate::kind::KindInfo;
use crate::runtime::Core;
use crate::stage::Effect;

/// One run of a reconciler for one object. Handles take it, to know whose children and reads they deal with.
pub struct Pass<T> {
    pub(crate) state: Arc<PassState>,
    /// The workflow step that this is for.
    pub(crate) step: Option<String>,
    target: PhantomData<fn() -> T>,
}

impl<T> Pass<T> {
    pub(crate) fn new(state: Arc<PassState>) -> Self {
        Self { state, step: None, target: PhantomData }
    }

    pub(crate) fn in_step(&self, step: &str) -> Self {
        Self { step: Some(step.to_owned()), ..Self::new(self.state.clone()) }
    }

    /// The Target's namespace and name.
    pub fn key(&self) -> &Key {
        &self.state.me.key
    }

    /// Whether this is `<operator> plan`. Handles then store nothing, so guard only your own side effects with this.
    pub fn is_dry_run(&self) -> bool {
        self.state.core.stack.is_dry_run()
    }

    /// Records a Normal Event on the Target. Repeats are counted, floods are dropped, and the pass never waits for it.
    pub fn event(&self, reason: &str, note: impl Into<String>) {
        self.state.event(false, reason, &note.into());
    }

    /// Records a Warning Event on the Target. A failed pass gets one without this.
    pub fn warning(&self, reason: &str, note: impl Into<String>) {
        self.state.event(true, reason, &note.into());
    }
}

impl<T> fmt::Debug for Pass<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").field("object", &format_args!("{}", self.state.me.key)).finish_non_exhaustive()
    }
}

pub(crate) struct PassState {
    pub(crate) core: Arc<Core>,
    pub(crate) controller: Arc<Controller>,
    /// The version that the pass started from.
    pub(crate) target: Arc<Object>,
    pub(crate) me: Dependent,
    pub(crate) cause: Cause,
    pub(crate) progress: Mutex<Progress>,
}

#[derive(Default)]
pub(crate) struct Progress {
    /// By qualified kind and key.
    pub(crate) declared: BTreeMap<(String, Key), Declared>,
    /// The objects that `Fields` were set on, named likewise.
    pub(crate) fields: BTreeSet<(String, Key)>,
    pub(crate) actions: BTreeSet<String>,
    /// Steps that did not run, and whose children must stay.
    pub(crate) skipped_steps: BTreeSet<String>,
    /// Applies that failed or were cancelled. While there are any, `declared` may be short of what was meant.
    pub(crate) unfinished: usize,
    /// Failures that fail the pass even if the author goes on.
    pub(crate) failures: Vec<ApiError>,
    pub(crate) status: Draft,
    pub(crate) reads: Reads,
    pub(crate) target_gone: bool,
}

#[derive(Clone)]
pub(crate) struct Declared {
    pub(crate) children: Arc<Children>,
    pub(crate) object: Option<Arc<Object>>,
    pub(crate) step: Option<String>,
}

/// What a write to the Target is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Finalizers,
    Status,
    /// A status that must not be lost, even if the Target has moved to another shard.
    Checkpoint,
}

/// Queries by the address of their cache.
pub(crate) type Reads = std::collections::HashMap<(usize, Query), Arc<Cache>>;

impl PassState {
    pub(crate) fn owner(&self) -> Owner<'_> {
        Owner { manager: &self.controller.manager, kind: self.controller.kind(), object: &self.target, step: None }
    }

    pub(crate) fn claim(&self, child: &Object) -> Claim {
        ownership::claim(self.owner(), child, &child.meta(), &self.core.identity)
    }

    pub(crate) fn objects<'a>(&'a self, kind: &'a KindInfo) -> Objects<'a> {
        Objects { pass: self, kind, manager: &self.controller.manager }
    }

    /// The key of `name` in `namespace`, or else in the Target's.
    pub(crate) fn locate(&self, kind: &KindInfo, namespace: Option<&str>, name: &str) -> Result<Key, ApiError> {
        let namespace = namespace.or(self.me.key.namespace()).filter(|_| kind.namespaced);
        if kind.namespaced && namespace.is_none_or(|namespace| namespace.is_empty() || namespace.contains('/')) {
            let message = format!("{kind} {name} needs the name of a namespace; use the method that ends in `_in`");
            return Err(ApiError::new(Class::Misuse, message));
        }
        Ok(Key::new(namespace, name))
    }

    /// Reads from a cache, and has this Target woken when the answer changes.
    pub(crate) fn read(&self, cache: &Arc<Cache>, query: Query) -> Result<Vec<Arc<Object>>, ApiError> {
        let found = cache.read(&query, Some(&self.me));
        self.progress.lock().reads.insert((Arc::as_ptr(cache).addr(), query), cache.clone());
        found
    }

    pub(crate) fn declare(&self, children: &Arc<Children>, step: Option<&str>, key: Key, object: Option<Arc<Object>>) {
        let declared = Declared { children: children.clone(), object, step: step.map(str::to_owned) };
        self.progress.lock().declared.insert((children.cache.kind().qualified(), key), declared);
    }

    pub(crate) fn event(&self, warning: bool, reason: &str, note: &str) {
        match self.record() {
            _ if let Some(journal) = self.core.stack.journal() => {
                journal.0.lock().push(Effect::Event { reason: reason.to_owned(), note: note.to_owned() });
            }
            Some((cache, object)) => self.core.events.record(Report::new(
                &self.controller.name,
                cache.kind(),
                &object,
                warning,
                reason,
                note,
            )),
            None => tracing::debug!(reason, "there is no object for the Event: {note}"),
        }
    }

    /// The object that gets the status and the Events: the Target, or what stands for a Singleton.
    pub(crate) fn record(&self) -> Option<(&Arc<Cache>, Arc<Object>)> {
        match &self.controller.settings.record {
            Some((cache, key)) => Some((cache, cache.peek(key)?)),
            None => self.controller.kind().stored.then(|| (&self.controller.targets, self.target.clone())),
        }
    }

    pub(crate) fn is_served(&self, cache: &Arc<Cache>) -> bool {
        // Every reader is woken when that changes, and no object has this key.
        let _ = self.read(cache, Query::Object(Key::new(None, "")));
        cache.is_served()
    }

    /// Merges `patch(latest version)` into the Target or the status of its [record](Self::record), deciding again after a clash.
    ///
    /// Returns whether the Target is still there. A new object of the same name is not the Target.
    pub(crate) async fn patch_target(
        &self,
        part: Part,
        patch: impl Fn(&Object) -> Option<Value>,
    ) -> Result<bool, ApiError> {
        if self.core.stack.is_dry_run() {
            return Ok(true);
        }
        let Some((cache, record)) = self.record().filter(|_| !self.progress.lock().target_gone) else {
            return Ok(false);
        };
        let (kind, key) = (cache.kind(), &record.key);
        let objects = self.objects(kind);
        // A Target that is not in the cache may only have left the selector.
        let mut latest = cache.peek(key).or_else(|| Some(record.clone()));
        for _ in 0..ATTEMPTS {
            let Some(base) = latest.filter(|latest| latest.uid == record.uid) else {
                self.progress.lock().target_gone = true;
                return Ok(false);
            };
            if part != Part::Checkpoint && !self.is_in_shard(&base) {
                return Err(super::handover::left(key));
            }
            let Some(patch) = patch(&base) else { return Ok(true) };
            latest = match objects.merge(&base, part != Part::Finalizers, patch).await {
                Ok(Some(_)) => return Ok(true),
                Ok(None) => None,
                Err(error) if error.is_clash() => objects.refresh(key, Some(&base)).await?,
                Err(error) if error.code() == Some(404) => match objects.refresh(key, Some(&base)).await? {
                    Some(live) if live.uid == base.uid => {
                        let fix = "its CRD has no status subresource; apply the current one from `crds`";
                        return Err(ApiError::new(
                            error.class,
                            format!("cannot write the status of {kind} {key}: {fix}"),
                        ));
                    }
                    other => other,
                },
                Err(error) => return Err(error),
            };
        }
        Err(ApiError::new(Class::Refused(409), format!("cannot patch {kind} {key}: others keep changing it")))
    }
}

impl Controller {
    /// Makes `reads` the Target's registrations. With `keep`, the earlier ones stay too.
    pub(crate) fn settle_reads(&self, me: &Dependent, mut reads: Reads, keep: bool) {
        let earlier = self.reads.lock().remove(&me.key);
        for (read, cache) in earlier.into_iter().flatten() {
            if keep {
                reads.insert(read, cache);
            } else if !reads.contains_key(&read) {
                cache.unregister(&read.1, me);
            }
        }
        if !reads.is_empty() {
            self.reads.lock().insert(me.key.clone(), reads);
        }
    }
}
