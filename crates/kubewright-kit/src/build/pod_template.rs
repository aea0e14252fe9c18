use k8s_openapi::api::core::v1::{ConfigMapVolumeSource, PersistentVolumeClaimVolumeSource, PodTemplateSpec, Volume};
use kubewright_api::PodOverrides;
use kubewright_internal::json::entries;
use kubewright_runtime::{Error, Result};
use serde_json::{Value, json};

use super::sealed::Sealed;
use super::{labels, merge};

/// Changes a pod template.
pub trait PodTemplateExt: Sealed + Sized {
    /// Adds a volume for a claim that exists.
    #[must_use]
    fn with_claim(self, volume: &str, claim: &str) -> Self;

    /// Adds a volume with the keys of a ConfigMap as files.
    #[must_use]
    fn with_config_map(self, volume: &str, config_map: &str) -> Self;

    /// Merges a user's overrides in, as `kubectl patch` would. A mistake in them is a terminal error that names the field.
    ///
    /// Containers, variables, mounts, ports and volumes are matched by their keys and keep their order, and new ones come last.
    /// A probe's handler, or the source of a variable or a volume, takes the place of ours. `null` or `$patch: delete` removes,
    /// and `$patch: replace` replaces without merging.
    fn with_overrides(self, overrides: &PodOverrides) -> Result<Self>;
}

impl PodTemplateExt for PodTemplateSpec {
    fn with_claim(mut self, volume: &str, claim: &str) -> Self {
        let volumes = self.spec.get_or_insert_default().volumes.get_or_insert_default();
        volumes.push(Volume {
            name: volume.to_owned(),
            persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
                claim_name: claim.to_owned(),
                read_only: None,
            }),
            ..Volume::default()
        });
        self
    }

    fn with_config_map(mut self, volume: &str, config_map: &str) -> Self {
        let volumes = self.spec.get_or_insert_default().volumes.get_or_insert_default();
        volumes.push(Volume {
            name: volume.to_owned(),
            config_map: Some(ConfigMapVolumeSource {
                name: config_map.to_owned(),
                ..ConfigMapVolumeSource::default()
            }),
            ..Volume::default()
        });
        self
    }

    fn with_overrides(self, overrides: &PodOverrides) -> Result<Self> {
        let refuse =
            |problem| Error::terminal(format!("cannot use the pod overrides: {problem}")).reason("InvalidOverrides");
        overridden(&self, &json!(overrides)).map_err(refuse)
    }
}

fn overridden(template: &PodTemplateSpec, overrides: &Value) -> Result<PodTemplateSpec, String> {
    let merged = merge::strategic(json!(template), overrides)?;
    for label in [labels::APP, labels::INSTANCE, labels::PART] {
        let ours = template.metadata.as_ref().and_then(|it| it.labels.as_ref()?.get(label));
        let theirs = overrides["metadata"]["labels"][label].as_str();
        if ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs) {
            return Err(format!(
                "the label {label} selects the pods, and cannot be changed; use another"
            ));
        }
    }
    let template = serde_path_to_error::deserialize(&merged).map_err(|error| error.to_string())?;
    // k8s-openapi skips a field that it does not know, so a typo would do nothing in silence.
    match first_lost(&merged, &json!(template)) {
        Some(path) => Err(format!(
            "a pod template has no field {}; check its spelling and its indentation",
            path.trim_start_matches('.')
        )),
        None => Ok(template),
    }
}

/// The path of a field that `given` has and `kept` lacks.
fn first_lost(given: &Value, kept: &Value) -> Option<String> {
    if let Value::Array(items) = given {
        let lost_in = |(index, item)| Some(format!("[{index}]{}", first_lost(item, &kept[index])?));
        return items.iter().enumerate().find_map(lost_in);
    }
    entries(given).find_map(|(name, value)| match kept.get(name) {
        Some(kept) => Some(format!(".{name}{}", first_lost(value, kept)?)),
        None => Some(format!(".{name}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_by_its_path() {
        let template = serde_json::from_value(
            json!({"metadata": {"labels": {labels::APP: "db"}}, "spec": {"containers": [{"name": "db"}]}}),
        )
        .unwrap();
        for (overrides, expected) in [
            (
                json!({"metadata": {"labels": {labels::APP: "mine"}}}),
                "selects the pods",
            ),
            (json!({"containers": []}), "no field containers;"),
            (
                json!({"spec": {"containers": [{"name": "db", "imag": "x"}]}}),
                "no field spec.containers[0].imag;",
            ),
            (json!({"spec": {"priority": "high"}}), "spec.priority: invalid type"),
            (
                json!({"spec": {"containers": [{"image": "x"}]}}),
                "each item of `containers` needs `name`",
            ),
            (json!({"spec": {"$patch": "remove"}}), "`delete` or `replace`"),
            (
                json!({"spec": {"containers": {"name": "db"}}}),
                "spec.containers: invalid type",
            ),
        ] {
            let problem = overridden(&template, &overrides).unwrap_err();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
