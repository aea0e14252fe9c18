use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Pass;
use crate::apply::desired::Desired;
use crate::apply::ownership::Owner;
use crate::apply::{Children, Mode};
use crate::cache::{Object, Query};
use crate::controller::pass::PassState;
use crate::error::{ApiError, Class};
use crate::key::Key;
use crate::readiness::Readiness;

/// The Target's children of the kind `K`.
///
/// A child that a pass does not declare, by [`apply`](Self::apply), [`apply_all`](Self::apply_all),
/// [`ensure`](Self::ensure) or [`keep`](Self::keep), is deleted when the pass returns `Outcome::done()`. Any change
/// to a child wakes its owner. An object that is not the Target's child is never written or deleted.
///
/// ```
/// # use k8s_openapi::api::batch::v1::Job;
/// # use kubewright_runtime::*;
/// async fn run<T>(jobs: &Owned<Job>, pass: &Pass<T>, next: Job) -> Result<Outcome> {
///     for unfinished in jobs.list(pass)?.iter().filter(|job| !job.is_ready()) {
///         jobs.keep(pass, unfinished);
///     }
///     jobs.ensure(pass, next).await?;
///     Ok(Outcome::done()) // The other Jobs are deleted.
/// }
/// ```
pub struct Owned<K> {
    children: Arc<Children>,
    metadata: fn(&K) -> &ObjectMeta,
    /// Each handle has its own, as another's options could make a different child of the same value.
    hasher: RandomState,
}

impl<K: Serialize + DeserializeOwned> Owned<K> {
    pub(crate) fn new(children: Arc<Children>, metadata: fn(&K) -> &ObjectMeta) -> Self {
        Self { children, metadata, hasher: RandomState::new() }
    }

    /// Creates or updates a child by server-side apply, unless that would change nothing.
    ///
    /// It needs a name. Its namespace defaults to the Target's, and its owner is filled in. Fields that it leaves out
    /// or sets to null are free for others to set. If this fails, the pass fails and prunes nothing, even if you ignore the error.
    pub async fn apply<T>(&self, pass: &Pass<T>, child: K) -> Result<Child<K>, ApiError> {
        self.write(pass, &child, Mode::Apply, true).await
    }

    /// Applies each child and returns those that worked. One that fails is reported in `Ready` and retried, but it
    /// stops neither the others nor pruning.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
    /// # use kubewright_runtime::*;
    /// # fn map(team: &str, stage: &str) -> ConfigMap { ConfigMap::default() }
    /// # struct Teams { maps: Owned<ConfigMap>, teams: Vec<String>, stages: Vec<String> }
    /// # impl Reconciler for Teams {
    /// # type Target = Namespace;
    /// # async fn reconcile(&self, _: &Namespace, pass: &Pass<Namespace>) -> Result<Outcome> {
    /// let maps = self.teams.iter().flat_map(|team| self.stages.iter().map(|stage| map(team, stage)));
    /// self.maps.apply_all(pass, maps).await;
    /// # Ok(Outcome::done()) } }
    /// ```
    pub fn apply_all<T>(
        &self,
        pass: &Pass<T>,
        children: impl IntoIterator<Item = K>,
    ) -> impl Future<Output = Vec<Child<K>>> {
        // The future must not hold the iterator: the compiler cannot tell that one with nested closures is `Send`.
        let children: Vec<K> = children.into_iter().collect();
        async move {
            pass.state.progress.lock().unfinished += 1;
            let mut applied = Vec::new();
            for child in &children {
                applied.extend(self.write(pass, child, Mode::Apply, false).await);
            }
            pass.state.progress.lock().unfinished -= 1;
            applied
        }
    }

    /// Creates a child if it is absent, and otherwise leaves it as it is. Use it for a generated password.
    pub async fn ensure<T>(&self, pass: &Pass<T>, child: K) -> Result<Child<K>, ApiError> {
        self.write(pass, &child, Mode::CreateOnce, true).await
    }

