//! What the conditions of another project's kind say. Few types are standard, so most are read by their names.

use kubewright_internal::json::items;
use serde_json::Value;

use super::facts::{Facts, explain, text};
use super::verdict::Readiness::{self, Failed, Progressing};
use crate::model::{READY, RECONCILING, STALLED};

/// A route or a policy has conditions for each thing that it is attached to, in a list of one of these names.
pub(super) const ATTACHMENTS: [&str; 5] = ["ancestors", "bindings", "ingress", "listeners", "parents"];

/// True says that it will not recover.
const FAILED: [&str; 5] = [STALLED, "Failed", "Failure", "Invalid", "ACK.Terminal"];
/// True says that its work has ended.
const ENDED: [&str; 4] = ["Complete", "Completed", "Succeeded", "Successful"];
/// True says that the whole of it works.
const WORKING: [&str; 6] = [
    READY,
    "AllReplicasReady",
    "Available",
    "Established",
    "Healthy",
    "Programmed",
];
/// True says that a controller has taken it in, which is all that a piece of configuration can report.
const TAKEN_IN: [&str; 4] = ["Accepted", "Admitted", "Reconciled", "Valid"];
const TAKEN_IN_ENDINGS: [&str; 3] = ["Applied", "Synced", "Synchronized"];
/// A type that ends so should be True, though it may be about a part only.
const GOOD_ENDINGS: [&str; 9] = [
    "Available",
    "Configured",
    "Deployed",
    "Healthy",
    "Installed",
    READY,
    "ResolvedRefs",
    "Succeeded",
    "Success",
];
/// A type that ends so should not be True.
const BAD_ENDINGS: [&str; 8] = [
    "Degraded",
    "Error",
    "ErrorOccurred",
    "Failed",
    "NotReady",
    "PartiallyReady",
    "Unavailable",
    "Unhealthy",
];

pub(super) struct Conditions<'a> {
    facts: &'a Facts,
    all: Vec<&'a Value>,
}

impl<'a> Conditions<'a> {
    pub(super) fn of(facts: &'a Facts) -> Self {
        let attachments = ATTACHMENTS.iter().flat_map(|list| items(&facts.status[list]));
        let holders = std::iter::once(&facts.status).chain(attachments);
        let all = holders.flat_map(|holder| items(&holder["conditions"])).collect();
        Self { facts, all }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether it has the standard condition, which sums up most others.
    pub(super) fn has_ready(&self) -> bool {
        self.facts.condition(READY, "True").is_some()
    }

    /// Whether what would count, for it or against it, is about an earlier spec.
    pub(super) fn are_stale(&self) -> bool {
        let counts = |it: &&&Value| match type_of(it) {
            READY => true,
            type_ => !self.has_ready() && (is_evidence(type_) || (FAILED.contains(&type_) && is_true(it))),
        };
        self.all.iter().filter(counts).any(|it| self.facts.is_stale(it))
    }

    pub(super) fn failure(&self) -> Option<Readiness> {
        let has_failed = |it: &&&Value| {
            // MariaDB and K8up end with `Complete` or `Completed` either way, and say how in the reason.
            let has_ended_badly = ENDED.contains(&type_of(it)) && reason_of(it).contains("Failed");
            has_ended_badly || (FAILED.contains(&type_of(it)) && is_true(it) && !self.facts.is_stale(it))
        };
        self.all.iter().find(has_failed).map(|it| Failed(explain(it)))
    }

    /// The first condition that speaks against it.
    pub(super) fn objection(&self) -> Option<Readiness> {
        let ready = self.all.iter().find(|it| type_of(it) == READY && !is_true(it));
        let found = ready.or_else(|| self.all.iter().find(|it| self.objects(it)));
        found.map(|it| Progressing(explain(it)))
    }

    fn objects(&self, condition: &Value) -> bool {
        let type_ = type_of(condition);
        match type_ {
            RECONCILING | "Degraded" => is_true(condition),
            // A Deployment's stays True after the rollout, and many kinds copy that.
            "Progressing" => {
                let is_over = ["Available", "Complete"]
                    .iter()
                    .any(|it| reason_of(condition).contains(it));
                (is_true(condition) && !is_over) || reason_of(condition) == "ProgressDeadlineExceeded"
            }
            // With Crossplane, `Ready` is about the outside resource as it is, and this says whether it has the spec.
            "Synced" => !is_true(condition),
            _ if self.has_ready() => false,
            _ if ends_with_any(type_, &BAD_ENDINGS) => is_true(condition),
            _ => (is_evidence(type_) || ends_with_any(type_, &GOOD_ENDINGS)) && !is_true(condition),
        }
    }

    /// Whether one says that it is ready. Work that has an end is not done for having been accepted.
    pub(super) fn have_evidence(&self, has_an_end: bool) -> bool {
        self.all.iter().filter(|it| is_true(it)).any(|it| match type_of(it) {
            type_ if has_an_end => type_ == READY || ENDED.contains(&type_),
            // Crossplane writes this before it has made anything.
            "Synced" => reason_of(it) != "ReconcileSuccess",
            type_ => is_evidence(type_),
        })
    }
}

fn is_evidence(type_: &str) -> bool {
    ENDED.contains(&type_)
        || WORKING.contains(&type_)
        || TAKEN_IN.contains(&type_)
        || ends_with_any(type_, &TAKEN_IN_ENDINGS)
}

fn ends_with_any(type_: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| type_.ends_with(ending))
}

fn type_of(condition: &Value) -> &str {
    text(&condition["type"]).unwrap_or_default()
}

fn reason_of(condition: &Value) -> &str {
    text(&condition["reason"]).unwrap_or_default()
}

fn is_true(condition: &Value) -> bool {
    condition["status"] == "True"
}
