//! Keeps a Deployment ready while nothing but our marks is new to its controller.
//!
//! Kubernetes raises a Deployment's generation when an annotation changes, though no pod does. Without this record,
//! taking over a fleet would make every Target unready until the Deployments' controller had caught up with them all.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use crate::model::{Key, KindInfo, Object, stable_hash};

/// What each Deployment was like just before it was marked. A restart loses this, and a Target then only waits.
#[derive(Default)]
pub(crate) struct SeenSpecs(Mutex<HashMap<Key, Unmarked>>);

#[derive(Clone)]
struct Unmarked {
    uid: Box<str>,
    generation: i64,
    spec: u64,
}

impl SeenSpecs {
    pub(super) fn note_before_marking(&self, kind: &KindInfo, child: &Object) {
        if kind.is("apps", "Deployment")
            && let Some(generation) = child.generation
        {
            let unmarked = Unmarked {
                uid: child.uid.clone(),
                generation,
                spec: spec_hash(child),
            };
            self.0.lock().insert(child.key.clone(), unmarked);
        }
    }

    /// Whether the child's status is known to be about the spec that it has now, whatever its generation says.
    pub(super) fn status_is_current(&self, child: &Object) -> bool {
        let Some(unmarked) = self.0.lock().get(&child.key).cloned() else {
            return false;
        };
        // The patch with our marks made this generation, so it has the same spec. A later one may not have.
        let marked = unmarked.generation.saturating_add(1);
        let observed = child.status()["observedGeneration"].as_i64().unwrap_or(0);
        if unmarked.uid != child.uid || observed > marked || unmarked.spec != spec_hash(child) {
            self.0.lock().remove(&child.key);
            return false;
        }
        observed >= unmarked.generation
    }
}

fn spec_hash(child: &Object) -> u64 {
    stable_hash(&mut child.part::<Value>().unwrap_or_default()["spec"])
}
