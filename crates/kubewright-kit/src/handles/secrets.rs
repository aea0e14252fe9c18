use k8s_openapi::api::core::v1::Secret;
use kubewright_api::SecretKey;
use kubewright_runtime::{Error, Handle, Pass, Reconciler, Result, Setup, Watched};

use super::namespace_or_home;
use crate::decide::references::{Data, Reference, SECRET};

/// Reads the Secrets that a spec names. A change to one that a pass has used wakes the Target.
///
/// If one is missing, or lacks the key, the pass waits with the reason `SecretMissing`. To generate passwords or to restart
/// pods, take [`GeneratedSecrets`](crate::GeneratedSecrets) in its place.
///
/// ```
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Pass, Result};
/// async fn has_licence<T>(secrets: &Secrets, pass: &Pass<T>, licence: &SecretKey) -> Result<bool> {
///     Ok(!secrets.read(pass, licence).await?.is_empty())
/// }
/// ```
pub struct Secrets {
    all: Watched<Secret>,
}

impl<R: Reconciler> Handle<R> for Secrets {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl Secrets {
    /// It caches the metadata of Secrets, and the data of only those that are used.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self { all: setup.watches() }
    }

    /// The value of a key, in the Target's namespace.
    pub async fn read<T>(&self, pass: &Pass<T>, from: &SecretKey) -> Result<Vec<u8>> {
        let reference = Reference::to_key(from.name(), from.key());
        let mut data = self.select(pass, namespace_or_home(pass, None)?, &reference).await?;
        Ok(data.remove(from.key()).unwrap_or_default())
    }

    pub(super) async fn select<T>(&self, pass: &Pass<T>, namespace: &str, reference: &Reference) -> Result<Data> {
        let secret = self.all.fetch_in(pass, namespace, &reference.name).await?;
        selected(reference, secret.as_deref())
    }
}

pub(super) fn selected(reference: &Reference, secret: Option<&Secret>) -> Result<Data> {
    let selected = reference.select(&SECRET, secret.map(data_of));
    selected.map_err(|missing| Error::waiting("SecretMissing", missing))
}

pub(super) fn data_of(secret: &Secret) -> Data {
    secret
        .data
        .iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value.0.clone()))
        .collect()
}
