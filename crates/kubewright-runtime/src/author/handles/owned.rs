use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use kube::api::PropagationPolicy;
use kube::core::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Child;
use crate::author::Pass;
use crate::model::{ApiError, ErrorClass, Object, Result};
use crate::pass::children::declare::Children;
use crate::pass::children::delete::{DeleteChild, Proof};
use crate::pass::children::desired::{ApplyMode, Input};
use crate::pass::children::{batch, ownership, readiness};
use crate::pass::state::ChildKind;

/// The Target's children of the kind `K`.
///
/// A child that a pass does not declare, by [`apply`](Self::apply), [`apply_all`](Self::apply_all),
/// [`ensure`](Self::ensure), [`update`](Self::update) or [`keep`](Self::keep), is deleted when the pass returns `Outcome::done()`. Any change
/// to a child wakes its owner. Declaring one twice with different values is an error. A Job runs once for its name. An object that is not the Target's child is never written or deleted.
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
    handle: Arc<ChildKind>,
    metadata: fn(&K) -> &ObjectMeta,
    /// Each handle has its own, as another's options could make a different child of the same value.
    hasher: RandomState,
}

impl<K: Serialize + DeserializeOwned> Owned<K> {
    pub(in crate::author) fn new(handle: Arc<ChildKind>, metadata: fn(&K) -> &ObjectMeta) -> Self {
        Self {
            handle,
            metadata,
            hasher: RandomState::new(),
        }
    }

    /// For a handle that is made anew in each pass, and must still recognise what it has applied before.
    pub(in crate::author) fn with_hasher(self, hasher: RandomState) -> Self {
        Self { hasher, ..self }
    }

    /// Creates or updates a child by server-side apply, unless that would change nothing.
    ///
    /// It needs a name. Its namespace defaults to the Target's, and its owner is filled in. Fields that it leaves out
    /// or sets to null are free for others to set. If this fails, the pass fails and prunes nothing, even if you ignore
    /// the error.
    pub async fn apply<T>(&self, pass: &Pass<T>, child: K) -> Result<Child<K>, ApiError> {
        self.write(pass, &child, ApplyMode::Apply).await
    }

