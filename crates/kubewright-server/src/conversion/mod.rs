//! Converts objects between versions. Every conversion goes through the storage version.

mod object;
pub(crate) mod review;
mod version;

use std::collections::HashMap;
use std::fmt::Display;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use self::object::{Convert, typed};
pub use self::version::Version;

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
