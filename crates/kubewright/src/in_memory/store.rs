//! As much of an API server as a pass needs. It has no watches: its user tells the caches itself.

use std::collections::BTreeMap;

use http::Method;
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, SelectorExt};
use kubewright_internal::json::{drop_nulls, items};
use kubewright_internal::selector;
use kubewright_runtime::Key;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "default";
const TIME: &str = "2000-01-01T00:00:00Z";

pub fn path(resource: &ApiResource, key: &Key) -> String {
    format!("{}/{}", DynamicObject::url_path(resource, key.namespace()), key.name())
}

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<String, Value>,
    writes: u64,
    /// What the caches have yet to be told: each object as it was stored, and whether that ended its deletion.
    pub changes: Vec<(Value, bool)>,
}

impl Store {
    pub fn get(&self, path: &str) -> Option<Value> {
        self.objects.get(path).cloned()
    }

    /// Every object by its path, without the version that each write changes.
    pub(crate) fn contents(&self) -> BTreeMap<String, Value> {
        let mut objects = self.objects.clone();
        for object in objects.values_mut() {
            object["metadata"]["resourceVersion"] = Value::Null;
        }
        objects
    }

    /// Returns the object as it is stored.
    fn put(&mut self, path: &str, mut object: Value) -> Value {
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

    /// Stores an object as its user wrote it. Without a namespace it is in `default`, if its kind has one.
    pub fn give(&mut self, resource: &ApiResource, namespaced: bool, mut object: Value) -> Result<(), &'static str> {
        drop_nulls(&mut object);
        let metadata = &object["metadata"];
        let name = metadata["name"].as_str().ok_or("the object needs a metadata.name")?;
        let key = Key::new(
            namespaced.then(|| metadata["namespace"].as_str().unwrap_or(NAMESPACE)),
            name,
        );
        if let Some(namespace) = key.namespace() {
            object["metadata"]["namespace"] = namespace.into();
        }
        self.put(&path(resource, &key), object);
        Ok(())
    }

    /// Its uid is what tells one cluster from another. No cache hears of it, so that only what was given is listed.
    pub fn add_system_namespace(&mut self) {
        let metadata = json!({"name": "kube-system", "uid": "uid-of-the-harness"});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.objects
            .insert("/api/v1/namespaces/kube-system".to_owned(), namespace);
    }

    /// The status and the body of the response.
    pub(super) fn answer(&mut self, method: &Method, path: &str, query: &Query, body: Value) -> (u16, Value) {
        if let Some(api_version) = path.strip_prefix("/openapi/v3/apis/") {
            return (200, self.open_api(api_version));
        }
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

    /// The schemas that the stored CRDs have for this version of a group. A pass asks for them to judge its children.
    fn open_api(&self, api_version: &str) -> Value {
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        let (mut paths, mut schemas) = (json!({}), json!({}));
        let crds = self
            .objects
            .values()
            .filter(|it| it["kind"] == "CustomResourceDefinition");
        for spec in crds.map(|crd| &crd["spec"]).filter(|spec| spec["group"] == group) {
            let plural = spec["names"]["plural"].as_str().unwrap_or_default();
            for served in items(&spec["versions"]).filter(|it| it["name"] == version) {
                schemas[plural] = json!({
                    "x-kubernetes-group-version-kind": [{"group": group, "kind": spec["names"]["kind"]}],
                    "properties": {"status": served["schema"]["openAPIV3Schema"]["properties"]["status"]},
                });
                if !served["subresources"]["status"].is_null() {
                    paths[format!("/{plural}/{{name}}/status")] = json!({});
                }
            }
        }
        json!({"paths": paths, "components": {"schemas": schemas}})
    }

    fn answer_for_collection(&mut self, method: &Method, path: &str, query: &Query, body: Value) -> (u16, Value) {
        if method == Method::POST {
            let generated = || format!("generated-{}", self.writes);
            let name = body["metadata"]["name"].as_str().map_or_else(generated, str::to_owned);
            let place = format!("{path}/{name}");
            if self.objects.contains_key(&place) {
                return failure(&place, 409, "AlreadyExists");
            }
            if query.contains_key("dryRun") {
                return (201, placed(&place, body));
            }
            return (201, self.put(&place, placed(&place, body)));
        }
        let Ok(labels) = selector::parse(query.get("labelSelector").map_or("", String::as_str)) else {
            return failure(path, 400, "BadRequest");
        };
        let fields = query.get("fieldSelector").map_or("", String::as_str);
        let mut found = self.objects.clone();
        found.retain(|place, object| {
            let its_labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
            is_in(path, place) && labels.matches(&its_labels) && has_fields(object, fields)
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
        let is_guarded = version.is_some();
        match (method.as_str(), self.get(path)) {
            ("GET", Some(object)) => (200, object),
            // Only an apply names the kind, and it creates what is absent.
            ("PATCH", None) if body["kind"].is_string() && version.as_ref().is_none_or(|it| it == "1") => {
                (201, self.put(path, placed(path, body)))
            }
            (_, Some(old)) if version.is_some_and(|version| version != old["metadata"]["resourceVersion"]) => {
                failure(path, 409, "Conflict")
            }
            // A child's apply is forced and guarded, and it holds the whole child.
            ("PATCH" | "PUT", Some(old)) if method == Method::PUT || (query.contains_key("force") && is_guarded) => {
                if body["status"].is_null() && old["status"].is_object() {
                    body["status"] = old["status"].clone();
                }
                (200, self.put(path, placed(path, body)))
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

pub type Query = BTreeMap<String, String>;

pub fn deletion() -> Value {
    json!({"metadata": {"deletionTimestamp": TIME}})
}

fn failure(path: &str, code: u16, reason: &str) -> (u16, Value) {
    let message = format!("{path}: {reason}");
    let status = json!({"status": "Failure", "code": code, "reason": reason, "message": message});
    (code, status)
}

/// `object`, with the name and the namespace that its path gives it.
fn placed(path: &str, mut object: Value) -> Value {
    let within = path
        .split_once("/namespaces/")
        .and_then(|(_, rest)| rest.split_once('/'));
    let metadata = json!({"name": path.rsplit('/').next(), "namespace": within.map(|(namespace, _)| namespace)});
    json_patch::merge(&mut object, &json!({"metadata": metadata}));
    object
}

/// Whether the object at `path` is in a collection, which may be that of all namespaces.
fn is_in(collection: &str, path: &str) -> bool {
    let its_own = path.rsplit_once('/').map_or("", |(its_own, _)| its_own);
    let everywhere = its_own
        .split_once("/namespaces/")
        .and_then(|(group, rest)| Some(format!("{group}/{}", rest.split_once('/')?.1)));
    its_own == collection || everywhere.as_deref() == Some(collection)
}

fn has_fields(object: &Value, selector: &str) -> bool {
    let mut terms = selector.split(',').filter_map(|term| term.split_once('='));
    terms.all(|(field, wanted)| {
        let (field, is_negated) = field.strip_suffix('!').map_or((field, false), |field| (field, true));
        let found = field.split('.').fold(object, |value, member| &value[member]);
        (found.as_str().unwrap_or_default() == wanted.trim_start_matches('=')) != is_negated
    })
}

fn is_collection(path: &str) -> bool {
    let prefix = if path.starts_with("/api/") { 3 } else { 4 };
    let rest: Vec<&str> = path.split('/').skip(prefix).collect();
    matches!(rest[..], [_] | ["namespaces", _, _])
}
