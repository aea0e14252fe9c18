//! Handles are permissions: each comes from `Setup`, which adds its RBAC rule and its watch.

pub(crate) mod cached;
pub(crate) mod config;
pub(crate) mod direct;
pub(crate) mod fields;
pub(crate) mod owned;
pub(crate) mod shared;
pub(crate) mod status;
pub(crate) mod trigger;
pub(crate) mod watched;

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::cache::{Cache, Object};
use crate::error::{ApiError, Class};

/// Fails if any object is unreadable, since leaving it out would make it look absent.
fn decode_all<K: DeserializeOwned>(cache: &Cache, objects: &[Arc<Object>]) -> Result<Vec<Arc<K>>, ApiError> {
    if cache.source.metadata_only {
        let fix = "use `fetch`, or give the handle the option `whole_objects`";
        return Err(ApiError::new(
            Class::Misuse,
            format!("only the metadata of each {} is cached; {fix}", cache.kind()),
        ));
    }
    objects.iter().map(|object| object.decode(cache.kind()).map(Arc::new)).collect()
}