    /// Applies the children side by side, and returns those that worked, in their order. One that fails is reported in `Ready` and retried, but it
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
            // If the batch is cancelled between two children, the rest are undeclared and must not be pruned.
            let pending = pass.context.ledger.begin();
            let mut writes = Vec::new();
            for child in &children {
                writes.push(self.write(pass, child, ApplyMode::ApplyInBatch));
            }
            let results = batch::run(&pass.context, writes).await;
            pending.succeed();
            results.into_iter().flatten().collect()
        }
    }

    /// Creates a child if it is absent, and otherwise leaves it as it is. Use it for a generated password.
    ///
    /// Such a Secret is retained, like a claim. If it is lost, no other is made: this fails with the reason `SecretLost`, and
    /// says how to ask for a new one.
    pub async fn ensure<T>(&self, pass: &Pass<T>, child: K) -> Result<Child<K>, ApiError> {
        self.write(pass, &child, ApplyMode::CreateOnce).await
    }

    /// Like [`ensure`](Self::ensure), but `build` is awaited only if there is no child of this name in the Target's
    /// namespace. Use it for a value that is costly to make, such as a key.
    pub async fn ensure_with<T>(
        &self,
        pass: &Pass<T>,
        name: &str,
        build: impl Future<Output = Result<K>>,
    ) -> Result<Child<K>> {
        if let Some(child) = self.get(pass, name)? {
            self.children(pass).keep(child.object.clone(), true);
            return Ok(child);
        }
        let child = build.await?;
        // Under another name it would never be found, and so be built on every pass.
        if (self.metadata)(&child).name.as_deref() != Some(name) {
            let message = format!(
                "cannot ensure {} {name}: what was built has another name",
                self.handle.kind()
            );
            return Err(ApiError::new(ErrorClass::Misuse, message).into());
        }
        Ok(self.ensure(pass, child).await?)
    }

    /// Like [`apply`](Self::apply), but it never creates the child, and returns `None` if there is none. Each such call
    /// costs a read.
    pub async fn update<T>(&self, pass: &Pass<T>, child: K) -> Result<Option<Child<K>>, ApiError> {
        self.write_if_allowed(pass, &child, ApplyMode::Update).await
    }

    /// Like [`apply`](Self::apply), but if somebody else has an object of that name, it leaves that alone and returns `None`. Use it
    /// for what only has to exist, such as a ServiceAccount. Within a minute of that object's going, the child is created.
    pub async fn apply_unless_taken<T>(&self, pass: &Pass<T>, child: K) -> Result<Option<Child<K>>, ApiError> {
        self.write_if_allowed(pass, &child, ApplyMode::UnlessTaken).await
    }

    /// Spares a child from pruning in this pass, without writing it.
    pub fn keep<T>(&self, pass: &Pass<T>, child: &Child<K>) {
        self.children(pass).keep(child.object.clone(), false);
    }

    /// Deletes a child now, even a retained one. Returns whether it has gone; if not, its going wakes the Target. A Secret or a
    /// Job that is deleted this way may be made again.
    pub async fn delete<T>(&self, pass: &Pass<T>, child: &Child<K>) -> Result<bool, ApiError> {
        self.delete_with(pass, child, PropagationPolicy::Background).await
    }

    /// Like [`delete`](Self::delete), with a choice of what becomes of the objects that the child owns, such as its pods.
    pub async fn delete_with<T>(
        &self,
        pass: &Pass<T>,
        child: &Child<K>,
        policy: PropagationPolicy,
    ) -> Result<bool, ApiError> {
        let deletion = DeleteChild {
            pass: &pass.context,
            handle: &self.handle,
            proof: Proof::Name,
            propagation: policy,
        };
        let left = deletion.delete(child.object.clone()).await?;
        Ok(left.is_none_or(|left| left.uid != child.object.uid))
    }

    /// The child of this name in the Target's namespace. Reading a child does not declare it.
    pub fn get<T>(&self, pass: &Pass<T>, name: &str) -> Result<Option<Child<K>>, ApiError> {
        self.find(pass, None, name)
    }

    /// The child of this name in another namespace.
    pub fn get_in<T>(&self, pass: &Pass<T>, namespace: &str, name: &str) -> Result<Option<Child<K>>, ApiError> {
        self.find(pass, Some(namespace), name)
    }

    /// Every child of the Target, by namespace and name.
    pub fn list<T>(&self, pass: &Pass<T>) -> Result<Vec<Child<K>>, ApiError> {
        let children = ownership::list(&pass.context, &self.handle)?;
        Ok(children.into_iter().map(|child| self.child(pass, child)).collect())
    }

    /// Whether the cluster serves the kind now. Only an [optional](crate::OwnedOptions::optional) one may not be.
    pub fn is_served<T>(&self, pass: &Pass<T>) -> bool {
        pass.context.is_served(&self.handle.source)
    }

    fn find<T>(&self, pass: &Pass<T>, namespace: Option<&str>, name: &str) -> Result<Option<Child<K>>, ApiError> {
        let context = &pass.context;
        let key = context.locate(self.handle.kind(), namespace, name)?;
        Ok(ownership::find(context, &self.handle, &key)?.map(|child| self.child(pass, child)))
    }

    async fn write<T>(&self, pass: &Pass<T>, child: &K, mode: ApplyMode) -> Result<Child<K>, ApiError> {
        let written = self.write_if_allowed(pass, child, mode).await?;
        written.ok_or_else(|| ApiError::new(ErrorClass::Refused(404), format!("the {} has gone", self.handle.kind())))
    }

    /// It gives `None` if the child is absent and `mode` does not create it.
    pub(in crate::author) async fn write_if_allowed<T>(
        &self,
        pass: &Pass<T>,
        child: &K,
        mode: ApplyMode,
    ) -> Result<Option<Child<K>>, ApiError> {
        let children = self.children(pass);
        let hash = self.hasher.hash_one((
            serde_json::to_vec(child).ok(),
            pass.key(),
            &pass.context.target.uid,
            &pass.declarer,
        ));
        let mut stored = children.keep_if_unchanged((self.metadata)(child), hash, mode);
        if stored.is_none() {
            let input = Input {
                value: serde_json::to_value(child),
                hash,
                mode,
            };
            // Boxing keeps the author's future small, however many applies it has.
            stored = Box::pin(children.write(input)).await?;
        }
        if let Some(object) = &stored
            && self.handle.needs_a_schema()
        {
            Box::pin(readiness::learn_schema(&pass.context, &self.handle, object)).await;
        }
        Ok(stored.map(|object| self.child(pass, object)))
    }

    fn children<'a, T>(&'a self, pass: &'a Pass<T>) -> Children<'a> {
        Children {
            pass: &pass.context,
            handle: &self.handle,
            declarer: &pass.declarer,
        }
    }

    fn child<T>(&self, pass: &Pass<T>, object: Arc<Object>) -> Child<K> {
        Child::new(
            self.handle.clone(),
            object,
            readiness::schema(&pass.context, &self.handle),
        )
    }
}
