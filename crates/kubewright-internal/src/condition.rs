//! A condition of any object's status.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// It asks for less than `meta/v1`'s type does, since not every controller writes every field.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Its other fields, as they are stored.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}
