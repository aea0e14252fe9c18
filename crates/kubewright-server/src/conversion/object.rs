//! Converts one object from one Rust type to another, as leniently as the API server expects of a Go webhook.

use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use kubewright_internal::json::{entries, items};
use kubewright_internal::shape::Shape;
use serde_json::{Value, json};

use super::path::Path;
use super::unknown;
use super::version::Version;

/// It fills in the required fields that its argument lacks.
pub(super) type Convert = Arc<dyn Fn(&mut Value) -> Result<Converted, String> + Send + Sync>;

pub(super) struct Converted {
    pub(super) object: Value,
    /// The fields of the source that its Rust type lacks, and that `object` therefore lacks too.
    pub(super) unknown: Vec<Path>,
    /// The fields of the two Rust types.
    pub(super) source_shape: Arc<Shape>,
    pub(super) target_shape: Arc<Shape>,
}

fn schema_and_shape<K: Version>() -> (Value, Arc<Shape>) {
    let schema = kubewright_api::internal::outline::<K>();
    (schema.clone(), Arc::new(Shape::of(schema)))
}

pub(super) fn typed<A: Version, B: Version + TryFrom<A, Error: Display>>() -> Convert {
    let schemas = LazyLock::new(|| (schema_and_shape::<A>(), schema_and_shape::<B>()));
    Arc::new(move |object| {
        let ((source_schema, source_shape), (target_schema, target_shape)) = &*schemas;
        fill_required(object, source_schema);
        // The API server strips even `metadata`, if the manager owns a label.
        if let Some(fields) = object.as_object_mut() {
            fields.entry("metadata").or_insert(json!({}));
        }
        let source: A = serde_path_to_error::deserialize(&*object).map_err(|error| error.to_string())?;
        let read = serde_json::to_value(&source).map_err(|error| error.to_string())?;
        let unknown = unknown::find(object, &read, source_shape)?;
        drop(read);
        let target = B::try_from(source).map_err(|error| error.to_string())?;
        let mut converted = serde_json::to_value(&target).map_err(|error| error.to_string())?;
        let (Some(fields), Some(metadata)) = (converted.as_object_mut(), object["metadata"].as_object()) else {
            return Err("it is not an object".to_owned());
        };
        // The API server lets a conversion change only labels and annotations.
        let mut metadata = metadata.clone();
        for (name, map) in [
            ("labels", &target.meta().labels),
            ("annotations", &target.meta().annotations),
        ] {
            metadata.insert(name.to_owned(), json!(map));
        }
        fields.insert("metadata".to_owned(), metadata.into());
        drop_absent(&mut converted, target_schema);
        Ok(Converted {
            object: converted,
            unknown,
            source_shape: source_shape.clone(),
            target_shape: target_shape.clone(),
        })
    })
}

/// Drops the nulls that stand for `None`. In free-form JSON a null is a value.
fn drop_absent(value: &mut Value, schema: &Value) {
    let is_free = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let named = schema["properties"].get(name);
            let others = &schema["additionalProperties"];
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
                    None => variant["required"][0]
                        .as_str()
                        .is_some_and(|name| fields.contains_key(name)),
                }
            };
            let variant = items(&schema["oneOf"]).find(is_chosen).unwrap_or(&schema["oneOf"][0]);
            for name in items(&schema["required"])
                .chain(items(&variant["required"]))
                .filter_map(Value::as_str)
            {
                fields.entry(name).or_insert_with(|| zero(&schema["properties"][name]));
            }
            for (name, field) in fields {
                fill_required(
                    field,
                    schema["properties"]
                        .get(name)
                        .unwrap_or(&schema["additionalProperties"]),
                );
            }
        }
        Value::Array(items) => {
            for item in items.iter_mut() {
                fill_required(item, &schema["items"]);
            }
        }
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
    use schemars::JsonSchema;
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(kube::CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
    #[kube(
        group = "a.b",
        version = "v1",
        kind = "Chart",
        schema = "disabled",
        derive = "JsonSchema"
    )]
    struct ChartSpec {
        note: Option<String>,
        values: Value,
        named: std::collections::BTreeMap<String, Value>,
    }

    #[test]
    fn free_form_nulls_stay_and_metadata_may_be_absent() {
        let spec = json!({"values": {"a": null, "b": [{"c": null}]}, "named": {"d": null, "e": {"f": null}}});
        let converted = typed::<Chart, Chart>()(&mut json!({"spec": spec})).unwrap().object;
        assert_eq!((&converted["spec"], &converted["metadata"]), (&spec, &json!({})));
    }
}
