//! What `<operator> preview` tells the xtask.

use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
pub struct Preview {
    pub children: Vec<serde_json::Value>,
    pub remarks: Vec<String>,
    /// Why children may be missing.
    pub gaps: Vec<String>,
}
