//! The handle for one sort of outside resource.

mod apply;
mod child;
mod obstacles;
mod remove;
mod sort;

use std::sync::Arc;

use kubewright_runtime::internal::{DeclaredNotes, PassExtensions, SetupExtensions};
use kubewright_runtime::{Error, Kind, Pass, Reconciler, Result, Setup};

use self::sort::Sort;
use crate::accounts::{Account, Accounts};
use crate::provider::{Found, Phase, Provider};

/// Declares resources of one sort as children of the Target.
///
/// Each is created once, polled and mended, and counts towards `Ready`. It is deleted with its Target, unless it is retained. One that
/// holds no data also goes when a pass is done without declaring it.
///
/// ```
/// # use kubewright_outside::*;
/// # use kubewright_runtime::{Pass, Result};
/// async fn id<T, C: Provider<bool>>(buckets: &Managed<C, bool>, account: &Account<C>, pass: &Pass<T>) -> Result<String> {
///     let bucket = buckets.apply(pass, account, "uploads", &true).await?;
///     Ok(bucket.id().to_owned())
/// }
/// ```
pub struct Managed<C, Spec> {
    sort: Arc<Sort<C, Spec>>,
}

/// Options for [`Managed::new_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ManagedOptions {
    allows_adoption: bool,
}

impl ManagedOptions {
    /// Lets a Target adopt, or observe, any resource of its account that it names. Allow that only if those who may edit a Target may
    /// also have all that is in its account.
    #[must_use]
    pub fn allow_adoption(mut self) -> Self {
        self.allows_adoption = true;
        self
    }
}

impl<C: Provider<Spec>, Spec: Sync + 'static> Managed<C, Spec> {
    /// `sort` is a name such as `bucket`. It is in each mark, and names a finalizer, so it cannot change.
    pub fn new<R: Reconciler<Target: Kind>>(setup: &mut Setup<R>, sort: &str, accounts: &Accounts<C>) -> Self {
        Self::new_with(setup, sort, accounts, ManagedOptions::default())
    }

    /// Like [`new`](Self::new), with options.
    pub fn new_with<R: Reconciler<Target: Kind>>(
        setup: &mut Setup<R>,
        sort: &str,
        accounts: &Accounts<C>,
        options: ManagedOptions,
    ) -> Self {
        let sort = Arc::new(Sort::new(setup, sort, accounts.clone(), options.allows_adoption));
        setup.outside_children(&sort.name, sort.clone());
        Self { sort }
    }

    /// Declares one resource. `name` only tells it from the Target's others of this sort, so give one that a user's edit does not
    /// change.
    pub async fn apply<T>(
        &self,
        pass: &Pass<T>,
        account: &Account<C>,
        name: &str,
        spec: &Spec,
    ) -> Result<Resource<C::State>> {
        // Boxing keeps the author's future small.
        let applied = Box::pin(apply::declare(&self.sort, pass, account, name, spec)).await;
        let named = |why: &dyn std::fmt::Display| format!("{} {name}: {why}", self.sort.name);
        // The author's code may go on after an error, and `Ready` must not.
        let found = applied.inspect_err(|error| pass.child_is_not_ready(named(error)))?;
        let why_not_ready = match &found.phase {
            Phase::Ready => None,
            Phase::Busy(why) => Some(named(why)).inspect(|why| pass.child_is_not_ready(why)),
            Phase::Failed(why) => Some(named(why)).inspect(|why| pass.child_has_failed(why)),
        };
        Ok(Resource { found, why_not_ready })
    }

    /// Does now what the deletion of the Target would do to the resource of this `name`, if there is one. Until it has gone, `?` ends
    /// the pass as waiting.
    pub async fn delete<T>(&self, pass: &Pass<T>, name: &str) -> Result<()> {
        let note = self.sort.note_of(name);
        // A plan stores no note, so the end of its pass would find this one again.
        self.sort.notes.keep(pass, &note);
        Box::pin(remove::remove(&self.sort, pass, &note, false)).await
    }
}

/// A resource that a pass has declared.
pub struct Resource<State> {
    /// A new one may have no state yet.
    found: Found<Option<State>>,
    why_not_ready: Option<String>,
}

impl<State> Resource<State> {
    /// What the outside system knows it by. In a plan it is empty for one that would be created.
    pub fn id(&self) -> &str {
        &self.found.id
    }

    /// Its state, once it is ready and as declared. Until then, `?` ends the pass as waiting.
    pub fn ready(&self) -> Result<&State> {
        match (&self.found.state, &self.why_not_ready) {
            (Some(state), None) => Ok(state),
            (_, why) => Err(Error::waiting("ChildNotReady", why.clone().unwrap_or_default())),
        }
    }
}
