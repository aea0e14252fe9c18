//! What the author has asked for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde_json::Value;

use super::snapshot::Snapshot;
use crate::Result;
use crate::options::{InNamespace, Options};

/// How long the operator gets to go quiet after a step.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// From an object and a random number to a JSON merge patch.
type Editor = Box<dyn Fn(&Value, u64) -> Result<Value>>;
type Invariant = Box<dyn Fn(&Snapshot<'_>) -> Result<()>>;

pub(super) struct Config {
    pub(super) options: Options,
    pub(super) samples: Vec<String>,
    pub(super) disposable: Vec<String>,
    /// By kind.
    pub(super) editors: BTreeMap<String, Editor>,
    pub(super) invariants: Vec<(String, Invariant)>,
    /// By name.
    pub(super) own_steps: BTreeMap<String, InNamespace<()>>,
    pub(super) seeds: Range<u64>,
    pub(super) steps: usize,
}

impl Config {
    pub(super) fn new(options: Options) -> Self {
        Self {
            options,
            samples: Vec::new(),
            disposable: Vec::new(),
            editors: BTreeMap::new(),
            invariants: Vec::new(),
            own_steps: BTreeMap::new(),
            seeds: 0..16,
            steps: 10,
        }
    }
}
