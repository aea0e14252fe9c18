//! One real pass at a time, with no cluster.

mod client;
mod outcome;

use std::sync::Arc;

use anyhow::{Context, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, DynamicObject};
use kubewright::internal::store::{self, NAMESPACE};
use kubewright::{Key, Kind, Operator};
use kubewright_runtime::internal::{OnDemand, OnDemandWrites};
use serde_json::{Value, json};

use self::client::Backend;
pub use self::outcome::PassResult;
use crate::{Clock, Containers, Result, logging};
use kubewright_plane::objects;

/// Runs an operator's passes one at a time against objects in memory, in milliseconds.
///
/// The pass is the real one, with finalizers, pruning and conditions. The API server is not: nothing is validated,
/// defaulted, admitted or garbage collected, and an apply replaces an object's fields. Names are in the namespace
/// `default`, or written as `namespace/name`.
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Secret};
/// # use kubewright::*;
/// # struct Mirror(Owned<ConfigMap>);
/// # impl Reconciler for Mirror {
/// #     type Target = Secret;
/// #     async fn reconcile(&self, secret: &Secret, pass: &Pass<Secret>) -> Result<Outcome> {
/// #         self.0.apply(pass, ConfigMap { metadata: secret.metadata.clone(), ..Default::default() }).await?;
/// #         Ok(Outcome::done())
/// #     }
/// # }
/// # #[tokio::main] async fn main() -> kubewright_test::Result<()> {
/// let operator = Operator::new("mirror", "example.com").controller("mirror", |setup| Mirror(setup.owns()));
/// let harness = kubewright_test::Harness::new(operator).await?;
/// harness.given_yaml("{apiVersion: v1, kind: Secret, metadata: {name: a}}")?;
/// let pass = harness.pass::<Secret>("a").await?;
/// assert!(pass.is_done() && pass.applied::<ConfigMap>("a").is_some());
/// # Ok(()) }
/// ```
pub struct Harness {
    stage: OnDemand,
    backend: Arc<Backend>,
    clock: Clock,
}

impl Harness {
    /// Sets the controllers up, and builds their `Shared` state. Give them fakes when you construct the operator.
    pub async fn new(operator: Operator) -> Result<Self> {
        Self::with_flags(operator, &[]).await
    }

    /// Like [`new`](Self::new), for an operator that has flags of its own.
    pub async fn with_flags(operator: Operator, flags: &[&str]) -> Result<Self> {
        logging::to_test_output();
        let backend = Arc::<Backend>::default();
        let clock = Clock::default();
        let mut runtime = kubewright::internal::into_runtime(operator, flags)?;
        clock.attach(&mut runtime);
        let mut stage = OnDemand::start(runtime, backend.clone().client(), OnDemandWrites::Simulated)?;
        stage.ready().await?;
        backend.store.lock().add_system_namespace();
        Ok(Self { stage, backend, clock })
    }

    /// What `pass.now()` tells.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Has `containers` answer `exec` and `logs` for the pods that were given.
    pub fn simulate_containers(&self, containers: Containers) {
        *self.backend.containers.lock() = containers;
    }

    /// Stores an object, status included, or replaces it.
    pub fn given<K: Kind>(&self, object: &K) -> Result<()> {
        self.put(
            &ApiResource::erase::<K>(&()),
            objects::is_namespaced::<K>(),
            json!(object),
        )
    }

    /// Like [`given`](Self::given), for each document of a YAML or JSON text. Their kinds must have handles, except a CRD,
    /// which tells the pass whether a kind that has no Rust type has a status.
    pub fn given_yaml(&self, text: &str) -> Result<()> {
        objects::parse(text)?.into_iter().try_for_each(|object| {
            let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
            let crd = ApiResource::erase::<CustomResourceDefinition>(&());
            let (resource, namespaced) = self
                .stage
                .kind(version, kind)
                .or_else(|| (kind == crd.kind).then_some((crd, false)))
                .with_context(|| format!("no controller watches {version} {kind}"))?;
            self.put(&resource, namespaced, object)
        })
    }

    fn put(&self, resource: &ApiResource, namespaced: bool, object: Value) -> Result<()> {
        let given = self.backend.store.lock().give(resource, namespaced, object);
        given.map_err(anyhow::Error::msg)?;
        self.tell_caches();
        Ok(())
    }

    /// Does the work of the watches, for the test's own writes and for those that a pass made through `Direct`.
    fn tell_caches(&self) {
        let changes = std::mem::take(&mut self.backend.store.lock().changes);
        for (object, gone) in changes {
            self.stage.learn(&object, gone);
        }
    }

    /// Changes an object by a JSON merge patch. Use it to play another controller too, as by making a child ready.
    pub fn patch<K: Kind>(&self, name: &str, patch: Value) -> Result<()> {
        let mut object = self
            .stored::<K>(name)
            .with_context(|| format!("there is no {} {name}", K::kind(&())))?;
        json_patch::merge(&mut object, &patch);
        self.put(&ApiResource::erase::<K>(&()), objects::is_namespaced::<K>(), object)
    }

    /// Deletes an object. One that has finalizers stays, terminating, for a pass to clean up.
    pub fn delete<K: Kind>(&self, name: &str) -> Result<()> {
        self.patch::<K>(name, store::deletion())
    }

    /// An object as it is now, with the status and finalizers that passes gave it.
    pub fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        Ok(self.stored::<K>(name).map(serde_json::from_value).transpose()?)
    }

    /// Like [`get`](Self::get), for a kind that a handle has and that has no Rust type.
    pub fn get_dynamic(&self, kind: &ApiResource, name: &str) -> Result<Option<DynamicObject>> {
        let known = self.stage.kind(&kind.api_version, &kind.kind);
        let (kind, namespaced) = known.with_context(|| format!("no controller watches {}", kind.kind))?;
        let stored = self
            .backend
            .store
            .lock()
            .get(&store::path(&kind, &key_in(namespaced, name)));
        Ok(stored.map(serde_json::from_value).transpose()?)
    }

    fn stored<K: Kind>(&self, name: &str) -> Option<Value> {
        self.backend
            .store
            .lock()
            .get(&store::path(&ApiResource::erase::<K>(&()), &key::<K>(name)))
    }

    /// Runs one pass of the controller whose Target is `K`.
    pub async fn pass<K: Kind>(&self, name: &str) -> Result<PassResult> {
        let mut controllers = self.stage.controllers();
        controllers.retain(|controller| controller.kind == ApiResource::erase::<K>(&()) && !controller.is_a_companion);
        ensure!(
            controllers.len() == 1,
            "{} controllers have the Target {}; use `pass_of`",
            controllers.len(),
            K::kind(&())
        );
        self.pass_of(&controllers[0].name, &key::<K>(name)).await
    }

    /// Runs one pass of the controller that has this name, whatever its Target.
    pub async fn pass_of(&self, controller: &str, key: &Key) -> Result<PassResult> {
        let pass = self.stage.pass(controller, key).await;
        self.tell_caches();
        Ok(PassResult(pass.with_context(|| {
            format!("the controller {controller} has no Target {key}; use `given` first")
        })?))
    }
}

fn key<K: Kind>(name: &str) -> Key {
    key_in(objects::is_namespaced::<K>(), name)
}

fn key_in(namespaced: bool, name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap_or((NAMESPACE, name));
    Key::new(namespaced.then_some(namespace), name)
}
