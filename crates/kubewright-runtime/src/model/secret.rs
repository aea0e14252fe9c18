//! What is special about a Secret.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

/// Moves `stringData` into `data`. The server never returns `stringData`, so we could not see an edit to it, and a key
/// that is no longer declared would stay.
pub(crate) fn fold_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(strings)) = secret.remove("stringData") else {
        return;
    };
    let mut data = match secret.remove("data") {
        Some(Value::Object(data)) => data,
        _ => Map::new(),
    };
    for (key, text) in strings {
        data.insert(key, STANDARD.encode(text.as_str().unwrap_or("")).into());
    }
    secret.insert("data".into(), data.into());
}

/// Programs that apply objects keep a copy of each in an annotation whose name has one of these in it.
const COPIES: [&str; 5] = [
    "last-applied",
    "kapp.k14s.io/original",
    "kopf.zalando.org/last-handled-configuration",
    "objectset.rio.cattle.io/applied",
    "openshift.io/token-secret.value",
];

/// Whether the annotation of this name holds the rest of its object.
pub fn is_a_copy(annotation: &str) -> bool {
    COPIES.iter().any(|name| annotation.contains(name))
}

/// The JSON of an object's metadata, without those annotations.
pub(super) fn without_copies(metadata: &str) -> Cow<'_, str> {
    if !is_a_copy(metadata) {
        return metadata.into();
    }
    let mut metadata: Value = serde_json::from_str(metadata).unwrap_or_default();
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|name, _| !is_a_copy(name));
    }
    metadata.to_string().into()
}
