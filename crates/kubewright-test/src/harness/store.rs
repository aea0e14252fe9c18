//! As much of an API server as a pass needs. It has no watches: the harness tells the caches itself.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::Resource;
use kube::client::Body;
use kube::core::{ApiResource, DynamicObject};
use kubewright::Key;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(super) const TIME: &str = "2000-01-01T00:00:00Z";

pub(super) fn path(resource: &ApiResource, key: &Key) -> String {
    format!("{}/{}", DynamicObject::url_path(resource, key.namespace()), key.name())
}

#[derive(Default)]
pub(super) struct Store {
    objects: BTreeMap<String, Value>,
    writes: u64,
}

impl Store {
    pub(super) fn get(&self, path: &str) -> Option<Value> {
        self.objects.get(path).cloned()
    }

    /// Returns the object as it is stored, and whether that ended its deletion.
    pub(super) fn put(&mut self, path: &str, mut object: Value) -> (Value, bool) {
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
        (object, gone)
    }

    fn answer(&mut self, method: &Method, path: &str, query: &str, mut body: Value) -> (u16, Value) {
        let failure = |code: u16, reason: &str| {
            (
                code,
                json!({"status": "Failure", "code": code, "reason": reason, "message": format!("{path}: {reason}")}),
            )
        };
        let whole = path
            .strip_suffix("/status")
            .filter(|whole| self.objects.contains_key(*whole))
            .unwrap_or(path);
        let version = body.pointer("/metadata/resourceVersion").cloned();
        match (method.as_str(), self.get(whole)) {
            ("GET", Some(object)) => (200, object),
            ("GET", None) if is_collection(path) => {
                let within = self
                    .objects
                    .iter()
                    .filter(|(key, _)| key.rsplit_once('/').is_some_and(|(all, _)| all == path));
                (
                    200,
                    json!({"metadata": {"resourceVersion": "1"}, "items": within.map(|(_, it)| it).collect::<Vec<_>>()}),
                )
            }
            ("POST", _) if is_collection(path) => {
                let name = body["metadata"]["name"]
                    .as_str()
                    .map_or_else(|| format!("generated-{}", self.writes), str::to_owned);
                let path = format!("{path}/{name}");
                if self.objects.contains_key(&path) {
                    failure(409, "AlreadyExists")
                } else {
                    (201, self.put(&path, body).0)
                }
            }
            ("PATCH", None) if version == Some(json!("1")) => (201, self.put(path, body).0),
            (_, Some(old)) if version.is_some_and(|version| version != old["metadata"]["resourceVersion"]) => {
                failure(409, "Conflict")
            }
            // Only a child's apply is forced, and it holds the whole child.
            ("PATCH" | "PUT", Some(old)) if method == Method::PUT || query.contains("force=true") => {
                if body["status"].is_null() && old["status"].is_object() {
                    body["status"] = old["status"].clone();
                }
                (200, self.put(whole, body).0)
            }
            ("PATCH" | "DELETE", Some(mut object)) => {
                let deletion = json!({"metadata": {"deletionTimestamp": TIME}});
                json_patch::merge(&mut object, if method == Method::DELETE { &deletion } else { &body });
                (200, self.put(whole, object).0)
            }
            // A subresource, such as an eviction.
            (_, None)
                if path
                    .rsplit_once('/')
                    .is_some_and(|(object, _)| self.objects.contains_key(object)) =>
            {
                (200, body)
            }
            _ => failure(404, "NotFound"),
        }
    }
}

fn is_collection(path: &str) -> bool {
    let prefix = if path.starts_with("/api/") { 3 } else { 4 };
    let rest: Vec<&str> = path.split('/').skip(prefix).collect();
    matches!(rest[..], [_] | ["namespaces", _, _])
}

pub(super) fn client(store: Arc<Mutex<Store>>) -> kube::Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let store = store.clone();
        async move {
            let (head, body) = request.into_parts();
            let query = head.uri.query().unwrap_or_default();
            if query.contains("watch=true") {
                let silence = futures::stream::pending::<Result<Frame<Bytes>, Infallible>>();
                return Ok::<_, kube::Error>(Response::new(StreamBody::new(silence).boxed_unsync()));
            }
            let body = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
            let (code, answer) = store.lock().answer(&head.method, head.uri.path(), query, body);
            let mut response = Response::new(Full::from(answer.to_string()).boxed_unsync());
            *response.status_mut() = code.try_into().unwrap_or_default();
            Ok(response)
        }
    });
    kube::Client::new(service, super::NAMESPACE)
}
