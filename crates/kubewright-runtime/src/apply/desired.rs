//! Turns the author's value into the body of an apply.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kubewright_internal::json::drop_nulls;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Children;
use super::ownership::Owner;
use crate::cache::Object;
use crate::error::{ApiError, Class};
use crate::identity::Identity;
use crate::key::Key;
use crate::shard::Shard;

pub(crate) struct Desired {
    pub(crate) key: Key,
    pub(crate) body: Value,
    pub(crate) hash: u64,
    /// See [`Memo::given`](crate::cache::Memo::given).
    pub(crate) given: u64,
    /// Its label is no part of `body`, so that a move to another shard needs no apply.
    shard: Option<Shard>,
}

impl Desired {
    pub(crate) fn new(
        value: Value,
        given_hash: u64,
        children: &Children,
        owner: Owner<'_>,
        identity: &Identity,
        shard: Option<&Shard>,
    ) -> Result<Self, ApiError> {
        let kind = children.cache.kind();
        let misuse = |problem: String| ApiError::new(Class::Misuse, format!("cannot apply a {kind}: {problem}"));
        let Value::Object(mut body) = value else { return Err(misuse("it does not serialize to an object".into())) };
        let given = body.remove("metadata").unwrap_or_default();
        let name = given["name"].as_str().filter(|name| !name.is_empty());
        let name =
            name.ok_or_else(|| misuse("set `metadata.name`; a generated name would differ on each pass".into()))?;
        // Such a name would change the request's path.
        if name.contains(['/', '%', '?', '#'])
            || name.contains(|c: char| c.is_whitespace() || c.is_control())
            || [".", ".."].contains(&name)
        {
            return Err(ApiError::new(Class::Invalid, format!("cannot apply a {kind}: {name:?} cannot be a name")));
        }
        let home = owner.object.key.namespace();
        let namespace = given["namespace"].as_str().filter(|namespace| !namespace.is_empty()).or(home);
        let key = Key::new(namespace.filter(|_| kind.namespaced), name);
        if kind.namespaced && namespace.is_none() {
            return Err(misuse(format!("set `metadata.namespace` on {name}, since its owner has none")));
        }
        if kind.namespaced && home.is_some() && namespace != home && !children.other_namespaces {
            let fix = "give the handle the option `other_namespaces`";
            return Err(misuse(format!("{key} is outside its owner's namespace; {fix}")));
        }

        // Only what an author can mean is kept, so that a value which was read from the cluster can be applied.
        let mut metadata = json!({"name": name, "labels": {}, "annotations": {}});
        for field in ["labels", "annotations", "finalizers"] {
            if given[field].is_object() || given[field].is_array() {
                metadata[field] = given[field].clone();
            }
        }
        if let Some(namespace) = key.namespace() {
            metadata["namespace"] = namespace.into();
        }
        let others = given["ownerReferences"].as_array().into_iter().flatten();
        let mut references: Vec<Value> = others.filter(|other| other["uid"] != *owner.object.uid).cloned().collect();
        if !children.retain && owner.may_reference(&key) {
            references.push(owner.reference());
        }
        if !references.is_empty() {
            metadata["ownerReferences"] = references.into();
        }
        metadata["labels"][&identity.label] = identity.name.as_str().into();
        if let Some(shard) = shard {
            metadata["labels"][&shard.label] = Value::Null;
        }
        let stamp = serde_json::to_string(&owner.stamp(children.retain)).map_err(|error| misuse(error.to_string()))?;
        metadata["annotations"][&identity.owner_annotation] = stamp.into();
        metadata["annotations"][&identity.hash_annotation] = "".into();

        body.remove("status");
        if kind.is_secret() {
            fold_string_data(&mut body);
        }
        body.insert("apiVersion".into(), kind.api.api_version.as_str().into());
        body.insert("kind".into(), kind.api.kind.as_str().into());
        body.insert("metadata".into(), metadata);
        let mut body = Value::Object(body);
        drop_nulls(&mut body);
        let hash = hash(&mut body);
        body["metadata"]["annotations"][&identity.hash_annotation] = format!("{hash:016x}").into();
        Ok(Self { key, body, hash, given: given_hash, shard: shard.cloned() })
    }

    /// The body for an apply that succeeds only on this version of `live`, or only if the object is absent.
    pub(super) fn guarded_by(&mut self, live: Option<&Object>) -> &Value {
        let metadata = &mut self.body["metadata"];
        if let Some(Shard { label, name: Some(name) }) = &self.shard {
            metadata["labels"][label] = name.as_str().into();
        }
        // The server ignores the version when it creates, and no stored object has version 1.
        metadata["resourceVersion"] = live.map_or("1", |live| live.version.as_str()).into();
        if let Some(live) = live {
            metadata["uid"] = (*live.uid).into();
        }
        &self.body
    }

    /// Undoes `guarded_by`, which is cheaper than giving it a copy.
    pub(super) fn unguard(&mut self) {
        let Some(metadata) = self.body["metadata"].as_object_mut() else { return };
        metadata.retain(|field, _| field != "resourceVersion" && field != "uid");
        if let Some((shard, Value::Object(labels))) = self.shard.as_ref().zip(metadata.get_mut("labels")) {
            labels.remove(&shard.label);
        }
    }
}

/// The server never returns `stringData`, so edits to it could not be seen and dropped keys would stay.
fn fold_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(strings)) = secret.remove("stringData") else { return };
    let mut data = match secret.remove("data") {
        Some(Value::Object(data)) => data,
        _ => Map::new(),
    };
    data.extend(strings.into_iter().map(|(key, text)| (key, STANDARD.encode(text.as_str().unwrap_or("")).into())));
    secret.insert("data".into(), data.into());
}

/// The hash is stored in clusters: a different function would rewrite every child once.
pub(crate) fn hash(value: &mut Value) -> u64 {
    // Another crate may switch serde_json to keeping keys in insertion order.
    value.sort_all_objects();
    Sha256::digest(serde_json::to_vec(value).unwrap_or_default())
        .iter()
        .take(8)
        .fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_start_of_sha256_over_sorted_compact_json() {
        // printf '{"a":1,"b":2}' | sha256sum
        assert_eq!(hash(&mut json!({"b": 2, "a": 1})), 0x4325_8cff_783f_e703);
    }
}
