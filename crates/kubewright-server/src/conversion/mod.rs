//! Answers a ConversionReview. Every conversion goes through the storage version.

mod object;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use kube::{CustomResourceExt, Resource};
use prometheus_client::metrics::counter::Counter;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use self::object::{Convert, typed};
use crate::body::{Refusal, isolate, parse};

/// The API server waits 30 s for a conversion.
const DEADLINE: Duration = Duration::from_secs(25);

#[derive(Clone)]
struct Spoke {
    storage_version: String,
    to_storage: Convert,
    from_storage: Convert,
}

/// By `apiVersion` and kind.
#[derive(Clone, Default)]
pub(crate) struct Conversions(HashMap<(String, String), Spoke>);

impl Conversions {
    pub(crate) fn add<V, S>(&mut self)
    where
        V: Version + TryFrom<S, Error: Display>,
        S: Version + TryFrom<V, Error: Display>,
    {
        let storage_version = S::api_version(&()).into_owned();
        let spoke = Spoke {
            storage_version,
            to_storage: typed::<V, S>(),
            from_storage: typed::<S, V>(),
        };
        self.0
            .insert((V::api_version(&()).into_owned(), V::kind(&()).into_owned()), spoke);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) async fn answer(self: Arc<Self>, body: Bytes, panics: &Counter) -> Result<String, Refusal> {
        #[derive(Deserialize)]
        struct Envelope {
            request: Request,
        }
        #[derive(Deserialize)]
        struct Request {
            uid: String,
            #[serde(rename = "desiredAPIVersion")]
            desired: String,
            // A review can hold a whole list, so only one object is decoded at a time.
            objects: Vec<Box<RawValue>>,
        }
        let Request { uid, desired, objects } = parse::<Envelope>(&body, "a ConversionReview")?.request;
        drop(body);
        let work = async move {
            let mut converted = Vec::new();
            for object in objects {
                converted.push(self.convert(&object, &desired)?);
                tokio::task::coop::consume_budget().await;
            }
            serde_json::to_string(&converted).map_err(|error| error.to_string())
        };
        let (result, objects) = match isolate(work, DEADLINE, panics).await.flatten() {
            Ok(objects) => (json!({"status": "Success"}), objects),
            Err(message) => {
                tracing::error!("{message}");
                (json!({"status": "Failure", "message": message}), "[]".to_owned())
            }
        };
        let response = format!(
            r#"{{"uid":{},"result":{result},"convertedObjects":{objects}}}"#,
            json!(uid)
        );
        Ok(format!(
            r#"{{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{response}}}"#
        ))
    }

    fn convert(&self, raw: &RawValue, desired: &str) -> Result<Box<RawValue>, String> {
        let object: Value =
            serde_json::from_str(raw.get()).map_err(|error| format!("cannot read an object: {error}"))?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let from = text(&object["apiVersion"]);
        let kind = text(&object["kind"]);
        let name = text(&object["metadata"]["name"]);
        let spoke = |version: &str| self.0.get(&(version.to_owned(), kind.clone()));
        let converted = match (spoke(&from), spoke(desired)) {
            _ if from == desired => Ok(object),
            (Some(up), Some(down)) => (up.to_storage)(object).and_then(|stored| (down.from_storage)(stored)),
            (Some(up), None) if up.storage_version == desired => (up.to_storage)(object),
            (None, Some(down)) if down.storage_version == from => (down.from_storage)(object),
            _ => Err("no conversion is registered".to_owned()),
        };
        let converted = converted.and_then(|object| to_raw_value(&object).map_err(|error| error.to_string()));
        converted.map_err(|cause| format!("cannot convert {kind} {name} from {from} to {desired}: {cause}"))
    }
}

/// One version of a custom resource.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a version of a custom resource",
    note = "name the type that `#[derive(CustomResource)]` generates, not its `Spec`",
    note = "beside `#[kube(schema = \"disabled\")]`, it needs `#[kube(derive = \"JsonSchema\")]`"
)]
pub trait Version:
    Resource<DynamicType = ()> + CustomResourceExt + JsonSchema + DeserializeOwned + Serialize + Send + Sync + 'static
{
}

impl<K> Version for K where
    K: Resource<DynamicType = ()>
        + CustomResourceExt
        + JsonSchema
        + DeserializeOwned
        + Serialize
        + Send
        + Sync
        + 'static
{
}
