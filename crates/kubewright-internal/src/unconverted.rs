//! What is served in place of a stored object that cannot be converted. A failure would fail every list of its kind.
//!
//! Such a placeholder has the object's metadata and nothing else. The rest is in an annotation, as it was stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The annotation's name is the kind's group and this.
pub const SUFFIX: &str = "/unconverted";

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unconverted {
    /// The version that `content` is in.
    pub api_version: String,
    pub cause: String,
    /// The object's fields, but for its kind, version and metadata.
    pub content: Map<String, Value>,
}

impl Unconverted {
    pub fn annotation(group: &str) -> String {
        format!("{group}{SUFFIX}")
    }

    pub fn among(annotations: &BTreeMap<String, String>, group: &str) -> Option<Self> {
        serde_json::from_str(annotations.get(&Self::annotation(group))?).ok()
    }

    /// The cause and the fix.
    pub fn explanation(&self) -> String {
        let Self { api_version, cause, .. } = self;
        format!("{cause}; correct it as {api_version}, or deploy a release that can convert it and run `migrate`")
    }
}