    /// Spares a child from pruning in this pass, without writing it.
    pub fn keep<T>(&self, pass: &Pass<T>, child: &Child<K>) {
        pass.state.declare(&self.children, pass.step.as_deref(), child.object.key.clone(), Some(child.object.clone()));
    }

    /// Deletes a child now, even a retained one. Returns whether it has gone; if not, its going wakes the Target.
    pub async fn delete<T>(&self, pass: &Pass<T>, child: &Child<K>) -> Result<bool, ApiError> {
        let left = self.children.delete(&pass.state, child.object.clone()).await?;
        Ok(left.is_none_or(|left| left.uid != child.object.uid))
    }

    /// The child of this name in the Target's namespace. Reading a child does not declare it.
    pub fn get<T>(&self, pass: &Pass<T>, name: &str) -> Result<Option<Child<K>>, ApiError> {
        self.find(&pass.state, pass.state.locate(self.children.cache.kind(), None, name)?)
    }

    /// The child of this name in another namespace.
    pub fn get_in<T>(&self, pass: &Pass<T>, namespace: &str, name: &str) -> Result<Option<Child<K>>, ApiError> {
        self.find(&pass.state, pass.state.locate(self.children.cache.kind(), Some(namespace), name)?)
    }

    /// Every child of the Target, by namespace and name.
    pub fn list<T>(&self, pass: &Pass<T>) -> Result<Vec<Child<K>>, ApiError> {
        let cache = &self.children.cache;
        cache.require_synced(
            pass.key().namespace().filter(|_| !self.children.other_namespaces && cache.kind().namespaced),
        )?;
        let named = cache.children_of(pass.key()).into_iter();
        Ok(named.filter(|child| pass.state.claim(child).is_ours()).map(|child| self.child(child)).collect())
    }

    /// Whether the cluster serves the kind now. Only an [optional](OwnedOptions::optional) one may not be.
    pub fn is_served<T>(&self, pass: &Pass<T>) -> bool {
        pass.state.is_served(&self.children.cache)
    }

    fn find(&self, pass: &PassState, key: Key) -> Result<Option<Child<K>>, ApiError> {
        let found = self.children.cache.read(&Query::Object(key), None)?.pop();
        Ok(found.filter(|child| pass.claim(child).is_ours()).map(|child| self.child(child)))
    }

    async fn write<T>(&self, pass: &Pass<T>, child: &K, mode: Mode, vital: bool) -> Result<Child<K>, ApiError> {
        let (state, step) = (&pass.state, pass.step.as_deref());
        let given = self.hasher.hash_one((serde_json::to_vec(child).ok(), &state.me.key, &state.target.uid, step));
        if let Some(live) = self.children.settled(state, (self.metadata)(child), given) {
            state.declare(&self.children, step, live.key.clone(), Some(live.clone()));
            return Ok(self.child(live));
        }
        let written = write(&self.children, state, step, (serde_json::to_value(child), given), mode, vital);
        Box::pin(written).await.map(|object| self.child(object))
    }

    fn child(&self, object: Arc<Object>) -> Child<K> {
        Child { children: self.children.clone(), object, kind: PhantomData }
    }
}

/// A `vital` failure blocks pruning, as the author may have skipped other children because of it. So does a child
/// whose key is unknown.
async fn write(
    children: &Arc<Children>,
    pass: &PassState,
    step: Option<&str>,
    (value, given): (serde_json::Result<serde_json::Value>, u64),
    mode: Mode,
    vital: bool,
) -> Result<Arc<Object>, ApiError> {
    pass.progress.lock().unfinished += 1;
    let result = async {
        let kind = children.cache.kind();
        let value =
            value.map_err(|error| ApiError::new(Class::Misuse, format!("cannot serialize a {kind}: {error}")))?;
        let (owner, shard) = (Owner { step, ..pass.owner() }, pass.controller.shard.as_ref());
        let desired = Desired::new(value, given, children, owner, &pass.core.identity, shard);
        // No child has an impossible name, so pruning cannot take one for undeclared.
        if !vital && desired.as_ref().is_err_and(|error| error.class == Class::Invalid) {
            pass.progress.lock().unfinished -= 1;
        }
        let desired = desired?;
        let key = desired.key.clone();
        let result = children.apply(pass, desired, mode).await;
        pass.declare(children, step, key, result.as_ref().ok().cloned());
        if result.is_ok() || !vital {
            pass.progress.lock().unfinished -= 1;
        }
        result
    };
    result.await.inspect_err(|error| pass.progress.lock().failures.push(error.clone()))
}

