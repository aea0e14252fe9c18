//! Which Secrets and ConfigMaps a pod template uses.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kubewright_internal::json::items;
use serde_json::{Value, json};

pub(crate) type Data = BTreeMap<String, Vec<u8>>;

/// A kind, with the names of the fields by which a pod refers to it.
pub(crate) struct Referent {
    pub(crate) kind: &'static str,
    in_variable: &'static str,
    in_env_from: &'static str,
    in_volume: &'static str,
}

pub(crate) const SECRET: Referent = Referent {
    kind: "Secret",
    in_variable: "secretKeyRef",
    in_env_from: "secretRef",
    in_volume: "secret",
};

pub(crate) const CONFIG_MAP: Referent = Referent {
    kind: "ConfigMap",
    in_variable: "configMapKeyRef",
    in_env_from: "configMapRef",
    in_volume: "configMap",
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reference {
    pub(crate) name: String,
    /// With `None`, the pod gets every key.
    pub(crate) key: Option<String>,
    pub(crate) is_optional: bool,
}

impl Reference {
    pub(crate) fn to_key(name: &str, key: &str) -> Self {
        Self {
            name: name.to_owned(),
            key: Some(key.to_owned()),
            is_optional: false,
        }
    }

    /// The part of `data` that a pod gets, or a message that says what is missing.
    pub(crate) fn select(&self, referent: &Referent, data: Option<Data>) -> Result<Data, String> {
        let kind = referent.kind;
        let name = &self.name;
        match (data, &self.key) {
            (None, _) if self.is_optional => Ok(Data::new()),
            (None, None) => Err(format!("there is no {kind} {name} in this namespace; create it")),
            (None, Some(key)) => Err(format!(
                "there is no {kind} {name} in this namespace; create it with the key {key}"
            )),
            (Some(data), None) => Ok(data),
            (Some(data), Some(key)) if self.is_optional || data.contains_key(key) => {
                Ok(data.into_iter().filter(|(name, _)| name == key).collect())
            }
            // The other keys are not listed, as whoever reads the status may not be allowed to read the Secret.
            (Some(_), Some(key)) => Err(format!("the {kind} {name} has no key {key}; add it, or name another")),
        }
    }
}

pub(crate) fn used_by(template: &PodTemplateSpec, referent: &Referent) -> BTreeSet<Reference> {
    let spec = json!(template.spec);
    let mut sources = Vec::new();
    for container in items(&spec["initContainers"]).chain(items(&spec["containers"])) {
        sources.extend(items(&container["env"]).map(|variable| &variable["valueFrom"][referent.in_variable]));
        sources.extend(items(&container["envFrom"]).map(|source| &source[referent.in_env_from]));
    }
    for volume in items(&spec["volumes"]) {
        let projected = items(&volume["projected"]["sources"]);
        sources.extend(projected.chain([volume]).map(|source| &source[referent.in_volume]));
    }
    sources.into_iter().flat_map(references_in).collect()
}

fn references_in(source: &Value) -> Vec<Reference> {
    let Some(name) = source["name"].as_str().or(source["secretName"].as_str()) else {
        return Vec::new();
    };
    let reference = |key: Option<&str>| Reference {
        name: name.to_owned(),
        key: key.map(str::to_owned),
        is_optional: source["optional"] == true,
    };
    match source["items"].as_array().filter(|items| !items.is_empty()) {
        Some(items) => items.iter().map(|item| reference(item["key"].as_str())).collect(),
        None => vec![reference(source["key"].as_str())],
    }
}

/// The text that a checksum is taken of. Changing it would restart every pod on an upgrade.
pub(crate) fn fingerprint(used: &BTreeMap<String, Data>) -> String {
    let mut text = String::new();
    for (name, data) in used {
        for (key, value) in data {
            text += &format!("{name}/{key}={}\n", hex::encode(value));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_use_a_secret_is_found() {
        let template = serde_json::from_value(json!({"spec": {
            "initContainers": [{"name": "i", "envFrom": [{"secretRef": {"name": "a"}}, {"configMapRef": {"name": "m"}}]}],
            "containers": [{"name": "c", "env": [{"name": "B", "valueFrom": {"secretKeyRef": {"name": "b", "key": "k"}}}]}],
            "volumes": [
                {"name": "v", "secret": {"secretName": "c", "optional": true}},
                {"name": "w", "projected": {"sources": [{"secret": {"name": "d", "items": [{"key": "l", "path": "p"}]}}]}},
            ],
        }}))
        .unwrap();
        let found = |referent| {
            let show = |it: Reference| format!("{}/{}/{}", it.name, it.key.unwrap_or_default(), it.is_optional);
            used_by(&template, referent).into_iter().map(show).collect::<Vec<_>>()
        };
        assert_eq!(found(&SECRET), ["a//false", "b/k/false", "c//true", "d/l/false"]);
        assert_eq!(found(&CONFIG_MAP), ["m//false"]);
    }

    #[test]
    fn the_fingerprint_is_as_clusters_have_it() {
        let used = BTreeMap::from([("a".to_owned(), Data::from([("k".to_owned(), b"hi".to_vec())]))]);
        assert_eq!(fingerprint(&used), "a/k=6869\n");
    }
}
