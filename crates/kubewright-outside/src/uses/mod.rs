//! References between kinds.

mod keeper;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{Patch, PatchParams};
use kube::{Resource, ResourceExt};
use kubewright_internal::json::items;
use kubewright_internal::outside::USES;
use kubewright_runtime::internal::{DeclaredNotes, PassExtensions, SetupExtensions};
use kubewright_runtime::{Direct, Error, Handle, Kind, Notes, Pass, Reconciler, Result, Setup, Watched};
use serde_json::json;

pub(crate) use self::keeper::holder;
use self::keeper::{IN_USE, Keeper, NOTE_PREFIX, reference};
use crate::digest;

/// By then the cache has heard of a write that came first.
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

/// Reads an object that a Target refers to, in its namespace. That object then cannot be deleted before the Target.
///
/// It adds the controller `<Target's kind>-uses-<K>`, which has a finalizer on each object that has been used.
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// # use kubewright_outside::Uses;
/// # use kubewright_runtime::{Pass, Result};
/// async fn has_settings<T>(settings: &Uses<ConfigMap>, pass: &Pass<T>) -> Result<bool> {
///     Ok(settings.get(pass, "settings").await?.data.is_some())
/// }
/// ```
pub struct Uses<K> {
    watched: Watched<K>,
    direct: Direct<K>,
    notes: Notes,
    /// It is also the label by which the keeper finds the object.
    finalizer: String,
}

impl<R, K> Handle<R> for Uses<K>
where
    R: Reconciler<Target: Kind>,
    K: Kind + Resource<Scope = NamespaceResourceScope> + Clone + Debug,
{
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl<K: Kind + Resource<Scope = NamespaceResourceScope> + Clone + Debug> Uses<K> {
    /// It brings the rights to read and to patch `K`.
    pub fn new<R: Reconciler<Target: Kind>>(setup: &mut Setup<R>) -> Self {
        let name = format!("{:.19}{USES}{:.18}", R::Target::kind(&()), K::kind(&())).to_lowercase();
        let finalizer = setup.finalizer_name(&name);
        let its_finalizer = finalizer.clone();
        setup.companion(&name, move |setup| Keeper::<R::Target, K>::new(setup, &its_finalizer));
        Self {
            watched: setup.watches(),
            direct: setup.direct(["patch"]),
            notes: setup.notes(),
            finalizer,
        }
    }

    /// The pass waits while the object is missing, is being deleted, or is not `Ready` for its present spec. So what that spec names
    /// has been found to be its own. A core kind such as Secret has no `Ready`, and while it is being deleted, still serves those who use it.
    pub async fn get<T>(&self, pass: &Pass<T>, name: &str) -> Result<Arc<K>> {
        let reference = reference::<K>(name);
        let note = format!("{NOTE_PREFIX}{}", digest::short(&reference));
        let is_a_user = self.notes.declare_current(pass, &note).is_some();
        let object = self.read(pass, name).await?;
        if !is_a_user || !K::group(&()).is_empty() {
            require_usable(&*object)?;
        }
        self.protect(pass, &object).await?;
        if is_a_user {
            return Ok(object);
        }
        // A note that has left can still be read, so it is cleared first, or setting it would send nothing.
        self.notes.set_later(pass, &note, None);
        self.notes.set(pass, &note, Some(&reference)).await?;
        // The keeper may have let it go just before the note was there.
        let object = self.read(pass, name).await?;
        if let Err(error) = require_living(&*object) {
            self.notes.set(pass, &note, None).await?;
            return Err(error);
        }
        Ok(object)
    }

    pub(crate) async fn read<T>(&self, pass: &Pass<T>, name: &str) -> Result<Arc<K>> {
        let kind = K::kind(&());
        let missing = || {
            Error::waiting(
                format!("{kind}Missing"),
                format!("the {kind} {name} does not exist; create it"),
            )
        };
        self.watched.fetch(pass, name).await?.ok_or_else(missing)
    }

    async fn protect<T>(&self, pass: &Pass<T>, object: &K) -> Result<()> {
        let has_the_finalizer = object.finalizers().contains(&self.finalizer);
        let has_the_label = object.labels().get(&self.finalizer).is_some_and(|it| it == IN_USE);
        let is_too_late = !has_the_finalizer && object.meta().deletion_timestamp.is_some();
        if is_too_late || (has_the_finalizer && has_the_label) {
            return Ok(());
        }
        let mut finalizers = object.finalizers().to_vec();
        finalizers.extend((!has_the_finalizer).then(|| self.finalizer.clone()));
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": object.resource_version(),
            "labels": {&self.finalizer: IN_USE},
            "finalizers": finalizers,
        }}));
        let api = self.direct.namespaced(pass, pass.key().namespace().unwrap_or_default());
        match api
            .patch_metadata(&object.name_any(), &PatchParams::default(), &patch)
            .await
        {
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {
                Err(pass.put_off(CONFLICT_PAUSE, "what it uses has just changed"))
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn require_living<K: Kind>(object: &K) -> Result<()> {
    let kind = K::kind(&());
    let message = format!("the {kind} {} is being deleted", object.name_any());
    match object.meta().deletion_timestamp {
        Some(_) => Err(Error::waiting(format!("{kind}Terminating"), message)),
        None => Ok(()),
    }
}

fn require_usable<K: Kind>(object: &K) -> Result<()> {
    require_living(object)?;
    if K::group(&()).is_empty() {
        return Ok(());
    }
    let json = serde_json::to_value(object)?;
    let ready = items(&json["status"]["conditions"]).find(|condition| condition["type"] == "Ready");
    let is_current = |observed: &serde_json::Value| observed.is_null() || *observed == json["metadata"]["generation"];
    if ready.is_some_and(|ready| ready["status"] == "True" && is_current(&ready["observedGeneration"])) {
        return Ok(());
    }
    let kind = K::kind(&());
    let message = format!("the {kind} {} is not ready", object.name_any());
    Err(Error::waiting(format!("{kind}NotReady"), message))
}
