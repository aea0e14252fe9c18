use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, PodTemplateSpec};
use kubewright_api::ConfigMapKey;
use kubewright_runtime::{Error, Handle, Pass, Reconciler, Result, Setup, WatchOptions, Watched};
use ring::digest::{SHA256, digest};

use super::{annotated, namespace_or_home};
use crate::Component;
use crate::decide::references::{self, CONFIG_MAP, Data, Reference};

/// The ConfigMaps that a spec names. A change to one that a pass has used wakes the Target.
///
/// If one is missing, or lacks the key, the pass waits with the reason `ConfigMapMissing`.
///
/// ```
/// # use k8s_openapi::api::core::v1::PodTemplateSpec;
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Pass, Result};
/// async fn pod<T>(maps: &ConfigMaps, pass: &Pass<T>, web: &Component, motd: &ConfigMapKey) -> Result<PodTemplateSpec> {
///     let pod = web.pod([container("main", "web:1").with_config_env("MOTD", motd)]);
///     maps.restart_on_change(pass, web, pod).await
/// }
/// ```
pub struct ConfigMaps {
    all: Watched<ConfigMap>,
}

impl<R: Reconciler> Handle<R> for ConfigMaps {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl ConfigMaps {
    /// It caches the metadata of ConfigMaps, and the data of only those that are used.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self {
            all: setup.watches_with(WatchOptions::default().metadata_only()),
        }
    }

    /// The value of a key, in the Target's namespace.
    pub async fn read<T>(&self, pass: &Pass<T>, from: &ConfigMapKey) -> Result<Vec<u8>> {
        let reference = Reference::to_key(from.name(), from.key());
        let mut data = self.select(pass, namespace_or_home(pass, None)?, &reference).await?;
        Ok(data.remove(from.key()).unwrap_or_default())
    }

    /// Adds the annotation `checksum/config-maps`, of every key that the template uses in variables and volumes.
    pub async fn restart_on_change<T>(
        &self,
        pass: &Pass<T>,
        of: &Component,
        pod: PodTemplateSpec,
    ) -> Result<PodTemplateSpec> {
        let namespace = namespace_or_home(pass, of.namespace())?;
        let mut used = BTreeMap::<String, Data>::new();
        for reference in references::used_by(&pod, &CONFIG_MAP) {
            let data = self.select(pass, namespace, &reference).await?;
            used.entry(reference.name).or_default().extend(data);
        }
        if used.is_empty() {
            return Ok(pod);
        }
        let checksum = digest(&SHA256, references::fingerprint(&used).as_bytes());
        Ok(annotated(pod, "checksum/config-maps", checksum.as_ref()))
    }

    async fn select<T>(&self, pass: &Pass<T>, namespace: &str, reference: &Reference) -> Result<Data> {
        let map = self.all.fetch_in(pass, namespace, &reference.name).await?;
        let selected = reference.select(&CONFIG_MAP, map.as_deref().map(data_of));
        selected.map_err(|missing| Error::waiting("ConfigMapMissing", missing))
    }
}

fn data_of(map: &ConfigMap) -> Data {
    let text = map
        .data
        .iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone().into_bytes()));
    let binary = map
        .binary_data
        .iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value.0.clone()));
    text.chain(binary).collect()
}
