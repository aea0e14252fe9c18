//! As much of an API server as a pass needs. It has no watches: the harness tells the caches itself.

use std::collections::BTreeMap;

use http::Method;
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, SelectorExt};
use kubewright::Key;
use kubewright_internal::selector;
use serde_json::{Value, json};

const TIME: &str = "2000-01-01T00:00:00Z";

pub(super) fn path(resource: &ApiResource, key: &Key) -> String {
    format!("{}/{}", DynamicObject::url_path(resource, key.namespace()), key.name())
}

#[derive(Default)]
pub(super) struct Store {
    objects: BTreeMap<String, Value>,
    writes: u64,
    /// What the caches have yet to be told: each object as it was stored, and whether that ended its deletion.
    pub(super) changes: Vec<(Value, bool)>,
}

impl Store {
    pub(super) fn get(&self, path: &str) -> Option<Value> {
        self.objects.get(path).cloned()
    }

    /// Returns the object as it is stored.
    pub(super) fn put(&mut self, path: &str, mut object: Value) -> Value {
        let old = self.objects.remove(path).unwrap_or_default();
        self.writes += 1;
        let generation = old["metadata"]["generation"]
            .as_i64()
            .map_or(1, |last| last + i64::from(old["spec"] != object["spec"]));
        let uid = old["metadata"]["uid"]
            .as_str()
            .map_or_else(|| format!("uid-{}", self.writes), str::to_owned);
        let stamps = json!({"uid": uid, "generation": generation, "resourceVersion": (self.writes + 1).to_string(), "creationTimestamp": TIME});
        json_patch::merge(&mut object["metadata"], &stamps);
        let gone = object["metadata"]["deletionTimestamp"].is_string() && object["metadata"]["finalizers"][0].is_null();
        if !gone {
            self.objects.insert(path.to_owned(), object.clone());
        }
        self.changes.push((object.clone(), gone));
        object
    }

    /// The status and the body of the response.
    pub(super) fn answer(&mut self, method: &Method, path: &str, query: &Query, body: Value) -> (u16, Value) {
        if is_collection(path) {
            return self.answer_for_collection(method, path, query, body);
        }
        match path.rsplit_once('/') {
            Some((whole, part)) if part != "status" && self.objects.contains_key(whole) => {
                self.answer_for_subresource(method, whole, part, body)
            }
            Some((whole, _)) if self.objects.contains_key(whole) => self.answer_for_object(method, whole, query, body),
            _ => self.answer_for_object(method, path, query, body),
        }
    }

    fn answer_for_collection(&mut self, method: &Method, path: &str, query: &Query, mut body: Value) -> (u16, Value) {
        if method == Method::POST {
            let generated = || format!("generated-{}", self.writes);
            let name = body["metadata"]["name"].as_str().map_or_else(generated, str::to_owned);
            let place = format!("{path}/{name}");
            if self.objects.contains_key(&place) {
                return failure(&place, 409, "AlreadyExists");
            }
            let namespace = path
                .split_once("/namespaces/")
                .and_then(|(_, rest)| rest.split('/').next());
            json_patch::merge(&mut body, &json!({"metadata": {"name": name, "namespace": namespace}}));
            return (201, self.put(&place, body));
        }
        let Ok(selector) = selector::parse(query.get("labelSelector").map_or("", String::as_str)) else {
            return failure(path, 400, "BadRequest");
        };
        let mut found = self.objects.clone();
        found.retain(|place, object| {
            let labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
            place.rsplit_once('/').is_some_and(|(all, _)| all == path) && selector.matches(&labels)
        });
        if method == Method::DELETE {
            for place in found.keys() {
                self.merge(place, &deletion());
            }
        }
        let items = Vec::from_iter(found.into_values());
        (200, json!({"metadata": {"resourceVersion": "1"}, "items": items}))
    }

    fn answer_for_subresource(&mut self, method: &Method, path: &str, part: &str, body: Value) -> (u16, Value) {
        match part {
            "eviction" => {
                self.merge(path, &deletion());
                (201, json!({"kind": "Status", "status": "Success", "code": 201}))
            }
            "scale" => {
                let object = match body["spec"]["replicas"].as_i64().filter(|_| !method.is_safe()) {
                    Some(replicas) => self.merge(path, &json!({"spec": {"replicas": replicas}})),
                    None => self.get(path).unwrap_or_default(),
                };
                let spec = json!({"replicas": object["spec"]["replicas"]});
                (200, json!({"metadata": object["metadata"], "spec": spec}))
            }
            _ => (200, body),
        }
    }

    fn answer_for_object(&mut self, method: &Method, path: &str, query: &Query, mut body: Value) -> (u16, Value) {
        let version = body.pointer("/metadata/resourceVersion").cloned();
        match (method.as_str(), self.get(path)) {
            ("GET", Some(object)) => (200, object),
            ("PATCH", None) if version == Some(json!("1")) => (201, self.put(path, body)),
            (_, Some(old)) if version.is_some_and(|version| version != old["metadata"]["resourceVersion"]) => {
                failure(path, 409, "Conflict")
            }
            // Only a child's apply is forced, and it holds the whole child.
            ("PATCH" | "PUT", Some(old)) if method == Method::PUT || query.contains_key("force") => {
                if body["status"].is_null() && old["status"].is_object() {
                    body["status"] = old["status"].clone();
                }
                if let Some(namespace) = old["metadata"].get("namespace") {
                    json_patch::merge(&mut body, &json!({"metadata": {"namespace": namespace}}));
                }
                (200, self.put(path, body))
            }
            ("PATCH", Some(mut object)) if body.is_array() => {
                let operations = serde_json::from_value::<json_patch::Patch>(body);
                match operations.map(|operations| json_patch::patch(&mut object, &operations)) {
                    Ok(Ok(())) => (200, self.put(path, object)),
                    _ => failure(path, 422, "Invalid"),
                }
            }
            ("PATCH", Some(_)) => (200, self.merge(path, &body)),
            ("DELETE", Some(_)) => (200, self.merge(path, &deletion())),
            _ => failure(path, 404, "NotFound"),
        }
    }

    fn merge(&mut self, path: &str, patch: &Value) -> Value {
        let mut object = self.get(path).unwrap_or_default();
        json_patch::merge(&mut object, patch);
        self.put(path, object)
    }
}

pub(super) type Query = BTreeMap<String, String>;

pub(super) fn deletion() -> Value {
    json!({"metadata": {"deletionTimestamp": TIME}})
}

fn failure(path: &str, code: u16, reason: &str) -> (u16, Value) {
    let message = format!("{path}: {reason}");
    let status = json!({"status": "Failure", "code": code, "reason": reason, "message": message});
    (code, status)
}

fn is_collection(path: &str) -> bool {
    let prefix = if path.starts_with("/api/") { 3 } else { 4 };
    let rest: Vec<&str> = path.split('/').skip(prefix).collect();
    matches!(rest[..], [_] | ["namespaces", _, _])
}
