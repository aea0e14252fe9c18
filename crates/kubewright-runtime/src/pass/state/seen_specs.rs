//! Keeps a Deployment ready while nothing but our marks is new to its controller.
//!
//! Kubernetes raises a Deployment's generation when an annotation changes, though no pod does. Without this record,
//! taking over a fleet would make every Target unready until the Deployments' controller had caught up with them all.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use crate::model::{KindInfo, Object};

/// Past this many entries the record starts afresh, since it is not told of deletions.
const REMEMBERED: usize = 16_384;

/// By uid, the generations of a Deployment that are known to have one spec. If an entry is lost, a Target only waits.
#[derive(Default)]
pub(crate) struct SeenSpecs(Mutex<HashMap<Box<str>, Generations>>);

#[derive(Clone, Copy)]
struct Generations {
    first: i64,
    last: i64,
}

impl SeenSpecs {
    /// Follows a write of ours that turned `before` into `after`.
    pub(crate) fn note(&self, kind: &KindInfo, before: &Object, after: &Object) {
        let (Some(old), Some(last)) = (before.generation, after.generation) else {
            return;
        };
        if !kind.is("apps", "Deployment") || last == old || spec(before) != spec(after) {
            return;
        }
        let first = self.first_with_spec_of(before).unwrap_or(old);
        let mut all = self.0.lock();
        if all.len() >= REMEMBERED {
            all.clear();
        }
        all.insert(after.uid.clone(), Generations { first, last });
    }

    /// An earlier generation that had the spec which `child` has now, if one is known.
    pub(crate) fn first_with_spec_of(&self, child: &Object) -> Option<i64> {
        let known = *self.0.lock().get(&child.uid)?;
        (child.generation == Some(known.last)).then_some(known.first)
    }
}

fn spec(child: &Object) -> Option<Value> {
    child.part::<Value>()?.get_mut("spec").map(Value::take)
}
