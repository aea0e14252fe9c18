//! What the author has asked for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde_json::Value;

use super::snapshot::Snapshot;
use crate::Result;
use crate::rig::Recipe;

/// How long the operator gets to go quiet after a step.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// From an object and a random number to a JSON merge patch.
type Editor = Box<dyn Fn(&Value, u64) -> Result<Value>>;
type Invariant = Box<dyn Fn(&Snapshot<'_>) -> Result<()>>;
type Outside = Box<dyn Fn(&str) -> Value>;

pub(super) struct Plan {
    pub(super) recipe: Recipe,
    pub(super) samples: Vec<String>,
    pub(super) ignored: Vec<String>,
    /// By kind.
    pub(super) editors: BTreeMap<String, Editor>,
    pub(super) invariants: Vec<(String, Invariant)>,
    pub(super) outside: Option<Outside>,
    pub(super) seeds: Range<u64>,
    pub(super) steps: usize,
    pub(super) serial: bool,
}

impl Plan {
    pub(super) fn new(recipe: Recipe) -> Self {
        Self {
            recipe,
            samples: Vec::new(),
            ignored: Vec::new(),
            editors: BTreeMap::new(),
            invariants: Vec::new(),
            outside: None,
            seeds: 0..16,
            steps: 10,
            serial: false,
        }
    }

    pub(super) fn ignores(&self, place: &str) -> bool {
        self.ignored.iter().any(|part| place.contains(part))
    }
}
