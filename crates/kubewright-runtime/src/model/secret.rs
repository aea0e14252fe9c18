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
