//! What all but the size in a StatefulSet's claim template means for the claims that were made from it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use kubewright_internal::json::{drop_nulls, entries, items};
use serde_json::{Value, json};

use super::growth;

const ATTRIBUTES_CLASS: &str = "volumeAttributesClassName";
const MAPS: [&str; 2] = ["labels", "annotations"];

/// What Kubernetes lets nobody change in a claim.
const FIXED: [&str; 5] = [
    "storageClassName",
    "accessModes",
    "volumeMode",
    "selector",
    "volumeName",
];
/// A restore fills a claim from a snapshot of its own, so these then say nothing of the template.
const ORIGINS: [&str; 2] = ["dataSource", "dataSourceRef"];

/// A template as it shows in claims.
pub(crate) struct ClaimTemplate {
    name: String,
    wanted: Value,
}

impl ClaimTemplate {
    /// Kubernetes gives each claim the labels of the StatefulSet's `selector`, whatever the template says.
    pub(crate) fn new(template: &PersistentVolumeClaim, selector: Option<&BTreeMap<String, String>>) -> Self {
        let mut template = template.clone();
        let is_selected = |label: &String| selector.is_some_and(|selector| selector.contains_key(label));
        template.labels_mut().retain(|label, _| !is_selected(label));
        Self {
            name: template.name_any(),
            wanted: json!(template),
        }
    }

    /// All that the operator holds in a claim, if the claim lacks any of it. `size` is given if the claim is to grow.
    pub(crate) fn fields_for(&self, claim: &PersistentVolumeClaim, size: Option<Value>) -> Option<Value> {
        let stored = json!(claim);
        let class = Some(&self.wanted["spec"][ATTRIBUTES_CLASS]).filter(|it| !it.is_null() && growth::is_bound(claim));
        let metadata = &self.wanted["metadata"];
        let mut fields = json!({
            "metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]},
            // To leave one of these out would remove it.
            "spec": {
                ATTRIBUTES_CLASS: class.unwrap_or(&stored["spec"][ATTRIBUTES_CLASS]),
                "resources": {"requests": {"storage": size.unwrap_or(json!(growth::requested(claim)))}},
            },
        });
        for map in MAPS.into_iter().filter(|map| entries(&metadata[map]).next().is_none()) {
            fields["metadata"][map] = Value::Null;
        }
        drop_nulls(&mut fields);
        if fields["metadata"] == json!({}) {
            fields.as_object_mut()?.remove("metadata");
        }
        (!contains(&stored, &fields)).then_some(fields)
    }

    /// The merge patch of a claim's metadata that removes what only the `former` template has.
    pub(crate) fn removals_from(&self, claim: &PersistentVolumeClaim, former: &Self) -> Option<Value> {
        let (stored, mut patch) = (json!(claim.metadata), json!({}));
        for map in MAPS {
            for (name, value) in entries(&former.wanted["metadata"][map]) {
                if self.wanted["metadata"][map][name].is_null() && stored[map][name] == *value {
                    patch[map][name] = Value::Null;
                }
            }
        }
        (patch != json!({})).then_some(patch)
    }

    /// Says what the claim can never get. A field that the template leaves out may have any value.
    pub(crate) fn obstacle(&self, claim: &PersistentVolumeClaim) -> Option<String> {
        let is_restored = claim.labels().contains_key("velero.io/restore-name");
        let fields = FIXED.into_iter().chain(ORIGINS.into_iter().filter(|_| !is_restored));
        let mut paths = Vec::from_iter(fields.map(|field| format!("/spec/{field}")));
        paths.push("/metadata/finalizers".to_owned());
        let stored = json!(claim);
        paths.iter().find_map(|path| {
            let (wanted, has) = (self.wanted.pointer(path)?, stored.pointer(path).unwrap_or(&Value::Null));
            (!contains(has, wanted)).then(|| {
                format!(
                    "the claim {} cannot change its {} from {has} to {wanted}; undo that in the claim template {}, or move \
                     the data, and then delete the claim and its pod",
                    claim.name_any(),
                    path.rsplit('/').next().unwrap_or_default(),
                    self.name
                )
            })
        })
    }

    /// Why the claim's volume does not have the template's attributes class yet.
    pub(crate) fn progress(&self, claim: &PersistentVolumeClaim) -> Option<String> {
        let wanted = self.wanted["spec"][ATTRIBUTES_CLASS]
            .as_str()
            .filter(|it| !it.is_empty())?;
        let stored = json!(claim);
        if stored["status"]["currentVolumeAttributesClassName"] == wanted {
            return None;
        }
        let why = match stored["status"]["modifyVolumeStatus"]["status"].as_str() {
            Some(status) => format!("the change is {status}"),
            None => "that takes a bound claim, Kubernetes 1.34, and a driver that can modify volumes".to_owned(),
        };
        let name = claim.name_any();
        Some(format!(
            "the claim {name} does not have the attributes class {wanted} yet: {why}"
        ))
    }
}

/// Whether `stored` has every field and item of `wanted`.
fn contains(stored: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, it)| contains(&stored[name], it)),
        Value::Array(all) => all.iter().all(|wanted| items(stored).any(|it| contains(it, wanted))),
        _ => stored == wanted || (stored.is_null() && wanted == ""),
    }
}
