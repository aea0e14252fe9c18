//! The controller that holds an object for as long as Targets use it.
//!
//! The users' notes are the only record. They are restored with the Targets, and stay while a namespace is being emptied.

use std::marker::PhantomData;

use kube::ResourceExt;
use kube::core::ObjectMeta;
use kubewright_runtime::{Index, Kind, Outcome, Pass, Reconciler, Result, Setup, WatchOptions};

pub(super) const NOTE_PREFIX: &str = "uses.";
/// The value of the label that has a keeper's finalizer for its name.
pub(super) const IN_USE: &str = "in-use";

/// The value of a user's note.
pub(super) fn reference<K: Kind>(name: &str) -> String {
    format!("{}/{}/{name}", K::group(&()), K::kind(&()))
}

/// The finalizer of a keeper that still holds this object.
pub(crate) fn holder(metadata: &ObjectMeta) -> Option<&String> {
    let is_a_keepers = |name: &&String| {
        metadata
            .labels
            .as_ref()
            .and_then(|it| it.get(*name))
            .is_some_and(|it| it == IN_USE)
    };
    metadata.finalizers.iter().flatten().find(is_a_keepers)
}

pub(super) struct Keeper<User, Used> {
    users: Index<User>,
    used: PhantomData<fn() -> Used>,
}

impl<User: Kind, Used: Kind> Keeper<User, Used> {
    pub(super) fn new(setup: &mut Setup<Self>, finalizer: &str) -> Self {
        let labelled = WatchOptions::default().labels(finalizer);
        // No Secret's data is cached. A custom kind could not be decoded without its spec.
        let is_core = Used::group(&()).is_empty();
        setup.target_options(if is_core { labelled.metadata_only() } else { labelled });
        setup.finalizer_named(finalizer, Self::wait_for_users).allow_plan();
        Self {
            users: setup.index(WatchOptions::default(), used_by),
            used: PhantomData,
        }
    }

    async fn wait_for_users(&self, _: &Used, pass: &Pass<Used>) -> Result<Outcome> {
        let mut users = self.users.lookup(pass, &reference::<Used>(pass.key().name()))?;
        let uid = pass.metadata().uid;
        users.retain(|user| user.uid() != uid);
        let Some(first) = users.iter().map(|user| user.name_any()).min() else {
            return Ok(Outcome::done());
        };
        let more = if users.len() > 1 { ", and others do" } else { "" };
        let message = format!("the {} {first} still uses it{more}", User::kind(&()));
        pass.event("InUse", &message);
        Ok(Outcome::waiting("InUse", message))
    }
}

impl<User: Kind, Used: Kind> Reconciler for Keeper<User, Used> {
    type Target = Used;

    async fn reconcile(&self, _: &Used, _: &Pass<Used>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}

fn used_by<User: Kind>(user: &User) -> Vec<String> {
    // In a foreground deletion it may be waiting for the very object that it used.
    let has_a_cleanup = user.finalizers().iter().any(|name| name != "foregroundDeletion");
    if user.meta().deletion_timestamp.is_some() && !has_a_cleanup {
        return Vec::new();
    }
    let part = format!("/note.{NOTE_PREFIX}");
    let notes = user.annotations().iter().filter(|(name, _)| name.contains(&part));
    notes.map(|(_, reference)| reference.clone()).collect()
}