/// A child as it is stored. It is decoded only when you ask.
pub struct Child<K> {
    children: Arc<Children>,
    object: Arc<Object>,
    kind: PhantomData<fn() -> K>,
}

impl<K: DeserializeOwned> Child<K> {
    /// Its name.
    pub fn name(&self) -> &str {
        self.object.key.name()
    }

    /// Its namespace, unless its kind has none.
    pub fn namespace(&self) -> Option<&str> {
        self.object.key.namespace()
    }

    /// Whether it is ready at its current generation, by the rule that the Target's `Ready` uses.
    pub fn is_ready(&self) -> bool {
        self.children.readiness_of(&self.object) == Readiness::Ready
    }

    /// The whole object, without `managedFields`.
    pub fn object(&self) -> Result<K, ApiError> {
        self.object.decode(self.children.cache.kind())
    }

    /// Its status alone, which is cheaper than [`object`](Self::object). An absent status is the default.
    pub fn status<S: DeserializeOwned + Default>(&self) -> Result<S, ApiError> {
        #[derive(Deserialize)]
        struct WithStatus<S> {
            status: Option<S>,
        }
        Ok(self.object.decode::<WithStatus<S>>(self.children.cache.kind())?.status.unwrap_or_default())
    }
}

type TypedRule<K> = dyn Fn(&K) -> bool + Send + Sync;

/// Options for [`Setup::owns_with`](crate::Setup::owns_with).
#[must_use]
pub struct OwnedOptions<K> {
    pub(crate) retain: Option<bool>,
    pub(crate) adopt: bool,
    pub(crate) recreate: bool,
    pub(crate) other_namespaces: bool,
    pub(crate) optional: bool,
    pub(crate) ready: Option<Box<TypedRule<K>>>,
}

impl<K> Default for OwnedOptions<K> {
    fn default() -> Self {
        Self { retain: None, adopt: false, recreate: false, other_namespaces: false, optional: false, ready: None }
    }
}

impl<K> OwnedOptions<K> {
    /// Retained children are never pruned and outlive their owner. A new owner of the same name takes them up again.
    /// PersistentVolumeClaims and Namespaces are retained unless you pass `false`.
    pub fn retain(mut self, retain: bool) -> Self {
        self.retain = Some(retain);
        self
    }

    /// Lets `apply` take over an existing object that nobody controls, such as one restored from a backup.
    ///
    /// Whoever can create a Target can then make the operator overwrite and delete objects of the same name.
    pub fn adopt(mut self) -> Self {
        self.adopt = true;
        self
    }

    /// Deletes and creates a child again when an immutable field changes. Otherwise the Target stalls, naming the field.
    pub fn recreate(mut self) -> Self {
        self.recreate = true;
        self
    }

    /// Allows children outside the Target's namespace. The Target gets a finalizer, which deletes them.
    pub fn other_namespaces(mut self) -> Self {
        self.other_namespaces = true;
        self
    }

    /// The cluster may lack the kind: ask [`Owned::is_served`] before applying. Its CRD's arrival wakes the Target.
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    /// Replaces the built-in readiness rule.
    pub fn ready_when(mut self, rule: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.ready = Some(Box::new(rule));
        self
    }
}
