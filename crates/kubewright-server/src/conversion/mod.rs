//! Answers a ConversionReview. Every conversion goes through the storage version.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Bytes;
use kube::{CustomResourceExt, Resource};
use kubewright_internal::json::{entries, items};
use prometheus_client::metrics::counter::Counter;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::body::{Refusal, isolate, parse};

/// The API server waits 30 s for a conversion.
const DEADLINE: Duration = Duration::from_secs(25);

type Convert = Arc<dyn Fn(Value) -> Result<Value, String> + Send + Sync>;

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
        let spoke = Spoke { storage_version, to_storage: typed::<V, S>(), from_storage: typed::<S, V>() };
        self.0.insert((V::api_version(&()).into_owned(), V::kind(&()).into_owned()), spoke);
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
        let response = format!(r#"{{"uid":{},"result":{result},"convertedObjects":{objects}}}"#, json!(uid));
        Ok(format!(r#"{{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{response}}}"#))
    }

    fn convert(&self, raw: &RawValue, desired: &str) -> Result<Box<RawValue>, String> {
        let object: Value =
            serde_json::from_str(raw.get()).map_err(|error| format!("cannot read an object: {error}"))?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (from, kind, name) =
            (text(&object["apiVersion"]), text(&object["kind"]), text(&object["metadata"]["name"]));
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

fn typed<A: Version, B: Version + TryFrom<A, Error: Display>>() -> Convert {
    let schemas = (LazyLock::new(kubewright_api::outline::<A>), LazyLock::new(kubewright_api::outline::<B>));
    Arc::new(move |mut object| {
        fill_required(&mut object, &schemas.0);
        // Even that goes, if the manager owns a label.
        object.as_object_mut().into_iter().for_each(|fields| _ = fields.entry("metadata").or_insert(json!({})));
        let source: A = serde_path_to_error::deserialize(&object).map_err(|error| error.to_string())?;
        let target = B::try_from(source).map_err(|error| error.to_string())?;
        let mut converted = serde_json::to_value(&target).map_err(|error| error.to_string())?;
        let (Some(fields), Some(metadata)) = (converted.as_object_mut(), object["metadata"].as_object()) else {
            return Err("it is not an object".to_owned());
        };
        // The API server lets a conversion change only labels and annotations.
        let mut metadata = metadata.clone();
        for (name, map) in [("labels", &target.meta().labels), ("annotations", &target.meta().annotations)] {
            metadata.insert(name.to_owned(), json!(map));
        }
        fields.insert("metadata".to_owned(), metadata.into());
        drop_absent(&mut converted, &schemas.1);
        Ok(converted)
    })
}

/// Drops the nulls that stand for `None`. In free-form JSON a null is a value.
fn drop_absent(value: &mut Value, schema: &Value) {
    let is_free = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let (named, others) = (schema["properties"].get(name), &schema["additionalProperties"]);
            if named.is_none() && (is_free(schema) || is_free(others)) {
                return true;
            }
            drop_absent(field, named.unwrap_or(others));
            !field.is_null()
        }),
        Value::Array(items) if !is_free(schema) => {
            items.iter_mut().for_each(|item| drop_absent(item, &schema["items"]))
        }
        _ => {}
    }
}

/// During a server-side apply the API server converts objects that it has stripped of one manager's fields, required
/// ones too. Go reads those as zero values, and the API server counts on it.
fn fill_required(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            // Of alternatives, such as an enum's variants, one must be there.
            let is_chosen = |variant: &&Value| {
                let mut tags = entries(&variant["properties"]).filter(|(_, field)| field["enum"][1].is_null());
                match tags.find_map(|(name, field)| Some((name, field["enum"].get(0)?))) {
                    Some((name, tag)) => fields.get(name) == Some(tag),
                    None => variant["required"][0].as_str().is_some_and(|name| fields.contains_key(name)),
                }
            };
            let variant = items(&schema["oneOf"]).find(is_chosen).unwrap_or(&schema["oneOf"][0]);
            for name in items(&schema["required"]).chain(items(&variant["required"])).filter_map(Value::as_str) {
                fields.entry(name).or_insert_with(|| zero(&schema["properties"][name]));
            }
            for (name, field) in fields {
                fill_required(field, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill_required(item, &schema["items"])),
        _ => {}
    }
}

fn zero(schema: &Value) -> Value {
    let given = schema.get("default").or_else(|| schema["enum"].get(0));
    given.cloned().unwrap_or_else(|| match schema["type"].as_str() {
        Some("object") => json!({}),
        Some("array") => json!([]),
        Some("boolean") => json!(false),
        Some("string") if schema["format"] == "date-time" => json!("1970-01-01T00:00:00Z"),
        Some("string") => json!(""),
        _ => json!(schema["minimum"].as_f64().map_or(0, |minimum| minimum.max(0.0) as i64)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(kube::CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
    #[kube(group = "a.b", version = "v1", kind = "Chart", schema = "disabled", derive = "JsonSchema")]
    struct ChartSpec {
        note: Option<String>,
        values: Value,
        named: std::collections::BTreeMap<String, Value>,
    }

    #[test]
    fn free_form_nulls_stay_and_metadata_may_be_absent() {
        let spec = json!({"values": {"a": null, "b": [{"c": null}]}, "named": {"d": null, "e": {"f": null}}});
        let converted = typed::<Chart, Chart>()(json!({"spec": spec})).unwrap();
        assert_eq!((&converted["spec"], &converted["metadata"]), (&spec, &json!({})));
    }
}
