//! Which Targets are restarting, as all replicas share it. Pure.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Key;

/// A replica's census is written again after a quarter of this many seconds, and no longer counts after all of them.
const CENSUS_LASTS: i64 = 120;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Turns {
    pub(super) restarting: Vec<Permit>,
    /// How many have had their turn in this release.
    pub(super) done: u64,
    /// By replica. There are none unless the Targets are divided, and the budget is a share or there are canaries.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) replicas: BTreeMap<String, Census>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct TargetId {
    pub(crate) controller: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
}

impl TargetId {
    pub(crate) fn new(controller: &str, key: &Key) -> Self {
        Self {
            controller: controller.to_owned(),
            namespace: key.namespace().map(str::to_owned),
            name: key.name().to_owned(),
        }
    }

    pub(crate) fn key(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}

/// One Target's turn. It is stored before the first of its pods stops, and removed when the Target is ready again.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Permit {
    #[serde(flatten)]
    pub(crate) target: TargetId,
    pub(crate) since: Timestamp,
    #[serde(flatten)]
    pub(crate) before: Health,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) canary: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) failed: bool,
}

/// How a Target was before its turn. It need not come back better than that.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Health {
    pub(crate) ready_pods: i64,
    /// The reason for which it was not ready, if it was not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unready: Option<String>,
}

impl Permit {
    pub(crate) fn time_left(&self, timeout: Duration, now: Timestamp) -> Duration {
        timeout.saturating_sub(now.duration_since(self.since).try_into().unwrap_or_default())
    }

    /// The time counts too, since the Target's own replica may be the one that has failed.
    pub(super) fn halts(&self, timeout: Duration, now: Timestamp) -> bool {
        self.failed || (self.before.unready.is_none() && self.time_left(timeout, now).is_zero())
    }
}

/// What the other replicas cannot see of one's Targets.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Census {
    pub(super) targets: usize,
    /// One of its canaries that has yet to be ready under the new build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) canary: Option<TargetId>,
    pub(super) at: Timestamp,
}

impl Turns {
    pub(super) fn permit(&self, target: &TargetId) -> Option<&Permit> {
        self.restarting.iter().find(|permit| permit.target == *target)
    }

    pub(super) fn end_turn(&mut self, target: &TargetId) {
        self.done = self.done.saturating_add(self.permit(target).is_some().into());
        self.restarting.retain(|permit| permit.target != *target);
    }

    /// It changes the record only if the census is new, differs, or is getting old.
    pub(super) fn take_census(&mut self, replica: &str, census: Census) {
        let now = census.at.as_second();
        self.replicas.retain(|_, it| now - it.at.as_second() < CENSUS_LASTS);
        let is_current = |old: &Census| {
            (old.targets, old.canary.is_some()) == (census.targets, census.canary.is_some())
                && now - old.at.as_second() < CENSUS_LASTS / 4
        };
        if !self.replicas.get(replica).is_some_and(is_current) {
            self.replicas.insert(replica.to_owned(), census);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Replicas of two releases share it, and a rollback has to find the Targets that failed.
    #[test]
    fn the_stored_form_of_the_record_is_fixed() {
        let time = "2027-01-01T00:00:00Z";
        let stored = json!({
            "restarting": [
                {"controller": "db", "namespace": "a", "name": "b", "since": time, "readyPods": 3},
                {"controller": "db", "name": "c", "since": time, "readyPods": 1, "unready": "Why", "canary": true, "failed": true},
            ],
            "done": 4,
            "replicas": {"r": {"targets": 9, "canary": {"controller": "db", "name": "d"}, "at": time}},
        });
        assert_eq!(json!(serde_json::from_value::<Turns>(stored.clone()).unwrap()), stored);
    }
}
