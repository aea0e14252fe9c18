//! The ways to a status.

use std::sync::Arc;

use kube::core::object::HasStatus;
use kubewright_internal::shape::Shape;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Setup;
use crate::author::handles::Status;
use crate::author::{Pass, PassEnding, Reconciler, Singleton};
use crate::cluster::events;
use crate::model::{Key, Kind, KindInfo};
use crate::pass::state::{Origin, StatusObject, StatusRole};
use crate::store::{Coverage, Source, WatchRole};

/// # Status
impl<R: Reconciler> Setup<R> {
    /// A handle for the Target's status. This controller then maintains `Ready` and `observedGeneration`, so `S` must
    /// be a `#[status]`, or hold a flattened `StandardStatus`.
    ///
    /// If no controller of one of the operator's own kinds has a handle for its status, the first maintains those two.
    pub fn status<S>(&mut self) -> Status<S>
    where
        R::Target: HasStatus<Status = S>,
        S: Default + Serialize + DeserializeOwned + JsonSchema,
    {
        self.standard_status()
    }

    fn standard_status<S: Default + Serialize + DeserializeOwned + JsonSchema>(&mut self) -> Status<S> {
        let schema = schemars::schema_for!(S);
        let has = |field: &str| schema.pointer(&format!("/properties/{field}")).is_some();
        if !has("conditions") || !has("observedGeneration") {
            let fix = "add the field `#[serde(flatten)] pub standard: StandardStatus`";
            self.problem(format!(
                "{} has no `conditions` and `observedGeneration`; {fix}",
                S::schema_name()
            ));
        }
        self.handles.status = StatusRole::Owner;
        self.handles.status_shape = Some(Arc::new(Shape::of(kubewright_api::internal::outline::<S>())));
        Status::new()
    }

    /// A handle for some fields and conditions of a status whose `Ready` another controller maintains.
    pub fn partial_status<S: Default + Serialize + DeserializeOwned>(&mut self) -> Status<S> {
        if self.handles.status == StatusRole::None {
            self.handles.status = StatusRole::Partial;
        }
        Status::new()
    }

    /// A handle for a status of your own shape, such as an earlier operator's. No condition is added to it. `hook` runs
    /// after each pass, also a failed or paused one, and what it sets goes into that pass's one status write.
    ///
    /// ```
    /// # use kubewright_runtime::*;
    /// #[derive(Default, serde::Deserialize, serde::Serialize)]
    /// struct DatabaseStatus {
    ///     phase: String,
    /// }
    ///
    /// fn status<R: Reconciler>(setup: &mut Setup<R>) -> Status<DatabaseStatus> {
    ///     setup.status_from_ending(|status: &Status<DatabaseStatus>, pass, ending| {
    ///         let phase = if ending.is_ready() { "Running" } else { "Pending" };
    ///         status.update(pass, |status| status.phase = phase.to_owned());
    ///         status.set_condition(pass, "Available", ending.is_ready(), ending.reason(), ending.message());
    ///     })
    /// }
    /// ```
    pub fn status_from_ending<S: Default + Serialize + DeserializeOwned + 'static>(
        &mut self,
        hook: impl Fn(&Status<S>, &Pass<R::Target>, &PassEnding) + Send + Sync + 'static,
    ) -> Status<S> {
        if self.ending_hook.is_some() {
            self.problem("`status_from_ending` is called twice; do both in one hook");
        }
        self.ending_hook = Some(Box::new(move |pass, ending| hook(&Status::new(), pass, ending)));
        self.partial_status()
    }
}

/// # The status of a `Singleton`
impl<R: Reconciler<Target = Singleton>> Setup<R> {
    /// Makes one object stand for the Singleton: it gets the status and the Events, and a pause annotation on it holds
    /// the controller. While it does not exist, nothing is reported; an `Owned<K>` can create it.
    pub fn status_on<K>(&mut self, key: Key) -> Status<K::Status>
    where
        K: Kind + HasStatus<Status: Default + Serialize + DeserializeOwned + JsonSchema>,
    {
        let coverage = key
            .namespace()
            .map_or(Coverage::WholeCluster, |name| Coverage::Namespace(name.to_owned()));
        let source = Source {
            coverage,
            ..Source::new(KindInfo::of::<K>())
        };
        if source.kind.namespaced != key.namespace().is_some() {
            self.problem(format!(
                "the key of the {} {key} must have a namespace just if its kind does",
                source.kind
            ));
        }
        self.declarations.grant(&source, "/status", &["patch"]);
        self.declarations.grants.push(events::grant(&source));
        let source = self.watch(source, WatchRole::Readable, &["get"]);
        self.origin = Origin::Singleton(Some(StatusObject { source, key }));
        self.standard_status()
    }
}
