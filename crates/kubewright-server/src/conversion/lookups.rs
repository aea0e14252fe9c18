//! What a conversion asks the API server, and only about an object that does not fit the Rust types.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::core::params::GetParams;
use kube::core::{ApiResource, DynamicObject, Request};
use kubewright_internal::description::{is_dns_label, is_dns_subdomain};
use kubewright_internal::shape::Shape;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::admission::client::LateClient;

const PATIENCE: Duration = Duration::from_secs(5);
/// It is short, because a release changes the CRDs while the last one still converts.
const KEPT_FOR: Duration = Duration::from_secs(5);

/// The kinds of one version of a group, by name.
pub(super) type Shapes = Arc<BTreeMap<String, Shape>>;

#[derive(Clone, Default)]
pub(super) struct Lookups {
    /// There is none outside an operator.
    pub(super) client: Option<LateClient>,
    /// One call reads a document for all who wait.
    shapes: Arc<Mutex<HashMap<String, (Instant, Shapes)>>>,
}

impl Lookups {
    async fn read(&self, request: Option<axum::http::Request<Vec<u8>>>) -> Option<String> {
        let reading = async { self.client.clone()?.await.request_text(request?).await.ok() };
        timeout(PATIENCE, reading).await.ok()?
    }

    /// The kinds that the cluster serves in this version. There are none if it does not say.
    pub(super) async fn served(&self, version: &ApiResource) -> Shapes {
        let mut known = self.shapes.lock().await;
        if let Some((read_at, shapes)) = known.get(&version.api_version)
            && read_at.elapsed() < KEPT_FOR
        {
            return shapes.clone();
        }
        let request = axum::http::Request::get(Shape::open_api_path(&version.api_version)).body(Vec::new());
        let document = self.read(request.ok()).await.unwrap_or_default();
        let shapes = Arc::new(Shape::all_in(&document, &version.group));
        known.insert(version.api_version.clone(), (Instant::now(), shapes.clone()));
        shapes
    }

    /// Whether the cluster has just this object. A review does not say whether it is for a read or a write, and this tells
    /// them apart. Reading it in its own version needs no conversion.
    pub(super) async fn is_stored(&self, object: &Value, version: &ApiResource) -> bool {
        let [name, namespace] = ["name", "namespace"].map(|field| object["metadata"][field].as_str());
        // These become a part of the request's path.
        let Some(name) = name.filter(|name| is_dns_subdomain(name) && namespace.is_none_or(is_dns_label)) else {
            return false;
        };
        let request = Request::new(DynamicObject::url_path(version, namespace)).get(name, &GetParams::default());
        let stored = self
            .read(request.ok())
            .await
            .and_then(|json| serde_json::from_str(&json).ok());
        stored.is_some_and(|stored| comparable(stored) == comparable(object.clone()))
    }
}

/// The API server adds the version after it has converted an object.
fn comparable(mut object: Value) -> Value {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|name, value| name != "resourceVersion" && value.as_object().is_none_or(|it| !it.is_empty()));
    }
    object
}
